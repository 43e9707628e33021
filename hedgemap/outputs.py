"""Checks that a result can be written, and that writing it destroys nothing."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from uuid import uuid4

import psutil
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from hedgemap.buckets import ObjectPath, in_parallel
from hedgemap.errors import HedgemapError, OutputError, parameter
from hedgemap.geopackage.database import copy_database
from hedgemap.geopackage.partitions import MANIFEST, is_own_file, read_manifest
from hedgemap.geopackage.seal import holds_edits
from hedgemap.paths import Location, PathLike, check_vector_path, copy_files, located, names_within, on_disk, stamp

FOLDER = ""
"""The ending of an output that is a folder of GeoParquet."""
_ARRIVING = "_unfinished"
"""Marks a folder in a store, which cannot be renamed into place, while it is filled."""
_NO_ROOM_BYTES = 2**16
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ROOM_WORDS = ("disk is full", "disk I/O error", "No space left")
"""SQLite's and GDAL's, which come with no number."""


def named(output: PathLike, *suffixes: str) -> Location:
    """The path of an output, if it ends as it should."""
    path = located(output)
    if path.suffix.lower() not in suffixes or path.name in ("", ".."):
        folder = ", or name a folder of its own, with no ending" if FOLDER in suffixes else ""
        endings = " or ".join(filter(None, suffixes))
        raise OutputError(f"{path} is not the right kind of name. End it with {endings}{folder}.")
    if path.suffix.lower() == ".gpkg":
        check_vector_path(path)
    return path


def check_free(path: Location, overwrite: bool, inputs: Iterable[PathLike | None] = (), corrects: str = "") -> None:
    """Refuse to replace what must not be replaced. `corrects` is the id of an inventory whose edits are at hand."""
    if path.is_dir() and path.suffix != FOLDER:
        raise OutputError(f"{path} is a folder. Give the name of a file.")
    if not (_holds_inventory(path) if path.suffix == FOLDER else path.exists()):
        return
    check_not_input(path, inputs)
    if not overwrite:
        raise OutputError(f"{path} already exists. Give another name, or replace it with {parameter('overwrite')}.")
    check_closed(path)
    if path.suffix == FOLDER and read_manifest(path).provenance.get("corrects", corrects) != corrects:
        raise OutputError(
            f"{path} holds reviewers' edits, which {parameter('overwrite')} would destroy. Give another name."
        )
    if path.suffix.lower() == ".gpkg" and holds_edits(on_disk(path), corrects):
        raise OutputError(
            f"{path} holds a reviewer's edits, which {parameter('overwrite')} would destroy. Give another name; "
            f"`audit apply` with {parameter('onto', 'NEW.gpkg')} then carries the edits over."
        )


def _holds_inventory(folder: Location) -> bool:
    """A folder is replaced whole, so it may hold nothing else."""
    if folder.is_file():
        raise OutputError(f"{folder} is a file. Give the name of a folder, or end it with .gpkg.")
    names = set(names_within(folder))
    is_ours = bool(names & {MANIFEST, _ARRIVING})
    if others := [name for name in names - {_ARRIVING} if not (is_ours and is_own_file(name))]:
        raise OutputError(f"{folder} is a folder that holds other files, such as {min(others)}. Give a new one.")
    return MANIFEST in names


def check_apart(output: Location, others: Iterable[PathLike | None]) -> None:
    """Nothing else that a run writes may lie in an output that is replaced whole."""
    for other in map(located, filter(None, others)):
        if PurePath(other.absolute()).is_relative_to(output.absolute()):
            raise OutputError(f"{other} lies within {output}, which holds the inventory alone. Put it elsewhere.")


def check_not_input(path: Location, inputs: Iterable[PathLike | None]) -> None:
    sources = (located(str(one).partition("|")[0]) for one in inputs if one)
    if path.exists() and any(_is_same(source, path) for source in sources):
        raise OutputError(f"{path} is one of this run's inputs. Give the output another name.")


def _is_same(first: Location, second: Location) -> bool:
    if isinstance(first, Path) and isinstance(second, Path):
        return first.exists() and first.samefile(second)
    return first == second


def check_closed(path: Location) -> None:
    if isinstance(path, ObjectPath):
        return
    if any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal")) or _is_held(path):
        raise OutputError(f"{path} is open in another program, such as QGIS. Close it there first.")


def _is_held(path: Path) -> bool:
    """QGIS leaves no mark beside a file that it is only showing."""
    for process in psutil.process_iter(["name"]):
        if process.pid != os.getpid() and (process.info["name"] or "").lower().startswith(("qgis", "python")):
            with suppress(psutil.Error):
                if str(path.resolve()) in {file.path for file in process.open_files()}:
                    return True
    return False


def check_writable(path: Location) -> None:
    try:
        if isinstance(path, Path):
            new_folder(path.absolute().parent).rmdir()
        else:
            (trial := path.with_name(_unfinished_name())).write_bytes(b"")
            trial.unlink()
    except OSError as error:
        place = "folder" if isinstance(path, Path) else "bucket"
        cause = (
            f"that {place} does not exist" if isinstance(error, FileNotFoundError) else (error.strerror or "").lower()
        )
        raise OutputError(f"Cannot write {path}: {cause}. Choose a {place} you can write to.") from None


def make_folder(folder: Location) -> None:
    if folder.is_file():
        raise OutputError(f"{folder} is a file. Give the name of a folder.")
    if isinstance(folder, Path) and not folder.exists():
        check_writable(folder)
        folder.mkdir(exist_ok=True)


def new_folder(parent: Path) -> Path:
    """A hidden folder for unfinished work.

    On Windows one from `tempfile` would pass owner-only permissions to all that is made in it, and a folder that
    cannot be written to would be tried for hours.
    """
    folder = parent / _unfinished_name()
    folder.mkdir()
    return folder


def _unfinished_name() -> str:
    return f".{uuid4().hex[:12]}.partial"


@contextmanager
def scratch_folder(parent: Location) -> Iterator[Path]:
    """On the same disk as a place, if that is on one."""
    folder = new_folder(parent) if isinstance(parent, Path) else Path(tempfile.mkdtemp(prefix="hedgemap-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_room(folder: Path) -> None:
    """GDAL only logs a write that fails as it closes a file."""
    if shutil.disk_usage(folder).free < _NO_ROOM_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def explained(output: Location) -> Iterator[None]:
    """Running out of disk or memory becomes an error that says what to do."""
    try:
        yield
    except MemoryError:
        raise HedgemapError(
            f"There is not enough memory to make {output.name}. Close other programs, or take less land at a time."
        ) from None
    except (OSError, sqlite3.OperationalError, DataLayerError, DataSourceError) as error:
        is_failed_write = isinstance(error, FeatureError) or any(words in str(error) for words in _NO_ROOM_WORDS)
        if is_failed_write or getattr(error, "errno", None) in _NO_ROOM:
            place = output if isinstance(output, Path) else f"the draft of {output}"
            raise OutputError(f"The disk that holds {place} is full. Free some and run this again.") from None
        raise


def move_into_place(finished: Location, path: Location) -> None:
    """In one step, even from another disk."""
    if isinstance(path, ObjectPath):
        _upload(finished, path)
        return
    with scratch_folder(path.absolute().parent) as folder:
        arriving, former = folder / path.name, folder / f"{path.name}.former"
        if isinstance(finished, Path):
            shutil.move(finished, arriving)
        else:
            copy_files(finished, arriving, names_within(finished))
        try:
            if path.suffix == FOLDER and path.exists():
                path.rename(former)
            arriving.replace(path)
        except PermissionError:
            raise OutputError(
                f"{path} cannot be replaced. If it is open in a program such as Excel, close it."
            ) from None
        finally:
            if former.exists() and not path.exists():
                former.rename(path)


def _upload(finished: Location, path: ObjectPath) -> None:
    """An object appears whole. A folder is no inventory until its manifest does."""
    if path.suffix != FOLDER:
        copy_files(finished, path, names_within(finished) or [""])
        return
    (path / _ARRIVING).write_bytes(b"")
    former, names = set(names_within(path)), set(names_within(finished))
    if MANIFEST in former:
        (path / MANIFEST).unlink()
    copy_files(finished, path, names - {MANIFEST})
    in_parallel(lambda name: (path / name).unlink(), former - names - {_ARRIVING})
    copy_files(finished, path, [MANIFEST])
    (path / _ARRIVING).unlink()


@contextmanager
def staged(path: Location, overwrite: bool, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Somewhere to write an output. It is moved into place if all goes well."""
    check_free(path, overwrite, inputs)
    with _drafting(path) as draft:
        yield draft
        check_free(path, overwrite)


@contextmanager
def amended(path: Location) -> Iterator[Path]:
    """A copy of a GeoPackage to change, which takes its place if all goes well."""
    check_closed(path)
    before = stamp(path)
    path = path.resolve() if isinstance(path, Path) else path
    with _drafting(path) as draft:
        copy_database(original := on_disk(path), draft)
        yield draft
        check_closed(path)
        if stamp(path) != before:
            raise OutputError(f"{path} was changed by another program meanwhile. Run this again.")
        shutil.copymode(original, draft)


@contextmanager
def _drafting(path: Location) -> Iterator[Path]:
    check_writable(path)
    with explained(path), scratch_folder(path.absolute().parent) as folder:
        yield folder / path.name
        check_room(folder)
        move_into_place(folder / path.name, path)
