"""Judges a height raster by all its blocks: open ground is at 0, something stands on it, and nothing is too tall."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from hedgemap.grid import Grid
from hedgemap.sources.findings import Doubt, Finding
from hedgemap.sources.height_evidence import AT_GROUND_M, Evidence
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Sheet
from hedgemap_lidar import TALLEST_M

LEAST_M2 = 100
"""Less than this, of anything, is a few stray pixels."""
_LEAST_CANOPY_M2 = 500
_LEAST_FILE_M2, _LEAST_SURVEY_M2 = 10_000, 2_000
_LARGEST_FIELD_M2 = 200_000
_LAST_RETURN_PITS = 0.2


@dataclass(frozen=True)
class Examined:
    """A surface or height raster, and what its blocks show."""

    sheet: Sheet
    blocks: dict[Grid, Evidence]
    usual_ground_m: tuple[float, ...]
    """The open ground of all the files, for one that is too small or too wooded to show its own."""

    @property
    def name(self) -> str:
        return self.sheet.raster.file.name

    @cached_property
    def areas_m2(self) -> defaultdict[str, float]:
        totals = defaultdict[str, float](float)
        for evidence in self.blocks.values():
            for name, area_m2 in evidence.areas_m2.items():
                totals[name] += area_m2
        return totals

    @cached_property
    def _open_ground_m(self) -> tuple[float, ...]:
        return _median_ground_m(self.blocks.values(), _LEAST_FILE_M2) or self.usual_ground_m

    @property
    def offset_m(self) -> float:
        """How far open ground lies from 0, if none of it lies there."""
        low, usual, high = self._open_ground_m
        return round(float(usual), 2) if low > AT_GROUND_M or high < -AT_GROUND_M else 0

    @property
    def is_level(self) -> bool:
        return bool(np.ptp(self._open_ground_m) < 4 * AT_GROUND_M)

    @property
    def is_off_the_ground(self) -> bool:
        """Crops lift some open ground above the terrain, but nothing sinks it."""
        return bool(self.offset_m or self._open_ground_m[0] < -2 * AT_GROUND_M)

    @property
    def without_terrain(self) -> list[Grid]:
        """The blocks in which the terrain model is absent, coarse, or not where the surface's ground is."""
        return [block for block, one in self.blocks.items() if self.is_off_the_ground or one.areas_m2["unfounded"]]

    @property
    def has_last_returns(self) -> bool | None:
        canopy_m2 = self.areas_m2["canopy"]
        return None if canopy_m2 < _LEAST_CANOPY_M2 else self.areas_m2["pits"] > _LAST_RETURN_PITS * canopy_m2

    def finding(self, kind: Doubt, message: str) -> Finding:
        return Finding(kind, message, shapely.union_all([block.box for block in self.blocks]))


def examined(blocks: dict[Sheet, dict[Grid, Evidence]]) -> list[Examined]:
    usual_m = _median_ground_m([one for own in blocks.values() for one in own.values()], _LEAST_SURVEY_M2) or (0, 0, 0)
    return [Examined(sheet, own, usual_m) for sheet, own in blocks.items()]


def _median_ground_m(blocks: Iterable[Evidence], least_m2: float) -> tuple[float, ...] | None:
    """Its low, usual and high level in the median block. A small piece of land may be all roof, or all maize."""
    telling = [one for one in blocks if one.open_ground_m]
    if sum(one.areas_m2["known"] for one in telling) < least_m2:
        return None
    return tuple(np.median(np.array([one.open_ground_m for one in telling]), axis=0).tolist())


def mended(files: Sequence[Examined], heights: Heights) -> tuple[Heights, list[Finding]]:
    """The same rasters, read without their fill or offset, and with their background as bare ground."""
    changes: dict[str, dict] = defaultdict(dict)
    findings = []
    boxes = {sheet.raster.file.key: (sheet.raster.file.name, box) for sheet, box in heights.boxed_sheets}
    for key, fills_m in _fills(files).items():
        changes[key]["fills_m"] = fills_m
        name, box = boxes[key]
        listed = " and ".join(f"{fill_m:g} m" for fill_m in fills_m)
        findings.append(Finding(Doubt.undeclared_fill, f"Expanses of {listed} in {name} were taken as missing.", box))
    is_canopy_only = bool(heights.height) and _lacks_ground(files)
    for file in files:
        change = changes[file.sheet.raster.file.key]
        if is_canopy_only:
            change["missing_is_ground"] = True
            message = f"{file.name} has no open ground, so its missing pixels were taken as that."
            findings.append(file.finding(Doubt.background, message))
        elif file.offset_m and file.sheet.is_given:
            change["offset_m"] = file.offset_m
            message = f"Open ground in {file.name} lay at {file.offset_m:+.2f} m. That offset was removed."
            findings.append(file.finding(Doubt.height_offset, message))
    return heights.with_each(
        lambda sheet: replace(sheet, decoder=replace(sheet.decoder, **changes[sheet.raster.file.key]))  # type: ignore[type-var]
    ), findings


def _lacks_ground(files: Sequence[Examined]) -> bool:
    ground_m2, missing_m2, known_m2 = (
        sum(one.areas_m2[name] for one in files) for name in ("ground", "missing", "known")
    )
    are_as_given = all(one.sheet.is_given and not one.offset_m for one in files)
    return are_as_given and ground_m2 < known_m2 / 100 and missing_m2 > known_m2 / 10


def _fills(files: Sequence[Examined]) -> dict[str, tuple[float, ...]]:
    """A block that holds nothing but one value follows the rest of its file, and is fill if none of that tells."""
    verdicts = defaultdict[tuple[str, float], set[bool | None]](set)
    for file in files:
        for evidence in file.blocks.values():
            for key, value, is_fill in evidence.flats:
                verdicts[key, value].add(is_fill)
    fills = defaultdict[str, tuple[float, ...]](tuple)
    for (key, value), said in sorted(verdicts.items()):
        if True in said or False not in said:
            fills[key] += (value,)
    return fills


def terrain_finding(file: Examined) -> Finding:
    message = f"The terrain model is absent, coarse or off the ground under {file.name}, so the ground was found anew."
    return Finding(Doubt.terrain_found, message, shapely.union_all([block.box for block in file.without_terrain]))


def doubts(files: Sequence[Examined]) -> Iterator[Finding]:
    bare = [file for file in files if file.areas_m2["standing"] < file.areas_m2["known"] / 10_000]
    for file in bare:
        if len(bare) == len(files) or (file.sheet.is_given and file.areas_m2["known"] > _LARGEST_FIELD_M2):
            message = f"Nothing stands on {file.name}. If it holds only the ground, it cannot show hedges."
            yield file.finding(Doubt.nothing_stands, message)
    for file in files:
        yield from _doubts_of(file)


def _doubts_of(file: Examined) -> Iterator[Finding]:
    if file.has_last_returns:
        yield file.finding(
            Doubt.last_returns,
            f"{file.name} looks like last returns, which miss bare hedges. Use first returns or the points.",
        )
    if caps_m := [one.cap_m for one in file.blocks.values() if one.cap_m]:
        message = f"The heights in {file.name} stop at {max(caps_m):g} m, so anything taller is measured as that."
        yield file.finding(Doubt.capped_heights, message)
    if (too_tall_m2 := file.areas_m2["too_tall"]) > LEAST_M2:
        message = f"{too_tall_m2:,.0f} m² of {file.name} stand over {TALLEST_M} m tall, and were taken as missing."
        yield file.finding(Doubt.too_tall, message)
