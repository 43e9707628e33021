"""The real land that has labelled lines, read on to the networks' pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from geopandas import GeoDataFrame
from rasterio import features

import hedgemap
from hedgemap.grid import Grid
from hedgemap.model.inputs import fine_relief
from rasters import IMAGE_PIXEL_M, read, resample

HELD_OUT_SOUTH_OF = 5_322_000
"""The northing below which Châteaugiron is development land."""
MORE_LABELS = Path(__file__).with_name("labels.csv")
"""Model-labelled by eye on the training pictures, in their own coordinates. The roles are those of the data's labels,
with `lawn` and `bare`. A line or point with a width stands for a strip or a disc."""
_OSM = {"cz_": "pardubice", "fr_": "chateaugiron", "nt": "lothian"}
"""By the start of a place's name."""


@dataclass(frozen=True)
class Place:
    """Heights are on `grid`, and the image is twice as fine. Sources that it lacks are None."""

    name: str
    grid: Grid
    labels: GeoDataFrame
    image: np.ndarray | None = None
    height: np.ndarray | None = None
    relief: np.ndarray | None = None
    osm: Path | None = None

    @property
    def seen(self) -> np.ndarray:
        return np.zeros(self.grid.shape, bool) if self.image is None else self.image[::2, ::2].any(axis=2)

    def burn(self, shapes: np.ndarray, grown_m: float = 0) -> np.ndarray:
        shapes = shapely.buffer(shapes, grown_m, cap_style="flat") if grown_m else shapes
        shapes = list(shapes[~shapely.is_empty(shapes)])
        blank = np.zeros(self.grid.shape, np.uint8)
        return (features.rasterize(shapes, out=blank, transform=self.grid.transform) if shapes else blank).view(bool)

    def labelled(self, *roles: str, grown_m: float = 0) -> np.ndarray:
        return self.burn(self.labels.geometry[self.labels.role.isin(roles)].to_numpy(), grown_m)

    def on_open_street_map(self, layer: str, *kinds: str, grown_m: float = 0) -> np.ndarray:
        if self.osm is None:
            return np.zeros(self.grid.shape, bool)
        rows = geopandas.read_file(self.osm, layer=layer, bbox=self.grid.bounds)
        return self.burn((rows[rows.kind.isin(kinds)] if kinds else rows).geometry.to_numpy(), grown_m)

    def north_of(self, northing: float) -> Place:
        assert self.image is not None
        rows = 2 * int(self.grid.origin[1] - northing)
        return replace(self, grid=replace(self.grid, height=rows), image=self.image[: 2 * rows])


def training_places(data: Path, folder: Path) -> Iterator[Place]:
    for tile in sorted(data.glob("lothian/train/laz/*.laz")):
        if not (rasters := folder / tile.stem).exists():
            hedgemap.lidar(tile, rasters)
        yield _place(data, tile.stem, data / "lothian/train/labels.geojson", heights=rasters)
    yield _place(data, "nispen", data / "nispen/labels.geojson", heights=data / "nispen")
    frankfort = data / "frankfort"
    yield _place(data, "frankfort", frankfort / "labels.geojson", frankfort / "rgb.tif", frankfort)
    for picture in sorted(data.glob("midwest/rgb/*.tif")):
        yield _place(data, f"midwest_{picture.stem}", data / "midwest/labels.geojson", picture)
    for picture in sorted(data.glob("imagery/[cdf]*.tif")):
        place = _place(data, picture.stem, data / f"imagery/labels/{picture.stem}.geojson", picture)
        yield place.north_of(HELD_OUT_SOUTH_OF) if picture.stem == "fr_chateaugiron" else place


def _place(data: Path, name: str, labels: Path, picture: Path | None = None, heights: Path | None = None) -> Place:
    sources = {}
    if picture:
        sources["image"] = resample(*read(picture), IMAGE_PIXEL_M)
        shape = np.array(sources["image"].shape[:2]) // 2
    if heights:
        (surface, pixel_m), (terrain, _) = read(heights / "dsm.tif"), read(heights / "dtm.tif")
        sources["height"] = resample(surface - terrain, pixel_m).astype(np.float16)
        sources["relief"] = fine_relief(resample(terrain, pixel_m)).astype(np.float16)
        shape = sources["height"].shape
    with rasterio.open(picture or heights / "dsm.tif") as raster:
        grid = Grid(str(raster.crs), 0.5, 0, 0, int(shape[1]), int(shape[0]), (raster.bounds.left, raster.bounds.top))
    shapes = geopandas.read_file(labels)
    osm = next((data / f"osm/{file}.gpkg" for start, file in _OSM.items() if name.startswith(start)), None)
    shapes = pd.concat([shapes[shapes.intersects(grid.box)], _more_labels(name).set_crs(shapes.crs)], ignore_index=True)
    return Place(name, grid, shapes, osm=osm, **sources)


def _more_labels(name: str) -> GeoDataFrame:
    rows = pd.read_csv(MORE_LABELS).query("place == @name")
    shapes, radii_m = shapely.from_wkt(rows.wkt.to_numpy(object)), rows.width_m.to_numpy() / 2
    strips = shapely.buffer(shapes, radii_m, cap_style="flat")
    widened = np.where(shapely.is_empty(strips), shapely.buffer(shapes, radii_m), strips)
    return GeoDataFrame(rows[["role"]], geometry=shapely.make_valid(np.where(np.isnan(radii_m), shapes, widened)))
