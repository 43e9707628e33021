"""The stage that lists the values in masks and probability rasters, and what those values must then mean."""

from collections import defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np
from rasterio.windows import Window

from hedgemap.engine.store import Result
from hedgemap.engine.tasks import Engine
from hedgemap.engine.tiling import wanted_windows
from hedgemap.errors import InputError, parameter
from hedgemap.sources.areas import Region
from hedgemap.sources.delivery import Role
from hedgemap.sources.findings import Doubt, Finding
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap.sources.probability import ProbabilityDecoder
from hedgemap.sources.raster import opened

_MOST_CLASSES = 24
_SLACK = 0.05
"""Of the full scale: cubic resampling overshoots."""


@dataclass(frozen=True)
class ListValues:
    sheet: Sheet
    window: Window

    def run(self, result: Result) -> None:
        raster, decoder = self.sheet.raster, self.sheet.decoder
        assert isinstance(decoder, ProbabilityDecoder)
        with opened(raster.file) as dataset:
            values, valid = decoder.read_values(raster, dataset, self.window)
        values = values if valid.all() else values[valid]
        if values.dtype == np.uint8 and values.size:
            levels = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256]))
        else:
            levels = np.unique(values)
        kept = np.union1d(levels[:_MOST_CLASSES], levels[-_MOST_CLASSES:])
        result.write_arrays("values", levels=kept.astype(float), has_missing=np.array(not valid.all()))


def settle_scales(
    mosaic: Mosaic, role: Role, full_scale: float | None, region: Region, engine: Engine
) -> tuple[Mosaic, list[Finding]]:
    """The same rasters, each read on the scale that its values show."""
    if not mosaic:
        return mosaic, []
    tasks = [
        ListValues(sheet, window)
        for sheet in mosaic.sheets
        for window in wanted_windows(sheet.raster, mosaic.crs, region)
    ]
    levels, has_missing = defaultdict[Sheet, np.ndarray](lambda: np.empty(0)), False
    for task, result in zip(tasks, engine.run(f"Checking {role}", tasks, len(tasks), threads=True), strict=True):
        found = result.read_arrays("values")
        levels[task.sheet] = np.union1d(levels[task.sheet], found["levels"])
        has_missing |= bool(found["has_missing"])
    present = {sheet: values[values > 0] for sheet, values in levels.items()}
    certain = dict.fromkeys(levels, full_scale) if full_scale else _certain_values(present, role)
    for sheet, values in levels.items():
        if values.size and not -_SLACK <= values[0] / certain[sheet] <= values[-1] / certain[sheet] <= 1 + _SLACK:
            raise InputError(
                f"{sheet.raster.file.name} has values from {values[0]:g} to {values[-1]:g}, where 0 to "
                f"{certain[sheet]:g} was expected. Declare any code for missing data as its no-data value, and give "
                f"the value that means certainty with {parameter('full_scale')}."
            )
    is_mask = all(np.allclose(values, certain[sheet]) for sheet, values in present.items())
    # With no value for absence, "no data" must be that value.
    no_absence = not any((values <= _SLACK * certain[sheet]).any() for sheet, values in levels.items())
    missing_is_absent = has_missing and no_absence and any(map(len, present.values()))
    settled = {"is_mask": is_mask, "missing_is_absent": missing_is_absent}
    sheets = [replace(one, decoder=replace(one.decoder, certain=certain[one], **settled)) for one in levels]  # type: ignore[type-var]
    scaled = replace(mosaic, sheets=sheets)
    findings = [
        Finding(
            Doubt.background, f"{one.raster.file.name} has no zeros, so its missing pixels were taken as open.", box
        )
        for one, box in zip(sheets, scaled.footprints, strict=True)
        if missing_is_absent and role == Role.woody
    ]
    return scaled, findings


def _certain_values(present: dict[Sheet, np.ndarray], role: Role) -> dict[Sheet, float]:
    """A mask shows its own scale. Probabilities of one type share theirs, since a tile with little in it cannot."""
    certain: dict[Sheet, float] = {}
    for dtype in {sheet.raster.dtype for sheet in present}:
        alike = {sheet: values for sheet, values in present.items() if sheet.raster.dtype == dtype}
        together = np.unique(np.concatenate(list(alike.values())))
        # One value in a file is presence, if it is the only one in them all or a usual one for that.
        if all(len(values) < 2 for values in alike.values()) and (len(together) < 2 or set(together) <= {1, 100, 255}):
            certain |= {sheet: max(values.max(initial=0), 1) for sheet, values in alike.items()}
            continue
        highest = max(alike, key=lambda sheet: alike[sheet].max(initial=0))
        for sheet, values in alike.items():
            if 0.5 < values.max(initial=0) <= 1 + _SLACK < 90 <= together[-1]:
                raise InputError(
                    f"{sheet.raster.file.name} runs from 0 to 1, and {highest.raster.file.name} to {together[-1]:g}. "
                    f"Put them on one scale or, if they are, give it with {parameter('full_scale')}."
                )
        certain |= dict.fromkeys(alike, _scale(together, highest.raster.file.name, role))
    return certain


def _scale(levels: np.ndarray, name: str, role: Role) -> float:
    highest = levels[-1]
    if highest <= 1 + _SLACK:
        return 1
    are_codes = len(levels) < _MOST_CLASSES and np.array_equal(levels, levels.round())
    if are_codes and (levels[0] == 1 or levels[1] < highest / 2 or highest < 90):
        raise InputError(
            f"{name} holds only {', '.join(f'{level:g}' for level in levels)}, which look like classes. Say which are "
            f"{role}, e.g. {parameter(f'{role}_value', f'{levels[0]:g}')}, and declare any code for missing data as "
            f"its no-data value. If they are probabilities, give their top with {parameter('full_scale')}."
        )
    # Farmscapes and hedgemap's own rasters stop at 250.
    if 127 < highest <= 255:
        return 250 if highest == 250 else 255
    if 90 <= highest <= 100:
        return 100
    raise InputError(
        f"{name} has values up to {highest:g}, so it is not plainly a mask or a probability. Give the value that "
        f"means certainty with {parameter('full_scale')}, or turn a map of heights into a 0/1 mask."
    )
