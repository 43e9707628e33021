"""Guards a run's outputs: they appear whole or not at all, and one run at a time works on them."""

import errno
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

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


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        cause = "that folder does not exist" if error.errno == errno.ENOENT else (error.strerror or "").lower()
        raise OutputError(f"Cannot write in {folder.parent}: {cause}. Choose a folder you can write to.") from None


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """A hidden folder beside the output. It outlives a failed run, so that the same command can carry on."""
    folder = output.absolute().with_name(f".{output.name}.work")
    make_folder(folder)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OutputError(f"Another run is writing {output}. Wait for it, or give another name.") from None
    try:
        for unfinished in folder.glob("*.partial"):
            shutil.rmtree(unfinished, ignore_errors=True)
        yield folder
    except BaseException as error:
        lock.release()
        if not any(path.suffix != ".partial" and path.name != "lock" for path in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OutputError(f"The disk that holds {output} is full. Free some and run this again.") from None
        raise
    for finished in folder.iterdir():
        shutil.rmtree(finished, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        shutil.rmtree(folder)
