"""Scores a model through `hedgemap map`:  python workflows/bundled_model/score.py DATA FOLDER [SET ...]"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely

import hedgemap
from hedgemap import Masks, Options, Survey
from hedgemap.adapting.scoring.agreement import with_scores
from hedgemap.simulate.survey import write_survey
from places import HELD_OUT_SOUTH_OF
from rasters import read
from references import flair_labels, simulated_walls, write_like

SIMULATED_SEEDS, SIMULATED_SIDE_M = range(110, 116), 500


_RIGHT_COVER = {
    "wood": ["woody"],
    "field": ["farmland", "other_vegetation"],
    "water": ["water"],
    "roof": ["buildings"],
    "paved": ["sealed"],
    "shadow": ["farmland", "other_vegetation", "sealed", "bare"],
}
_MADE_UP_CRS, _SHIFT_M = "EPSG:32616", 53


@cache
def mapped(name: str, survey: Survey, **options: object) -> Path:
    path = folder / f"{name}.gpkg"
    return hedgemap.map(survey, path, Options(overwrite=True, **options), model=arguments.model).path


def layer(path: Path, name: str) -> geopandas.GeoDataFrame:
    return geopandas.read_file(path, layer=name)


def by_input(both: Survey) -> dict[str, Survey]:
    return {"both": both, "imagery": Survey(imagery=both.imagery), "heights": replace(both, imagery=None)}


def thresholded(name: str, like: Path, mask: object) -> Path:
    masks = Masks(woody=write_like(like, mask, folder / f"{name}_mask.tif"))
    return hedgemap.vectorise(
        masks, folder / f"{name}_threshold.gpkg", Options(overwrite=True), model=arguments.model
    ).path


def by_band(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables)
    table = table.assign(right=table.right * table["size"]).groupby(level=[0, 1], observed=True).sum()
    return table.assign(right=table.right / table["size"])


def flair() -> Iterator[pd.DataFrame]:
    """The test set."""
    results = {}
    for zone in sorted((data / "flair/test").iterdir()):
        surveys = by_input(Survey(imagery=zone / "rgb.tif", height=zone / "height.tif"))
        paths = {inputs: mapped(f"{zone.name}_{inputs}", survey) for inputs, survey in surveys.items()}
        paths["height over 2 m"] = thresholded(zone.name, zone / "height.tif", read(zone / "height.tif")[0] > 2)
        labels = flair_labels(zone, folder)
        results |= {(inputs, zone.name): hedgemap.evaluate(path, labels) for inputs, path in paths.items()}
    areas = pd.concat({key: result.classes for key, result in results.items()}).groupby(level=[0, 2], sort=False).sum()
    yield areas.groupby(level=0, sort=False).apply(lambda rows: with_scores(rows.droplevel(0))).f1.unstack(sort=False)
    yield by_band([result.confidence for (inputs, _), result in results.items() if inputs == "both"])


def american_pictures(shift_m: float = 0) -> tuple[Survey, Path]:
    """The four pictures have no position, so they and their labels are set side by side on a made-up grid."""
    pictures, labels = folder / f"american_{shift_m}", []
    pictures.mkdir(exist_ok=True)
    for number, path in enumerate(sorted(data.glob("imagery/us_*.tif"))):
        corner = (500_000 + 2000 * number + shift_m, 4_500_000 + shift_m)
        with rasterio.open(path) as source:
            place = {"crs": _MADE_UP_CRS, "transform": source.transform.translation(*corner) @ source.transform}
            size = source.width, source.height, 3
            with rasterio.open(pictures / path.name, "w", "GTiff", *size, dtype="uint8", **place) as copy:
                copy.write(source.read())
        shapes = geopandas.read_file(data / f"imagery/labels/{path.stem}.geojson")
        shapes = shapes.set_crs(_MADE_UP_CRS, allow_override=True)
        labels.append(shapes.assign(geometry=shapes.translate(*corner)))
    pd.concat(labels).to_file(reference := pictures.with_suffix(".gpkg"))
    return Survey(imagery=pictures), reference


@cache
def development_maps() -> dict[tuple[str, str], tuple[Path, Path]]:
    """By scene and inputs: an inventory and its labels."""
    woodford = Survey(imagery=data / "woodford/rgb.tif", lidar=data / "woodford/laz")
    surveys = {
        ("lothian/dev", "heights"): Survey(lidar=data / "lothian/dev/laz"),
        **{("woodford", inputs): survey for inputs, survey in by_input(woodford).items()},
        ("woensdrecht", "heights"): Survey(dsm=data / "woensdrecht/dsm.tif", dtm=data / "woensdrecht/dtm.tif"),
        ("limburg", "heights"): Survey(height=data / "limburg/height.tif", dtm=data / "limburg/dtm.tif"),
    }
    maps = {
        (name, inputs): (mapped(f"{name.split('/')[0]}_{inputs}", survey), data / name / "labels.geojson")
        for (name, inputs), survey in surveys.items()
    }
    survey, labels = american_pictures()
    maps["imagery/us_*", "imagery"] = mapped("american", survey), labels
    labels = geopandas.read_file(data / "imagery/labels/fr_chateaugiron.geojson")
    strip = shapely.box(*labels.total_bounds[:3], HELD_OUT_SOUTH_OF)
    geopandas.GeoSeries([strip], crs=labels.crs).to_file(aoi := folder / "strip.gpkg")
    labels.clip(strip, keep_geom_type=False).to_file(reference := folder / "strip_labels.gpkg")
    path = mapped("chateaugiron", Survey(imagery=data / "imagery/fr_chateaugiron.tif"), aoi=aoi)
    return maps | {("chateaugiron", "imagery"): (path, reference)}


def lines() -> Iterator[pd.DataFrame]:
    """The whole-scene score on development land. In the Lizard a boundary may be a hedgerow or a bank."""
    maps = dict(development_maps())
    for name, path in (("woensdrecht", "dsm.tif"), ("limburg", "height.tif")):
        height = read(data / name / path)[0] - (read(data / name / "dtm.tif")[0] if path == "dsm.tif" else 0)
        maps[name, "height over 1 m"] = thresholded(name, data / name / path, height > 1), maps[name, "heights"][1]
    lizard = mapped("lizard", Survey(height=data / "lizard/height.tif", dtm=data / "lizard/dtm.tif"))
    maps["lizard", "heights"] = (
        lizard,
        hedgemap.Labels(files=data / "lizard/reference.geojson", classes={"boundary": "line"}),
    )
    rows, bands = {}, []
    for key, (path, labels) in maps.items():
        result = hedgemap.evaluate(path, labels, path.with_suffix(".png"), Options(overwrite=True))
        walls_m = layer(path, "walls").length.sum() if "over" not in key[1] else np.nan
        rows[key] = {**result.lines.iloc[0], "wall m/km²": walls_m / layer(path, "coverage").area.sum() * 1e6}
        bands.append(result.confidence[result.confidence.index.get_level_values(0) == "hedgerows"])
    yield pd.DataFrame(rows).T
    yield by_band(bands)
    yield pd.DataFrame({key: _kinds(*maps[key]) for key in development_maps()}).T


def _kinds(path: Path, reference: Path) -> dict[str, float]:
    """The share of each role's labelled length that lies by a hedgerow of some kinds."""
    labels, rows = geopandas.read_file(reference), layer(path, "hedgerows").query("among_buildings != True")

    def share(roles: list[str], kinds: list[str]) -> float:
        true = labels[labels.role.isin(roles)].to_crs(rows.crs)
        return true.intersection(rows[rows.kind.isin(kinds)].buffer(4).union_all()).length.sum() / true.length.sum()

    hedges, trees = ["hedge", "hedge_with_trees"], ["tree_line", "belt"]
    return {
        "reference called low": share(["hedge", "tree_line"], ["low_boundary"]),
        "low counted": share(["low"], hedges + trees),
        "hedge as hedge": share(["hedge"], hedges),
        "hedge as trees": share(["hedge"], trees),
        "trees as trees": share(["tree_line"], trees),
        "trees as hedge": share(["tree_line"], hedges),
    }


def cover() -> Iterator[pd.DataFrame]:
    """The share of each kind of sure polygon that is mapped rightly, false roofs, and the effect of a shift."""
    maps, areas = development_maps(), []
    for path, reference in (maps["imagery/us_*", "imagery"], maps["chateaugiron", "imagery"]):
        labels, seen = geopandas.read_file(reference), _seen_from_above(path)
        shared = labels[labels.role.isin(_RIGHT_COVER)].overlay(seen, keep_geom_type=True)
        is_right = [name in _RIGHT_COVER[role] for role, name in zip(shared.role, shared["class"], strict=True)]
        areas.append(shared.assign(ha=shared.area / 1e4, right=shared.area / 1e4 * is_right))
    table = pd.concat(one[["role", "ha", "right"]] for one in areas).groupby("role").sum()
    yield table.assign(right=table.right / table.ha)

    path, reference = maps["lothian/dev", "heights"]
    built = geopandas.read_file(reference).query("role == 'built'").union_all()
    strays = (~layer(path, "buildings").dwithin(built, 10)).sum() / layer(path, "coverage").area.sum() * 1e6
    here = _seen_from_above(maps["imagery/us_*", "imagery"][0])
    moved = _seen_from_above(mapped("american_moved", american_pictures(_SHIFT_M)[0]))
    both = here.overlay(moved.assign(geometry=moved.translate(-_SHIFT_M, -_SHIFT_M)), keep_geom_type=True)
    changed = both.area[both.class_1 != both.class_2].sum() / both.area.sum()
    yield pd.Series({"Lothian roofs per km² off built land": strays, "changed by a shift": changed}).to_frame("")


def _seen_from_above(path: Path) -> geopandas.GeoDataFrame:
    above = pd.concat([layer(path, name).assign(**{"class": name}) for name in ("woody", "buildings")])
    return pd.concat([above, layer(path, "ground").overlay(above[["geometry"]], "difference")])[["class", "geometry"]]


def simulated() -> Iterator[pd.DataFrame]:
    """Walls and banks in landscapes that were never trained on."""
    rows = []
    for seed in SIMULATED_SEEDS:
        references = simulated_walls(SIMULATED_SIDE_M, seed, folder)
        for inputs, survey in by_input(write_survey(folder, SIMULATED_SIDE_M, seed)).items():
            path = mapped(f"simulated_{seed}_{inputs}", survey)
            rows += [
                {"inputs": inputs, "where": where, **hedgemap.evaluate(path, truth).lines.loc["wall"]}
                for where, truth in references.items()
            ]
    table = pd.DataFrame(rows).fillna(0).eval("right_m = precision * mapped_m\nfound_m = recall * reference_m")
    table = (
        table.groupby(["where", "inputs"]).sum().eval("precision = right_m / mapped_m\nrecall = found_m / reference_m")
    )
    yield table.eval("f1 = 2 * precision * recall / (precision + recall)")[["precision", "recall", "f1", "reference_m"]]


SETS = {one.__name__: one for one in (lines, cover, simulated, flair)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SETS)}; all by default")
parser.add_argument("--model", type=Path)
arguments = parser.parse_args()
data, folder = arguments.data, arguments.folder
folder.mkdir(exist_ok=True)

if __name__ == "__main__":
    for name in arguments.sets or SETS:
        for table in SETS[name]():
            print(name, table.round(3).to_string(), sep="\n", flush=True)
