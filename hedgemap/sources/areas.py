"""The land that is to be mapped."""

from dataclasses import dataclass

import shapely

from hedgemap.paths import PathLike

CONTEXT_M = 200
"""How far beyond an area of interest land is still looked at, so that what it cuts is classed as a whole."""
ON_OUTLINE_M = 4.0
"""How far a hedgerow may lie from the outline of a field or a farm, and still be on it."""


@dataclass(frozen=True)
class Region:
    """The land to be mapped. With no `wanted`, that is all the land that the sources cover."""

    wanted: shapely.Geometry | None = None
    excluded: shapely.Geometry | None = None

    def within(self, box: shapely.Polygon) -> shapely.Geometry:
        land = box
        if self.wanted is not None and not self.wanted.contains(box):
            land = polygonal(self.wanted.intersection(box)) if self.wanted.intersects(box) else shapely.Polygon()
        if self.excluded is not None and self.excluded.intersects(box):
            land = polygonal(land.difference(self.excluded))
        return land

    def with_outline(self) -> Region:
        """Widened to hold the hedgerows on its outline. What is excluded stays so."""
        return Region(self.wanted and self.wanted.buffer(ON_OUTLINE_M), self.excluded)


def polygonal(geometry: shapely.Geometry) -> shapely.Geometry:
    """Without the stray lines and points that an overlay can leave."""
    parts = shapely.get_parts(geometry)
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def read_region(aoi: PathLike | None, exclude: PathLike | None, crs: str, assumed_crs: str | None) -> Region:
    if not (aoi or exclude):
        return Region()
    from hedgemap.sources.vector_file import read_polygons  # geopandas is slow to import

    wanted, excluded = (
        shapely.union_all(read_polygons(path, given_as, crs, assumed_crs).geometry.values) if path else None
        for path, given_as in ((aoi, "aoi"), (exclude, "exclude"))
    )
    shapely.prepare([wanted, excluded])
    return Region(wanted, excluded)
