"""Counts each pixel's points by their return and class, on disk in a form that merges exactly in any order."""

from collections.abc import Mapping
from enum import IntFlag
from pathlib import Path

import laspy
import numpy as np
import pyarrow as pa

from hedgemap_lidar.blocks import BLOCK, read_blocks, run_starts

MARKS_TABLE = "marks.arrow"
MARKS_SCHEMA = pa.schema({"pixel": pa.uint16(), "marks": pa.uint8(), "count": pa.int32()})
_BUILDING, _WATER = 6, 9


class Mark(IntFlag):
    first = 1
    """The first return of a pulse."""
    split = 2
    """The first of several."""
    second = 4
    building = 8
    """A first return in the building class."""
    water = 16


def mark_points(chunk: laspy.ScaleAwarePointRecord, classes: np.ndarray) -> np.ndarray:
    """Each point's `Mark` flags. A file that does not number its returns has only first ones."""
    number = np.asarray(chunk.return_number)
    first = number <= 1
    return (
        first * np.uint8(Mark.first)
        | (first & (np.asarray(chunk.number_of_returns) > 1)) * np.uint8(Mark.split)
        | (number == 2) * np.uint8(Mark.second)
        | (first & (classes == _BUILDING)) * np.uint8(Mark.building)
        | (classes == _WATER) * np.uint8(Mark.water)
    )


def reduce_marks(marks: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, pa.RecordBatch]:
    """A row for each set of marks in each pixel, and the rows' pixels."""
    key = pixels << 8 | marks
    key.sort()
    starts = run_starts(key[1:] != key[:-1])
    counts, key = np.diff(starts, append=len(key)).astype(np.int32), key.take(starts)
    return key >> 8, pa.record_batch([(key >> 8).astype(np.uint16), key.astype(np.uint8), counts], schema=MARKS_SCHEMA)


def count_marks(folder: Path) -> dict[Mark, int]:
    """How many of a binned file's points have each mark."""
    totals = np.zeros(256)
    with pa.ipc.open_file(str(folder / MARKS_TABLE)) as table:
        for batch in map(table.get_batch, range(table.num_record_batches)):
            totals += np.bincount(batch["marks"].to_numpy(), batch["count"].to_numpy(), 256)
    return {mark: int(totals[np.arange(256) & mark > 0].sum()) for mark in Mark}


def gather_marks(
    believed: Mapping[Path, Mark], row: int, column: int, shape: tuple[int, int]
) -> dict[Mark, np.ndarray]:
    """How many points have each mark in one window. A binned file gives its first returns, and what is believed."""
    counts = {mark: np.zeros(shape, np.int32) for mark in (Mark.first, Mark.split, Mark.building, Mark.water)}
    for block in read_blocks(believed, MARKS_TABLE, row, column, shape):
        pixels, numbers = block.column("pixel").astype(np.intp), block.column("count")
        marks = np.concatenate(
            [batch["marks"].to_numpy() & np.uint8(believed[folder] | Mark.first) for folder, batch in block.batches]
        )
        for mark, window in counts.items():
            if (marked := marks & np.uint8(mark) > 0).any():
                np.add.at(total := np.zeros(BLOCK**2, np.int32), pixels, numbers * marked)
                block.paste(total, window)
    return counts
