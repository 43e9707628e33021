"""Opens files of labels: shapes with a class, class rasters, and inventories."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataSourceError

from hedgemap.adapting.labels.inventories import inventory_shapes
from hedgemap.adapting.labels.label_set import ClassRaster, LabelSet
from hedgemap.adapting.labels.names import AREA, LINE_AREA, LINES, Vocabulary
from hedgemap.audit.applying import as_reviewed
from hedgemap.classes import tidy
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.reader import Inventory, is_from_hedgemap
from hedgemap.geopackage.result_schema import PROPOSED_CLICKS
from hedgemap.options import Labels
from hedgemap.paths import Paths, listed
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.files import RASTER_SUFFIXES
from hedgemap.sources.probability import COARSEST_PIXEL_M
from hedgemap.sources.vector_file import read_shapes

_CLASS_FIELDS = ("class", "role", "kind", "type", "label")
_WIDTH_FIELDS = ("width_m", "width")
_NOT_LABELS = ("gaps", "nodes", "links")
_WIDEST_LINE_M = 50


def open_labels(
    labels: Labels | Paths,
    given_as: str,
    crs: str,
    catalogue: Catalogue,
    own: Collection[str] | None = (),
    reviewed_only: bool = True,
) -> LabelSet:
    """`own` is as for `Vocabulary`. Of an inventory, `reviewed_only` takes what a reviewer vouched for."""
    labels = labels if isinstance(labels, Labels) else Labels(files=labels)
    vocabulary = Vocabulary(labels.classes, own)
    tables, rasters = [], []
    if labels.line_width is not None and not 0 < labels.line_width <= _WIDEST_LINE_M:
        raise InputError(
            f"{parameter('line_width')} is {labels.line_width:g}. Give a width in metres, up to {_WIDEST_LINE_M}."
        )
    for path in listed(labels.files):
        name = Path(path.partition("|")[0]).name
        if Path(name).suffix.lower() in RASTER_SUFFIXES or _is_folder_of_rasters(path):
            if not vocabulary.mapped:
                raise InputError(
                    f"{name} holds codes. Say what they mean with {parameter('classes')} FILE.toml, e.g. "
                    "woody = [6, 7]."
                )
            rasters += [
                ClassRaster(one, vocabulary.mapped) for one in catalogue.rasters(path, given_as, COARSEST_PIXEL_M)
            ]
        elif PROPOSED_CLICKS.name in (layers := _layers(path)):
            shapes = read_shapes(f"{path}|layername={PROPOSED_CLICKS.name}", given_as, crs, catalogue.input_crs)
            answered = _classed(shapes[~_is_blank(shapes["class"])], "", name, Labels(files=path), vocabulary)
            if not (found := [table.assign(file=name, proposed=True) for table in answered]):
                raise InputError(f"None of the clicks in {name} has a class. Fill some in, or leave the file out.")
            tables += found
        elif is_from_hedgemap(path):
            with as_reviewed(Inventory(path, crs)) as source:
                tables.append(inventory_shapes(source, reviewed_only).assign(file=name))
        else:
            drawn = [layer for layer, kind in layers.items() if kind and layer not in _NOT_LABELS]
            for layer in [f"{path}|layername={one}" for one in drawn] if len(layers) > 1 and drawn else [path]:
                shapes = read_shapes(layer, given_as, crs, catalogue.input_crs)
                title = layer.partition("|layername=")[2] or Path(path).stem
                tables += [table.assign(file=name) for table in _classed(shapes, title, name, labels, vocabulary)]
    if not (tables or rasters):
        raise InputError(f"There are no labels. Give {parameter(given_as)} a file of shapes or a class raster.")
    return LabelSet(tables, rasters, crs, labels.line_width, vocabulary)


def _is_folder_of_rasters(path: str) -> bool:
    return Path(path).is_dir() and Path(path).suffix.lower() != ".gdb" and not is_from_hedgemap(path)


def _layers(path: str) -> dict[str, str | None]:
    """Empty if one layer was named, or if the file is for `read_shapes` to refuse."""
    try:
        return {} if "|" in path or not Path(path).exists() else dict(pyogrio.list_layers(path))
    except DataSourceError:
        return {}


def _is_blank(values: pd.Series) -> pd.Series:
    return values.isna() | values.astype(str).str.strip().eq("")


def _classed(
    rows: pd.DataFrame, title: str, file: str, labels: Labels, vocabulary: Vocabulary
) -> Iterator[pd.DataFrame]:
    """The class is in a field, or else is the layer's name. Lines with neither are hedgerows."""
    fields = {str(name).casefold(): name for name in rows.columns if name != "geometry"}
    if labels.class_field and labels.class_field.casefold() not in fields:
        raise InputError(
            f"{file} has no field {labels.class_field}. Give {parameter('class_field')} one of: {', '.join(fields)}."
        )
    field = next(
        (fields[name] for name in ((labels.class_field or "").casefold(), *_CLASS_FIELDS) if name in fields), None
    )
    dimensions = shapely.get_dimensions(rows.geometry.to_numpy())
    if field is None and not (vocabulary.knows(title) or (dimensions == 1).all()):
        raise InputError(
            f"{file} has no field called class. Name the one that holds the classes with {parameter('class_field')}."
        )
    values = rows[field] if field else pd.Series(title if vocabulary.knows(title) else "hedgerow", rows.index)
    if blank := int(_is_blank(values).sum()):
        raise InputError(f"In {file}, {blank} of the shapes have no {field}. Fill it in, or delete them.")
    widths = next((rows[fields[name]] for name in _WIDTH_FIELDS if name in fields), pd.Series(np.nan, rows.index))
    widths_m = pd.to_numeric(widths, errors="coerce")
    if (wrong := widths[(dimensions == 1) & widths.notna() & ~widths_m.between(0, _WIDEST_LINE_M)]).size:
        raise InputError(
            f"{file} has a line {wrong.iloc[0]!r} wide. Give widths as numbers of metres, up to {_WIDEST_LINE_M}."
        )
    table = pd.DataFrame({"width_m": widths_m, "from_above": True, "geometry": rows.geometry.to_numpy()})
    area = LINE_AREA if any(map(vocabulary.is_sample, values.unique())) else AREA
    for value, shapes in table.groupby(values, sort=False):
        is_line = shapely.get_dimensions(shapes.geometry.to_numpy()) == 1
        for name in vocabulary.names(value, file):
            as_line = "hedgerow" if name == "woody" else name
            as_area = {"hedgerow": "woody", AREA: area}.get(name, name)
            if name == "boundary" and not is_line.all():
                raise InputError(f"{file} has a boundary that is not a line. Give only {', '.join(LINES)} as lines.")
            yield shapes.assign(name=np.where(is_line, as_line, as_area), kind=tidy(value))
