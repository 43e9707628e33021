"""The one way to object storage: a path that is only an address, and asks fsspec again while the store is down.

Each process finds its own credentials. No message repeats a library's words, which may quote them.
"""

import errno
import glob
import logging
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from time import monotonic, sleep
from typing import Any

from hedgemap.errors import HedgemapError

log = logging.getLogger(__name__)
Stamp = tuple[int, ...]
"""A file's size, and a number that changes when it does. Empty if there is no such file."""
SCHEMES = {"s3": ("s3fs", "vsis3"), "gs": ("gcsfs", "vsigs"), "az": ("adlfs", "vsiaz")}
"""The package that serves each, and GDAL's prefix for it."""
PATIENCE_S = 120
AT_ONCE = 16
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 8


class StorageError(HedgemapError):
    """An object store cannot be reached, or refuses."""


@dataclass(frozen=True, order=True)
class ObjectPath:
    """An object, or the folder that a prefix makes. It answers to as much of `Path` as outputs and results need."""

    scheme: str
    key: PurePosixPath
    """With the bucket first."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    __fspath__ = __repr__ = __str__

    def __truediv__(self, name: str | PurePosixPath) -> ObjectPath:
        return replace(self, key=self.key / name)

    @property
    def name(self) -> str:
        """Empty for a bucket, which is the root."""
        return self.key.name if len(self.key.parts) > 1 else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> ObjectPath:
        return replace(self, key=self.key.parent) if self.name else self

    @property
    def for_gdal(self) -> str:
        return f"/{SCHEMES[self.scheme][1]}/{self.key}"

    def with_name(self, name: str) -> ObjectPath:
        return self.parent / name

    def with_stem(self, stem: str) -> ObjectPath:
        return self.with_name(stem + self.suffix)

    def absolute(self) -> ObjectPath:
        return self

    def stamp(self) -> Stamp:
        about = self._about()
        return _stamp(about) if about.get("type") == "file" else ()

    def exists(self) -> bool:
        return bool(self._about())

    def is_file(self) -> bool:
        return self._about().get("type") == "file"

    def is_dir(self) -> bool:
        return self._about().get("type") == "directory"

    def files(self, beginning: str = "") -> dict[ObjectPath, Stamp]:
        """Every object beneath it, or those whose paths from here have a `beginning`, from one listing."""
        try:
            found = self._ask(lambda store, key: store.find(key, prefix=beginning, detail=True))
        except FileNotFoundError:
            return {}
        keys = [key for key in found if key.startswith(f"{self.key}/{beginning}") and not key.endswith("/")]
        return {replace(self, key=PurePosixPath(key)): _stamp(found[key]) for key in keys}

    def namesakes(self) -> dict[ObjectPath, Stamp]:
        """Itself, and the objects beside it whose names differ only in their endings."""
        found = self.parent.files(self.stem + "." * bool(self.suffix))
        return {one: stamp for one, stamp in found.items() if one.parent == self.parent}

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        return self._ask(lambda store, key: store.cat_file(key, start=start, end=end))

    def write_bytes(self, data: bytes) -> None:
        self._ask(lambda store, key: store.pipe_file(key, data))

    def download(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._ask(lambda store, key: store.get_file(key, str(path)))

    def copy_from(self, source: Path | ObjectPath) -> None:
        """The object appears whole or not at all. Within one store, nothing passes through this machine."""
        if isinstance(source, Path):
            self._ask(lambda store, key: store.put_file(str(source), key))
        elif source.scheme == self.scheme:
            self._ask(lambda store, key: store.cp_file(str(source.key), key))
        else:
            self.write_bytes(source.read_bytes())

    def unlink(self) -> None:
        self._ask(lambda store, key: store.rm_file(key))

    def clear(self) -> None:
        """Delete every object beneath it."""
        if keys := [glob.escape(str(one.key)) for one in self.files()]:
            self._ask(lambda store, _: store.rm(keys))

    def _about(self) -> dict[str, Any]:
        # fsspec's own `exists` takes an outage for absence.
        try:
            return self._ask(lambda store, key: store.info(key))
        except FileNotFoundError:
            return {}

    def _ask[T](self, request: Callable[[Any, str], T]) -> T:
        store = _filesystem(self.scheme)
        deadline = monotonic() + PATIENCE_S
        wait_s = _FIRST_WAIT_S
        while True:
            try:
                return request(store, str(self.key))
            except FileNotFoundError:
                raise FileNotFoundError(str(self)) from None
            except Exception as error:
                if getattr(error, "errno", None) == errno.ENOSPC:
                    raise
                is_refused = isinstance(error, PermissionError) or "Credential" in type(error).__name__
                kind = type(error).__name__
            if is_refused:
                raise StorageError(f"Access to {self} is refused. Check the credentials, on every worker too.")
            if monotonic() + wait_s > deadline:
                raise StorageError(
                    f"The store of {self} keeps failing ({kind}). Check its endpoint, and run this again to carry on."
                )
            if wait_s == _FIRST_WAIT_S:
                log.warning("The store of %s does not answer. Trying for up to %d s.", self, PATIENCE_S)
            sleep(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)


class Download:
    """Some objects in a temporary folder, for libraries that need files. It lasts as long as this value does."""

    def __init__(self, root: ObjectPath, files: Iterable[ObjectPath]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hedgemap-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        in_parallel(lambda one: one.download(self.folder / one.key.relative_to(root.key)), files)


def downloaded(root: ObjectPath, files: dict[ObjectPath, Stamp]) -> Download:
    """The last few are kept, since one task after another wants the same."""
    return _downloaded(root, tuple(sorted(files.items())))


@lru_cache(maxsize=8)
def _downloaded(root: ObjectPath, files: tuple[tuple[ObjectPath, Stamp], ...]) -> Download:
    return Download(root, dict(files))


def in_parallel[T, R](request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that waits on a network. After a failure, no more is begun."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        return list(pool.map(request, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _stamp(about: dict[str, Any]) -> Stamp:
    tag = str(about.get("ETag") or about.get("etag")).strip('"')
    return about["size"], zlib.crc32(tag.encode())


@lru_cache
def _filesystem(scheme: str) -> Any:
    import fsspec  # slow to import

    try:
        # Other processes write here too, so no listing stays true.
        return fsspec.filesystem(scheme, use_listings_cache=False, skip_instance_cache=True)
    except ImportError:
        package = SCHEMES[scheme][0]
        raise StorageError(f"{scheme}:// needs the package {package}. Run `pip install {package}`.") from None
