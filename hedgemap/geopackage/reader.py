"""Reads an inventory back, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from hedgemap.errors import InputError
from hedgemap.geopackage.schema import PROVENANCE_TABLE, SCHEMA_VERSION
from hedgemap.sources.files import PathLike

_BATCH_ROWS = 20_000


class Inventory:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        if not self.path.exists():
            raise InputError(f"{path} does not exist. Give an inventory made by map or vectorise.")
        try:
            self.provenance: dict[str, str] = dict(pyogrio.read_dataframe(self.path, layer=PROVENANCE_TABLE).to_numpy())
            self.crs: str = pyogrio.read_info(self.path, layer="coverage")["crs"]
        except (DataSourceError, DataLayerError):
            raise InputError(f"{path} is not a hedgemap inventory. Give one made by map or vectorise.") from None
        if int(self.provenance["schema_version"]) > SCHEMA_VERSION:
            raise InputError(f"{path} was made by a later hedgemap. Upgrade hedgemap to read it.")
        self.layers = set(pyogrio.list_layers(self.path)[:, 0])

    def batches(
        self, layer: str, fields: Sequence[str] = (), bounds: Sequence[float] | None = None
    ) -> Iterator[pd.DataFrame]:
        """Rows with a `geometry` column, made valid if an edit left it otherwise."""
        box = None if bounds is None else tuple(bounds)
        with pyogrio.open_arrow(
            self.path, layer=layer, columns=list(fields), bbox=box, batch_size=_BATCH_ROWS, use_pyarrow=True
        ) as (about, reader):
            for batch in reader:
                rows = batch.to_pandas()
                shapes = shapely.from_wkb(rows.pop(about["geometry_name"]).to_numpy(object))
                broken = ~shapely.is_valid(shapes)
                shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
                yield rows.assign(geometry=shapes)[shapely.length(shapes) > 0]
