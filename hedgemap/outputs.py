"""Checks that a result can be written, and that writing it destroys nothing."""

import errno
import tempfile
from collections.abc import Iterable
from pathlib import Path

from hedgemap.errors import OutputError
from hedgemap.sources.files import PathLike


def check_free(path: Path, overwrite: bool, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse to replace what must not be replaced."""
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file.")
    if not path.exists():
        return
    if any(one and Path(str(one).partition("|")[0]).resolve() == path.resolve() for one in inputs):
        raise OutputError(f"{path} is one of this run's inputs. Give the output another name.")
    if not overwrite:
        raise OutputError(f"{path} already exists. Give another name, or replace it with --overwrite.")
    if any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal")):
        raise OutputError(f"{path} is open in another program, such as QGIS. Close it there first.")


def check_writable(path: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=path.absolute().parent).close()
    except OSError as error:
        cause = "that folder does not exist" if error.errno == errno.ENOENT else (error.strerror or "").lower()
        raise OutputError(f"Cannot write {path}: {cause}. Choose a folder you can write to.") from None


def make_folder(folder: Path) -> None:
    if folder.is_file():
        raise OutputError(f"{folder} is a file. Give the name of a folder.")
    if not folder.exists():
        check_writable(folder)
        folder.mkdir(exist_ok=True)
