"""A survey's files, opened, checked against each other and placed in the run's CRS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely

from hedgemap.errors import InputError
from hedgemap.options import Masks, Options, Survey
from hedgemap.sources import elevation, imagery, probability
from hedgemap.sources.areas import CONTEXT_M, Region, read_region
from hedgemap.sources.catalogue import Catalogue, Cloud
from hedgemap.sources.crs import crs_name, describe_transformation, footprints
from hedgemap.sources.crs_choice import choose_crs
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic
from hedgemap.sources.raster import Raster

Located = Raster | Cloud
HEIGHT_OPTIONS = ("--lidar", "--dsm", "--height")
_PARTNERS = [
    *(("--imagery", heights) for heights in HEIGHT_OPTIONS),
    *((heights, "--dtm") for heights in HEIGHT_OPTIONS),
    ("--woody", "--wall"),
    ("--woody", "--height"),
]
_WIDEST_M = 5_000_000


@dataclass(frozen=True)
class Delivery:
    """What was found for each option."""

    crs: str
    files: dict[str, Sequence[Located]]
    region: Region
    heights: Heights
    mosaics: dict[str, Mosaic]
    """Imagery and masks, by option."""
    clouds: Sequence[Cloud] = ()
    dates: dict[str, str | None] = field(default_factory=dict)
    """As the user stated them, for `imagery` and `heights`."""
    reclassify: bool = False

    @cached_property
    def footprints(self) -> dict[str, np.ndarray]:
        """Each file's bounding box in the run's CRS, by option."""
        return {option: footprints(files, self.crs) for option, files in self.files.items()}

    @cached_property
    def extent(self) -> np.ndarray:
        """The boxes of the files that are mapped, rather than only measured from."""
        options = ["--woody"] if "--woody" in self.files else [name for name in self.files if name != "--dtm"]
        return np.concatenate([self.footprints[option] for option in options])

    def only(self, places: Sequence[shapely.Geometry] | np.ndarray) -> "Delivery":
        """The same files, of which just some places are wanted."""
        return replace(self, region=Region(shapely.union_all(places)))

    def wanted_clouds(self) -> list[tuple[Cloud, shapely.Polygon]]:
        """The point files that bear on the wanted land, with their boxes."""
        boxed = zip(self.clouds, self.footprints.get("--lidar", ()), strict=True)
        return [(cloud, box) for cloud, box in boxed if self.region.within(box.buffer(CONTEXT_M).envelope).area]

    def transformations(self) -> list[str]:
        others = {one.crs: one.bounds for files in self.files.values() for one in files if one.crs != self.crs}
        return [describe_transformation(crs, self.crs, bounds) for crs, bounds in others.items()]


def open_survey(survey: Survey, options: Options, catalogue: Catalogue) -> Delivery:
    given = [option for option in HEIGHT_OPTIONS if getattr(survey, option[2:])]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each give heights. Use only one of them.")
    if not given and (survey.dtm or not survey.imagery):
        lack = "--dtm needs the heights above it" if survey.dtm else "There is nothing to map"
        raise InputError(f"{lack}. Give {'' if survey.dtm else '--imagery, '}--lidar, --dsm or --height.")
    dates = {"imagery": survey.imagery_date, "heights": survey.heights_date}
    for source, date in dates.items():
        if date and not re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?", date):
            raise InputError(f"--{source}-date {date} is not a date. Write it as 2024, 2024-06 or 2024-06-30.")

    clouds = catalogue.clouds(survey.lidar, "--lidar", survey.height_unit)
    surface = catalogue.rasters(survey.dsm, "--dsm", elevation.COARSEST_SURFACE_M)
    height = catalogue.rasters(survey.height, "--height", elevation.COARSEST_SURFACE_M)
    images = catalogue.rasters(survey.imagery, "--imagery", imagery.COARSEST_PIXEL_M)
    terrain = catalogue.rasters(survey.dtm, "--dtm", elevation.COARSEST_TERRAIN_M)
    files = _present({"--lidar": clouds, "--dsm": surface, "--height": height, "--imagery": images, "--dtm": terrain})
    crs = _choose_crs(options, files)
    heights = Heights(
        Mosaic(elevation.height_sheets(height, survey.height_unit), crs),
        Mosaic(elevation.elevation_sheets(surface, survey.height_unit), crs),
        Mosaic(elevation.elevation_sheets(terrain, survey.height_unit), crs),
    )
    mosaics = {"--imagery": Mosaic(imagery.imagery_sheets(images, survey.bands), crs)}
    region = read_region(options.aoi, options.exclude, crs, catalogue.input_crs)
    delivery = Delivery(crs, files, region, heights, mosaics, clouds, dates, survey.reclassify)
    _check_overlaps(delivery, options)
    if surface and terrain:
        heights.check_surface_above_terrain()
    return delivery


def open_masks(masks: Masks, options: Options, catalogue: Catalogue) -> Delivery:
    woody = catalogue.rasters(masks.woody, "--woody", probability.COARSEST_PIXEL_M)
    if not woody:
        raise InputError("There is nothing to vectorise. Give --woody a mask or probability raster.")
    if masks.full_scale is not None and not masks.full_scale > 0:
        raise InputError(f"--full-scale is {masks.full_scale:g}. Give the value that means certainty, e.g. 255.")
    wall = catalogue.rasters(masks.wall, "--wall", probability.COARSEST_PIXEL_M)
    height = catalogue.rasters(masks.height, "--height", elevation.COARSEST_SURFACE_M)
    files = _present({"--woody": woody, "--wall": wall, "--height": height})
    crs = _choose_crs(options, files)
    heights = Heights(Mosaic(elevation.height_sheets(height, masks.height_unit), crs), Mosaic([], crs), Mosaic([], crs))
    mosaics = {
        "--woody": Mosaic(probability.probability_sheets(woody, masks.woody_band, masks.full_scale), crs),
        "--wall": Mosaic(probability.probability_sheets(wall, masks.wall_band, masks.full_scale), crs),
    }
    region = read_region(options.aoi, options.exclude, crs, catalogue.input_crs)
    delivery = Delivery(crs, files, region, heights, mosaics)
    _check_overlaps(delivery, options)
    return delivery


def _present(files: dict[str, Sequence[Located]]) -> dict[str, Sequence[Located]]:
    return {option: found for option, found in files.items() if found}


def _choose_crs(options: Options, files: dict[str, Sequence[Located]]) -> str:
    """Candidates come in the order of the options and, within one, commonest first."""
    candidates = []
    for found in files.values():
        crss = [one.crs for one in found]
        candidates += [(crs, found[crss.index(crs)].bounds) for crs in sorted(sorted(set(crss)), key=crss.count)[::-1]]
    return choose_crs(options.crs, candidates)


def _check_overlaps(delivery: Delivery, options: Options) -> None:
    boxes, files = delivery.footprints, delivery.files
    for option in files:
        for one, box in zip(files[option], boxes[option], strict=True):
            if not box.length < 4 * _WIDEST_M:
                raise InputError(f"{one.file.name} cannot be placed in {crs_name(delivery.crs)}. Check its CRS.")
    for first, second in _PARTNERS:
        if first in files and second in files:
            mine, theirs = shapely.STRtree(boxes[second]).query(boxes[first])
            if not shapely.area(shapely.intersection(boxes[first][mine], boxes[second][theirs])).any():
                apart_km = shapely.distance(boxes[first][0], boxes[second]).min() / 1000
                raise InputError(
                    f"{first} {files[first][0].file.name} and {second} {files[second][0].file.name} do not overlap: "
                    f"they lie {apart_km:,.1f} km apart. Check that they show one place, and that each CRS is right."
                )
    if not any(delivery.region.within(box).area for box in delivery.extent):
        culprits = [f"--{name} {path}" for name, path in (("aoi", options.aoi), ("exclude", options.exclude)) if path]
        raise InputError(f"{' with '.join(culprits)} leaves none of the data to map. Check its position and its CRS.")
