"""Tables of pixels on disk, in batches that each lie in one square block, so that any window can be gathered.

Pixels count from the CRS's origin: columns eastward and rows southward.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

_BLOCK_BITS = 8
BLOCK = 1 << _BLOCK_BITS
Part = tuple[slice, slice]


class Pixels:
    """The pixels of some points, as keys that sort by block. A key's low 16 bits are the pixel within its block."""

    def __init__(self, x: np.ndarray, y: np.ndarray, pixel_m: float) -> None:
        rows, columns = (np.floor(axis / size).astype(np.int32) for axis, size in ((y, -pixel_m), (x, pixel_m)))
        self._first = int(rows.min()) >> _BLOCK_BITS, int(columns.min()) >> _BLOCK_BITS
        self._across = (int(columns.max()) >> _BLOCK_BITS) - self._first[1] + 1
        blocks = ((rows >> _BLOCK_BITS) - self._first[0]) * self._across + ((columns >> _BLOCK_BITS) - self._first[1])
        self.keys = blocks.astype(np.int64)
        self.keys <<= 2 * _BLOCK_BITS
        self.keys |= (rows & BLOCK - 1) << _BLOCK_BITS | columns & BLOCK - 1

    def write(self, table: pa.RecordBatchFileWriter, keys: np.ndarray, rows: pa.RecordBatch) -> np.ndarray:
        """Write rows, whose keys are in order, as a batch for each block. Gives each block's row and column."""
        blocks = keys >> 2 * _BLOCK_BITS
        starts = run_starts(blocks[1:] != blocks[:-1])
        for start, length in zip(starts, np.diff(starts, append=len(keys)), strict=True):
            table.write_batch(rows.slice(start, length))
        return np.column_stack(np.divmod(blocks[starts], self._across)) + self._first


def run_starts(changes: np.ndarray) -> np.ndarray:
    """Where each run starts, given whether each value differs from the one before."""
    return np.flatnonzero(np.append(True, changes))


@dataclass(frozen=True)
class Block:
    """What some files hold in one block of a window."""

    in_window: Part
    in_block: Part
    batches: list[tuple[Path, pa.RecordBatch]]

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([batch[name].to_numpy() for _, batch in self.batches])

    def paste(self, values: np.ndarray, window: np.ndarray) -> None:
        window[self.in_window] = values.reshape(BLOCK, BLOCK)[self.in_block]


def write_index(folder: Path, blocks: list[np.ndarray]) -> None:
    """The block of each batch, which is the same in all of a folder's tables."""
    np.save(folder / "blocks.npy", np.concatenate([np.zeros((0, 2), np.int64), *blocks]))


def binned_blocks(folder: Path) -> np.ndarray:
    """The first row and column of each square of `BLOCK` pixels in which a binned file has points."""
    return np.unique(np.load(folder / "blocks.npy"), axis=0) * BLOCK


def read_blocks(folders: Iterable[Path], name: str, row: int, column: int, shape: tuple[int, int]) -> Iterator[Block]:
    """A window's blocks of one table. A block's arrays fit in the processor's cache, and a window's do not."""
    batches = defaultdict(list)
    for folder in folders:
        corners = np.load(folder / "blocks.npy") * BLOCK - (row, column)
        with pa.memory_map(str(folder / name)) as file, pa.ipc.open_file(file) as table:
            for number in np.flatnonzero(((corners > -BLOCK) & (corners < shape)).all(axis=1)):
                batches[tuple(corners[number])].append((folder, table.get_batch(number)))
    for corner, found in batches.items():
        starts, stops = np.maximum(corner, 0), np.minimum(np.add(corner, BLOCK), shape)
        yield Block(_part(starts, stops), _part(starts - corner, stops - corner), found)


def _part(starts: np.ndarray, stops: np.ndarray) -> Part:
    return slice(starts[0], stops[0]), slice(starts[1], stops[1])
