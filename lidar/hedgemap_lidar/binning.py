"""Reduces points to a few numbers per pixel, kept on disk in a form that merges exactly in any order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from hedgemap_lidar.blocks import BLOCK, Block, Pixels, read_blocks, run_starts, write_index
from hedgemap_lidar.header import PointFile
from hedgemap_lidar.marks import MARKS_SCHEMA, MARKS_TABLE, Mark, gather_marks, reduce_marks
from hedgemap_lidar.points import Points, stream_points

_HEIGHT_BITS = 26
_NO_TOP = np.iinfo(np.int32).min
_NO_LOW = np.iinfo(np.int32).max
_TABLE, _UNCLASSIFIED = "bins.arrow", "unclassified"
_SCHEMA = pa.schema(
    {"pixel": pa.uint16(), "top": pa.int32(), "low": pa.int32(), "ground_sum": pa.int64(), "ground_count": pa.int32()}
)
_LEAST_GROUND_SHARE = 0.005
TALLEST_M = 120
"""Nothing that grows is taller."""
_LAYER_GAP_MM = 20_000
"""Points of one pixel with so much air between them are kept apart, so that a cloud can be dropped by itself."""


@dataclass(frozen=True)
class Bins:
    """A window of pixels, in metres, with NaN where no such point fell."""

    top: np.ndarray
    """The highest point not classed as ground, leaving out any that is over `TALLEST_M` above the lowest."""
    low: np.ndarray
    ground: np.ndarray
    """The mean of the points classed as ground."""
    unclassified: np.ndarray
    """True where a point came from a file that has no ground class."""
    marks: dict[Mark, np.ndarray]
    """How many points have each mark, if any were asked for."""

    def over(self, earlier: Bins, covered: np.ndarray) -> Bins:
        """These pixels where they cover the land, and those of an earlier survey elsewhere."""

        def choose(later: np.ndarray, before: np.ndarray) -> np.ndarray:
            return np.where(covered, later, before)

        return Bins(
            choose(self.top, earlier.top),
            choose(self.low, earlier.low),
            choose(self.ground, earlier.ground),
            choose(self.unclassified, earlier.unclassified),
            {mark: choose(counts, earlier.marks[mark]) for mark, counts in self.marks.items()},
        )


def bin_points(
    file: PointFile, crs: str, pixel_m: float, folder: Path, reclassify: bool = False, with_marks: bool = False
) -> None:
    """Decode a file once, and keep its pixels in a folder. `with_marks` also counts their returns and classes."""
    # Once so large a block has been freed, glibc keeps each chunk's memory for the next and does not ask for it anew.
    np.empty(31 << 20, np.uint8)
    blocks = []
    ground_points = 0
    with (
        pa.ipc.new_file(str(folder / _TABLE), _SCHEMA) as table,
        pa.ipc.new_file(str(folder / MARKS_TABLE), MARKS_SCHEMA) as marks_table,
    ):
        for points in stream_points(file, crs, with_marks):
            points.is_ground[:] &= not reclassify
            ground_points += int(np.count_nonzero(points.is_ground))
            pixels = Pixels(points.x, points.y, pixel_m)
            blocks.append(pixels.write(table, *_reduce(points, pixels.keys)))
            if points.marks is not None:
                pixels.write(marks_table, *reduce_marks(points.marks, pixels.keys))
    write_index(folder, blocks)
    if ground_points <= _LEAST_GROUND_SHARE * file.count:
        (folder / _UNCLASSIFIED).touch()


def gather_bins(
    folders: Sequence[Path], row: int, column: int, shape: tuple[int, int], believed: Mapping[Path, Mark] | None = None
) -> Bins:
    """Merge what the binned files hold in one window, with the marks that are `believed` of each."""
    marks = gather_marks({folder: believed[folder] for folder in folders}, row, column, shape) if believed else {}
    top, low, ground = np.full((3, *shape), np.nan, np.float32)
    bins = Bins(top, low, ground, np.zeros(shape, bool), marks)
    unclassified = {folder for folder in folders if (folder / _UNCLASSIFIED).exists()}
    for block in read_blocks(folders, _TABLE, row, column, shape):
        for values, window in zip(_merge(block), (top, low, ground), strict=True):
            block.paste(values, window)
        if raw := [batch["pixel"].to_numpy() for folder, batch in block.batches if folder in unclassified]:
            block.paste(np.bincount(np.concatenate(raw), minlength=BLOCK**2) > 0, bins.unclassified)
    return bins


def _merge(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's top, low and ground."""
    pixels = block.column("pixel").astype(np.intp)

    def merged(how: np.ufunc, values: np.ndarray, start: int) -> np.ndarray:
        result = np.full(BLOCK**2, start, values.dtype)
        how.at(result, pixels, values)
        return result

    low, tops = merged(np.minimum, block.column("low"), _NO_LOW), block.column("top")
    tops[tops > low.take(pixels) + TALLEST_M * 1000] = _NO_TOP
    top = merged(np.maximum, tops, _NO_TOP)
    total, count = (merged(np.add, block.column(name), 0) for name in ("ground_sum", "ground_count"))
    with np.errstate(invalid="ignore"):
        return _metres(top, top != _NO_TOP), _metres(low, low != _NO_LOW), (total / count).astype(np.float32) / 1000


def _metres(millimetres: np.ndarray, present: np.ndarray) -> np.ndarray:
    # 0 / 0 is NaN, and takes a fraction of the time of choosing pixel by pixel.
    return (millimetres * present).astype(np.float32) / (present * np.float32(1000))


def _reduce(points: Points, pixels: np.ndarray) -> tuple[np.ndarray, pa.RecordBatch]:
    """Sort a chunk's points by pixel, and sum up each run."""
    z_mm = np.rint(points.z * 1000).astype(np.int32)
    floor_mm = int(z_mm.min())
    # Carrying the height and class in the key's low bits lets a plain sort do, which is far faster than argsort.
    key = pixels << _HEIGHT_BITS
    key |= (z_mm - floor_mm) << 1 | points.is_ground
    key.sort()
    low_bits = key.astype(np.int32) & (1 << _HEIGHT_BITS) - 1
    key >>= _HEIGHT_BITS
    z_mm, is_ground = (low_bits >> 1) + floor_mm, low_bits & 1
    starts = run_starts((key[1:] != key[:-1]) | (np.diff(z_mm) > _LAYER_GAP_MM))
    key, last = key.take(starts), np.append(starts[1:], len(z_mm)) - 1
    # A run rises, so its top is its last point that is not ground.
    highest = np.maximum.accumulate(np.arange(1, len(z_mm) + 1, dtype=np.int32) * (1 - is_ground)).take(last) - 1
    tops = np.where(highest >= starts, z_mm.take(highest), np.int32(_NO_TOP))
    total, count = (
        np.diff(np.cumsum(values, dtype=np.int64).take(last), prepend=0) for values in (z_mm * is_ground, is_ground)
    )
    columns = [key.astype(np.uint16), tops, z_mm.take(starts), total, count.astype(np.int32)]
    return key, pa.record_batch(columns, schema=_SCHEMA)
