"""The folders in which a run keeps its work, and which one run at a time may use."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Event, Thread
from time import sleep
from uuid import uuid4

from filelock import FileLock, Timeout

from hedgemap.buckets import ObjectPath, StorageError
from hedgemap.errors import OutputError
from hedgemap.outputs import check_writable, make_folder
from hedgemap.paths import Location, PathLike, located

RENEWAL_S = 4.0
"""How often a run says that it is alive. A store has no lock that ends with its process."""
_MISSED_RENEWALS = 3
DRAFTS = "drafts.partial"
"""For files that workers share but that are no task's result. A run does not keep those of the last."""


@dataclass(frozen=True)
class Workspace:
    local: Path
    """For this machine's own files."""
    shared: Location
    """For all that workers read and write."""


@contextmanager
def workspace(output: Location, work: PathLike | None = None) -> Iterator[Workspace]:
    """A hidden folder in `work`, or beside the output. It outlives a failed run, for the same command to carry on."""
    beside = output.absolute().with_name(f".{output.name}.work")
    shared = located(work).absolute() / beside.name if work else beside
    if work:
        make_folder(shared.parent)
        check_writable(shared)
    with ExitStack() as stack:
        for folder in dict.fromkeys([beside, shared]):
            stack.enter_context(_on_disk(folder, output) if isinstance(folder, Path) else _in_store(folder, output))
        on_disk = [folder for folder in (beside, shared) if isinstance(folder, Path)]
        local = on_disk[0] if on_disk else Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hedgemap-")))
        yield Workspace(local, shared)


def _in_use(output: Location) -> OutputError:
    return OutputError(f"Another run is writing {output}. Wait for it, or give another name.")


@contextmanager
def _on_disk(folder: Path, output: Location) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise _in_use(output) from None
    try:
        for unfinished in folder.glob("*.partial"):
            shutil.rmtree(unfinished, ignore_errors=True)
        yield
    except BaseException:
        lock.release()
        if not any(path.suffix != ".partial" and path.name != "lock" for path in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    for finished in folder.iterdir():
        shutil.rmtree(finished, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        shutil.rmtree(folder)


@contextmanager
def _in_store(folder: ObjectPath, output: Location) -> Iterator[None]:
    lock, owner, ended = folder / "lock", uuid4().hex, Event()

    def renew() -> None:
        for number in count(1):
            if ended.wait(RENEWAL_S):
                return
            with suppress(StorageError):
                lock.write_bytes(f"{owner} {number}".encode())

    # Watching for a change needs no two clocks to agree.
    if left := lock.stamp():
        sleep(_MISSED_RENEWALS * RENEWAL_S)
        if lock.stamp() not in (left, ()):
            raise _in_use(output)
    lock.write_bytes(owner.encode())
    (renewing := Thread(target=renew, daemon=True)).start()
    try:
        (folder / DRAFTS).clear()
        yield
    except BaseException as error:
        ended.set()
        # An outage, or Ctrl-C during one, is not waited out again. The lock lapses.
        if isinstance(error, Exception) and not isinstance(error, StorageError):
            renewing.join()
            lock.unlink()
        raise
    ended.set()
    renewing.join()
    folder.clear()
