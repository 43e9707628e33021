"""Where tasks' results are kept. All reading and writing of them goes through here."""

import hashlib
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from rasterio.io import DatasetReader

from hedgemap import __version__
from hedgemap.buckets import Download, ObjectPath, downloaded, in_parallel
from hedgemap.engine import planes
from hedgemap.engine.tiffs import encode_copy, encode_tile
from hedgemap.errors import HedgemapError, parameter
from hedgemap.grid import Grid
from hedgemap.paths import Location, names_within, stamp
from hedgemap.sources.files import File

_WHOLE = "whole"
"""A store cannot rename a folder, so this object is written after the rest of a result."""


@dataclass(frozen=True)
class Result:
    """What one task made: named arrays, tables and rasters. It is only an address, so later tasks can hold it."""

    _folder: Location

    def write_arrays(self, name: str, **arrays: np.ndarray) -> None:
        np.savez(self.local_folder() / f"{name}.npz", allow_pickle=False, **arrays)

    def read_arrays(self, name: str, *only: str) -> dict[str, np.ndarray]:
        """The arrays that were written under a name: all of them, or `only` some."""
        with np.load(self._source(f"{name}.npz")) as stored:
            return {key: stored[key] for key in only or stored}

    def write_table(self, name: str, table: pa.Table) -> None:
        path = self.local_folder() / f"{name}.arrow"
        with path.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def read_table(self, name: str) -> pa.Table:
        with pa.ipc.open_file(self._source(f"{name}.arrow")) as reader:
            return reader.read_all()

    def write_frame(self, name: str, frame: pd.DataFrame) -> None:
        """Keep a table that has shapes in its `geometry` column."""
        table = pa.Table.from_pandas(frame.drop(columns="geometry"), preserve_index=False, nthreads=1)
        shapes = pa.array(shapely.to_wkb(frame.geometry.to_numpy()), pa.binary())
        self.write_table(name, table.append_column("geometry", shapes))

    def read_frame(self, name: str, rows: Sequence[int] | None = None) -> pd.DataFrame:
        """A table with shapes: all of it, or some rows."""
        table = self.read_table(name)
        frame = (table if rows is None else table.take(pa.array(rows, pa.int64()))).to_pandas(use_threads=False)
        return frame.assign(geometry=shapely.from_wkb(frame.geometry.to_numpy(object)))

    def write_planes(self, name: str, values: np.ndarray) -> None:
        """Keep an array, bands first, of which later tasks will read parts."""
        with (self.local_folder() / f"{name}.planes").open("wb") as file:
            planes.write_planes(file, values)

    def read_planes(self, name: str, part: planes.Part) -> np.ndarray:
        return planes.read_planes(self._source(f"{name}.planes"), part)

    def has_planes(self, name: str) -> bool:
        return (self._folder / f"{name}.planes").exists()

    def write_raster(self, name: str, values: np.ndarray, grid: Grid) -> None:
        """Keep one band as a GeoTIFF."""
        (self._folder / f"{name}.tif").write_bytes(encode_tile(values, grid))

    def copy_raster(self, name: str, source: DatasetReader) -> None:
        """Keep a dataset's first band, as it is stored."""
        (self._folder / f"{name}.tif").write_bytes(encode_copy(source))

    def has_raster(self, name: str) -> bool:
        return (self._folder / f"{name}.tif").exists()

    def raster_file(self, name: str) -> File:
        """A raster, to be read as a user's own files are."""
        path = self._folder / f"{name}.tif"
        return File(str(path), stamp=stamp(path), sidecars=())

    def local_folder(self) -> Path:
        """The result as a folder on this machine, for a library that keeps files of its own. A draft always is one."""
        return self._folder if isinstance(self._folder, Path) else self._download.folder

    @cached_property
    def _download(self) -> Download:
        assert isinstance(self._folder, ObjectPath)
        return downloaded(self._folder, self._folder.files())

    def _source(self, name: str) -> str | IO[bytes]:
        path = self._folder / name
        return str(path) if isinstance(path, Path) else io.BytesIO(_fetched(path))


@lru_cache(maxsize=16)
def _fetched(path: ObjectPath) -> bytes:
    """Neighbouring tasks read the same results, which never change."""
    return path.read_bytes()


@dataclass(frozen=True)
class Store:
    """The results of one run, in a folder or under a prefix that every worker can reach."""

    _folder: Location

    def result_of(self, task: object) -> Result:
        """Where a task's result is or will be: a name made from all that the task depends on."""
        digest = hashlib.sha256(f"{__version__} {task!r}".encode(errors="replace")).hexdigest()[:24]
        return Result(self._folder / f"{type(task).__name__}-{digest}")

    def holds(self, result: Result) -> bool:
        folder = result._folder
        return (folder if isinstance(folder, Path) else folder / _WHOLE).exists()

    @contextmanager
    def writing(self, result: Result) -> Iterator[Result]:
        """A draft to write in, which becomes the result only once it is whole."""
        home = result._folder
        if isinstance(home, ObjectPath):
            with tempfile.TemporaryDirectory(prefix="hedgemap-") as scratch:
                yield Result(draft := Path(scratch))
                if not self.holds(result):
                    in_parallel(lambda name: (home / name).copy_from(draft / name), names_within(draft))
                    (home / _WHOLE).write_bytes(b"")
            return
        if not home.parent.is_dir():
            raise HedgemapError(
                f"A worker cannot see {home.parent}. Give {parameter('work')} a disk that every worker shares, "
                "or object storage."
            )
        yield Result(draft := Path(tempfile.mkdtemp(".partial", dir=home.parent)))
        # A worker that was given up for dead may have finished the task after all.
        if not self.holds(result):
            draft.rename(home)
