"""A survey's files, opened, checked against each other and placed in the run's CRS."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property

import numpy as np
import shapely

from hedgemap.errors import InputError, parameter
from hedgemap.options import Masks, Options, Survey
from hedgemap.sources import elevation, imagery, probability
from hedgemap.sources.areas import CONTEXT_M, Region, read_region
from hedgemap.sources.catalogue import Catalogue, Cloud
from hedgemap.sources.crs import crs_name, describe_transformation, footprints
from hedgemap.sources.crs_choice import choose_crs
from hedgemap.sources.fetched import with_fetched
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic
from hedgemap.sources.raster import Raster

Located = Raster | Cloud


class Role(StrEnum):
    """What a file was given as. Each is the field of `Survey` or `Masks` that names such files."""

    imagery = auto()
    lidar = auto()
    dsm = auto()
    dtm = auto()
    height = auto()
    woody = auto()
    wall = auto()


HEIGHT_ROLES = (Role.lidar, Role.dsm, Role.height)
_PARTNERS = [
    *((Role.imagery, heights) for heights in HEIGHT_ROLES),
    *((heights, Role.dtm) for heights in HEIGHT_ROLES),
    (Role.woody, Role.wall),
    (Role.woody, Role.height),
]
_WIDEST_M = 5_000_000


@dataclass(frozen=True)
class Delivery:
    """The files of a run by their role, and the mosaics that read them. A mosaic with no files is empty."""

    crs: str
    files: dict[Role, Sequence[Located]]
    region: Region
    heights: Heights
    imagery: Mosaic
    woody: Mosaic
    wall: Mosaic
    clouds: Sequence[Cloud] = ()
    dates: dict[str, str | None] = field(default_factory=dict)
    """As the user stated them, for `imagery` and `heights`."""
    reclassify: bool = False
    unit_is_stated: bool = False

    @cached_property
    def footprints(self) -> dict[Role, np.ndarray]:
        """Each file's bounding box in the run's CRS, by role."""
        return {role: footprints(files, self.crs) for role, files in self.files.items()}

    @cached_property
    def covered(self) -> dict[Role, shapely.Geometry]:
        return {role: shapely.union_all(boxes) for role, boxes in self.footprints.items()}

    @property
    def locations(self) -> list[str]:
        """The path or address of every file."""
        return [one.file.location for files in self.files.values() for one in files]

    @property
    def is_local(self) -> bool:
        """Only then may threads share the rasters: GDAL takes on a reader for a URL without a lock."""
        return not any(one.file.is_url for role, files in self.files.items() if role != Role.lidar for one in files)

    def dated_boxes(self, source: str) -> tuple[np.ndarray, np.ndarray]:
        """The boxes of the `imagery` or `heights` files whose date is known, and those dates."""
        dated = [
            (box, day)
            for role in (HEIGHT_ROLES if source == "heights" else [Role.imagery])
            for one, box in zip(self.files.get(role, ()), self.footprints.get(role, ()), strict=True)
            if (day := self.dates.get(source) or one.date)
        ]
        return np.array([box for box, _ in dated], object), np.array([day for _, day in dated], object)

    @cached_property
    def extent(self) -> np.ndarray:
        """The boxes of the files that are mapped, rather than only measured from."""
        roles = [Role.woody] if Role.woody in self.files else [name for name in self.files if name != Role.dtm]
        return np.concatenate([self.footprints[role] for role in roles])

    def only(self, places: Sequence[shapely.Geometry] | np.ndarray) -> Delivery:
        """The same files, of which just some places are wanted."""
        return replace(self, region=Region(shapely.union_all(places)))

    def wanted_clouds(self) -> list[tuple[Cloud, shapely.Polygon]]:
        """The point files that bear on the wanted land, with their boxes."""
        boxed = zip(self.clouds, self.footprints.get(Role.lidar, ()), strict=True)
        return [(cloud, box) for cloud, box in boxed if self.region.within(box.buffer(CONTEXT_M).envelope).area]

    def transformations(self) -> list[str]:
        others = {one.crs: one.bounds for files in self.files.values() for one in files if one.crs != self.crs}
        return [describe_transformation(crs, self.crs, bounds) for crs, bounds in others.items()]


def open_survey(survey: Survey, options: Options, catalogue: Catalogue) -> Delivery:
    survey, options = with_fetched(survey, options)
    given = [role for role in HEIGHT_ROLES if getattr(survey, role)]
    if len(given) > 1:
        raise InputError(f"{' and '.join(map(parameter, given))} each give heights. Use only one of them.")
    if not given and (survey.dtm or not survey.imagery):
        lack = f"{parameter('dtm')} needs the heights above it" if survey.dtm else "There is nothing to map"
        wanted = "" if survey.dtm else f"{parameter('imagery')}, "
        raise InputError(f"{lack}. Give {wanted}{parameter('lidar')}, {parameter('dsm')} or {parameter('height')}.")
    dates = {"imagery": survey.imagery_date, "heights": survey.heights_date}
    for source, date in dates.items():
        if date and not re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?", date):
            given_as = parameter(f"{source}_date", date)
            raise InputError(f"{given_as} is not a date. Write it as 2024, 2024-06 or 2024-06-30.")

    clouds = catalogue.clouds(survey.lidar, Role.lidar, survey.height_unit)
    surface = catalogue.rasters(survey.dsm, Role.dsm, elevation.COARSEST_SURFACE_M)
    height = catalogue.rasters(survey.height, Role.height, elevation.COARSEST_SURFACE_M)
    images = catalogue.rasters(survey.imagery, Role.imagery, imagery.COARSEST_PIXEL_M)
    terrain = catalogue.rasters(survey.dtm, Role.dtm, elevation.COARSEST_TERRAIN_M)
    files = _present(
        {Role.lidar: clouds, Role.dsm: surface, Role.height: height, Role.imagery: images, Role.dtm: terrain}
    )
    crs = _choose_crs(options, files)
    heights = Heights(
        Mosaic(elevation.elevation_sheets(height, survey.height_unit, above_ground=True), crs),
        Mosaic(elevation.elevation_sheets(surface, survey.height_unit), crs),
        Mosaic(elevation.elevation_sheets(terrain, survey.height_unit), crs),
    )
    pictures = Mosaic(imagery.imagery_sheets(images, survey.bands), crs)
    region = read_region(options.aoi, options.exclude, crs, catalogue.input_crs)
    none, stated = Mosaic([], crs), bool(survey.height_unit)
    delivery = Delivery(crs, files, region, heights, pictures, none, none, clouds, dates, survey.reclassify, stated)
    _check_overlaps(delivery, options)
    if both := {one.file for one in surface} & {one.file for one in terrain}:
        name = min(both).name
        raise InputError(f"{name} is given as both {parameter('dsm')} and {parameter('dtm')}. Give each its own files.")
    return delivery


def open_masks(masks: Masks, options: Options, catalogue: Catalogue) -> Delivery:
    woody = catalogue.rasters(masks.woody, Role.woody, probability.COARSEST_PIXEL_M)
    if not woody:
        raise InputError(f"There is nothing to vectorise. Give {parameter('woody')} a mask or probability raster.")
    if masks.full_scale is not None and not masks.full_scale > 0:
        raise InputError(
            f"{parameter('full_scale')} is {masks.full_scale:g}. Give the value that means certainty, e.g. 255."
        )
    wall = catalogue.rasters(masks.wall, Role.wall, probability.COARSEST_PIXEL_M)
    height = catalogue.rasters(masks.height, Role.height, elevation.COARSEST_SURFACE_M)
    files = _present({Role.woody: woody, Role.wall: wall, Role.height: height})
    crs = _choose_crs(options, files)
    none = Mosaic([], crs)
    heights = Heights(Mosaic(elevation.elevation_sheets(height, masks.height_unit, above_ground=True), crs), none, none)
    canopy = Mosaic(probability.probability_sheets(woody, Role.woody, masks.woody_band, masks.woody_value), crs)
    walls = Mosaic(probability.probability_sheets(wall, Role.wall, masks.wall_band, masks.wall_value), crs)
    region = read_region(options.aoi, options.exclude, crs, catalogue.input_crs)
    delivery = Delivery(crs, files, region, heights, none, canopy, walls, unit_is_stated=bool(masks.height_unit))
    _check_overlaps(delivery, options)
    return delivery


def _present(files: dict[Role, Sequence[Located]]) -> dict[Role, Sequence[Located]]:
    return {role: found for role, found in files.items() if found}


def _choose_crs(options: Options, files: dict[Role, Sequence[Located]]) -> str:
    """Candidates come in the order of the roles and, within one, commonest first."""
    counted = (Counter(sorted((one.crs for one in found), reverse=True)) for found in files.values())
    mapped = [one for role, found in files.items() if role != Role.dtm for one in found]
    return choose_crs(options.crs, [crs for counts in counted for crs, _ in counts.most_common()], mapped)


def _check_overlaps(delivery: Delivery, options: Options) -> None:
    boxes, files = delivery.footprints, delivery.files
    for role in files:
        for one, box in zip(files[role], boxes[role], strict=True):
            if not box.length < 4 * _WIDEST_M:
                raise InputError(f"{one.file.name} cannot be placed in {crs_name(delivery.crs)}. Check its CRS.")
    for first, second in _PARTNERS:
        if first in files and second in files:
            mine, theirs = shapely.STRtree(boxes[second]).query(boxes[first])
            if not shapely.area(shapely.intersection(boxes[first][mine], boxes[second][theirs])).any():
                apart_km = shapely.distance(boxes[first][0], boxes[second]).min() / 1000
                raise InputError(
                    f"{parameter(first, files[first][0].file.name)} and "
                    f"{parameter(second, files[second][0].file.name)} "
                    "do not overlap: "
                    f"they lie {apart_km:,.1f} km apart. Check that they show one place, and that each CRS is right."
                )
    if not any(delivery.region.within(box).area for box in delivery.extent):
        culprits = [
            parameter(name, path) for name, path in (("aoi", options.aoi), ("exclude", options.exclude)) if path
        ]
        raise InputError(f"{' with '.join(culprits)} leaves none of the data to map. Check its position and its CRS.")
