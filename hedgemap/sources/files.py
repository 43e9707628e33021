"""A file on disk, in a zip, on the web or in object storage, and its bytes."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from hedgemap.buckets import SCHEMES, ObjectPath, Stamp, StorageError
from hedgemap.errors import HedgemapError, InputError, UnreadableFile
from hedgemap.paths import located, stamp
from hedgemap.sources.zips import open_member

if TYPE_CHECKING:
    from hedgemap.sources.web import WebError

UNLICENSED_SUFFIXES = (".ecw", ".sid")
RASTER_SUFFIXES = (
    *(".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".vrt", ".bil", ".bip", ".bsq", ".flt", ".nc"),
    *(".asc", ".xyz", ".asc.gz", ".xyz.gz", *UNLICENSED_SUFFIXES),
)
POINT_SUFFIXES = (".las", ".laz")
NESTED = "//"
"""Parts the name of a zip inside a zip from that of its own member."""
OpenPath = Callable[..., IO[bytes]]
_IN_STORAGE = tuple(f"{scheme}://" for scheme in SCHEMES)


@dataclass(frozen=True, order=True)
class File:
    location: str
    member: str = ""
    stamp: Stamp = ()
    """Changes when the file does, so that work done on an earlier version is never reused."""
    named: bool = True
    """Whether the user named it, rather than a folder that holds it."""
    alias: str = ""
    """For a file that the run made, the name of the one that it was made from."""
    sidecars: tuple[str, ...] | None = None
    """The names of the only files beside it that are worth asking a store for. None if any may be."""

    @property
    def is_on_web(self) -> bool:
        return self.location.lower().startswith(("http://", "https://"))

    @property
    def is_url(self) -> bool:
        """Whether it is on the web or in object storage."""
        return self.is_on_web or self.location.startswith(_IN_STORAGE)

    @property
    def key(self) -> str:
        """Tells it from every other file, and gives nothing away."""
        return hashlib.sha256(ascii((self.location, self.member)).encode()).hexdigest()[:16]

    @property
    def name(self) -> str:
        """For messages and provenance. A URL's password and query may be secret, and are left out."""
        outer = Path(unquote(urlsplit(self.location).path) if self.is_on_web else self.location).name
        return self.alias or (f"{outer}/{self.member.replace(NESTED, '/')}" if self.member else outer)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def for_gdal(self) -> str:
        path = f"/vsicurl/{self.location}" if self.is_on_web else self.location
        path = stored.for_gdal if isinstance(stored := located(path), ObjectPath) else path
        for member in self.member.split(NESTED) if self.member else ():
            path = f"/vsizip/{{{path}}}/{member}"
        return f"/vsigzip/{path}" if self.suffix == ".gz" and not self.alias else path

    @property
    def inner_path(self) -> str:
        """Its path in its zip, or on its server."""
        return self.member.rpartition(NESTED)[2] or self._address.path.lstrip("/")

    @property
    def _address(self) -> SplitResult:
        """A `#` in an object's name is part of it."""
        return urlsplit(self.location, allow_fragments=self.is_on_web)

    def unreadable(self, cause: str) -> UnreadableFile:
        return UnreadableFile(self.name, cause, self.key)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Read under the header of an earlier version, a file would be mapped wrongly or taken for broken."""
        try:
            yield
        finally:
            if self.stamp and not self.is_on_web and stamp(located(self.location)) != self.stamp:
                raise InputError(f"{self.name} changed during the run. Run this again once it is in place.") from None

    @contextmanager
    def open(self, mode: str = "rb") -> Iterator[IO[bytes]]:
        with self.opener() as open_path, open_path(self.inner_path) as stream:
            yield stream

    @contextmanager
    def opener(self) -> Iterator[OpenPath]:
        """Opens the file, or a sidecar of it, by its `inner_path`.

        Decoders in other languages lose an exception, or take it for a broken file. So a fault of the network is kept
        from them, and raised at the end.
        """
        faults: list[WebError] = []
        with self.unchanged(), ExitStack() as stack:

            def open_path(path: str, mode: str = "rb") -> IO[bytes]:
                if not self.member:
                    return self._outermost(path, faults)
                stream = stack.enter_context(self._outermost(None, faults))
                for member in (*self.member.split(NESTED)[:-1], path):
                    stream = stack.enter_context(open_member(stream, member))
                return stream

            try:
                yield open_path
            finally:
                if faults:
                    raise self.web_error(faults[0]) from None

    def web_error(self, fault: WebError) -> HedgemapError:
        """Only a file that is not there can be left out. An outage must not become a hole in the map."""
        if isinstance(fault.__cause__, StorageError):
            return fault.__cause__
        if getattr(fault, "is_absent", False):
            return self.unreadable(str(fault))
        return InputError(f"{self.name} {fault}. Check the address and any token, and run this again to carry on.")

    def _outermost(self, path: str | None, faults: list[WebError]) -> IO[bytes]:
        if not self.is_url:
            return Path(self.location).open("rb")
        from hedgemap.sources import web  # slow to import

        is_sidecar = path not in (None, self.inner_path)
        if is_sidecar and self.sidecars is not None and PurePosixPath(str(path)).name not in self.sidecars:
            raise FileNotFoundError(path)
        url = self._address._replace(path=f"/{path}").geturl() if is_sidecar else self.location
        try:
            stream = web.RemoteFile(url, self.stamp, faults)
            if not is_sidecar and self.stamp and stream.version != self.stamp:
                raise web.WebError(web.CHANGED)
        except web.WebError as fault:
            if not (is_sidecar and isinstance(fault, web.Refused)):
                faults.append(fault)
            raise FileNotFoundError(path) from None
        return io.BufferedReader(stream)
