"""Reads the headers of a run's files, and keeps account of those that are broken."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from hedgemap.buckets import in_parallel
from hedgemap.errors import InputError, UnreadableFile, parameter
from hedgemap.grid import Bounds
from hedgemap.paths import Paths
from hedgemap.sources.crs import is_on_earth, parse_crs
from hedgemap.sources.crs_choice import horizontal
from hedgemap.sources.elevation import parse_unit
from hedgemap.sources.files import POINT_SUFFIXES, RASTER_SUFFIXES, UNLICENSED_SUFFIXES, File
from hedgemap.sources.listing import find_files
from hedgemap.sources.raster import NoPosition, Raster, no_crs_message, off_earth_message, read_raster_header
from hedgemap_lidar import LidarError, PointFile, StaleBounds, read_header

log = logging.getLogger(__name__)
_PICTURES = (".jpg", ".jpeg", ".png")
_FETCHED_AHEAD = 32


@dataclass(frozen=True)
class Cloud:
    """A file of points."""

    file: File
    header: PointFile
    crs: str

    @property
    def bounds(self) -> Bounds:
        return self.header.bounds

    @property
    def date(self) -> str | None:
        return self.header.flown

    @property
    def day(self) -> str | None:
        """When it was flown, or else made: enough to tell one survey from another."""
        return self.header.flown or self.header.written


@contextmanager
def reading_points(file: File) -> Iterator[None]:
    try:
        yield
    except StaleBounds:
        raise
    except LidarError as error:
        raise file.unreadable(str(error)) from None


@dataclass
class Catalogue:
    input_crs: str | None
    skip_unreadable: bool
    skipped: dict[str, UnreadableFile] = field(default_factory=dict)
    _headers: dict[tuple[File, str], Any] = field(default_factory=dict)
    _measures_bounds: bool = False

    def __post_init__(self) -> None:
        self.input_crs = self.input_crs and parse_crs(self.input_crs, "input_crs")

    def attempt[T](self, work: Callable[[], T]) -> T:
        """Do some work, and again without each file that proves to be broken, if that is allowed."""
        while True:
            try:
                return work()
            except UnreadableFile as error:
                self.skip(error)
            except StaleBounds:
                if self._measures_bounds:
                    raise
                # Whatever wrote one stale header has probably written more.
                self._measures_bounds, self._headers = True, {}

    def skip(self, error: UnreadableFile) -> None:
        if not self.skip_unreadable or error.key in self.skipped:
            raise error
        log.warning("Left out %s, which %s.", error.name, error.cause)
        self.skipped[error.key] = error

    def rasters(self, paths: Paths, given_as: str, coarsest_m: float) -> list[Raster]:
        files = find_files(paths, RASTER_SUFFIXES, given_as)
        converted = {Path(file.name).stem for file in files if file.suffix not in UNLICENSED_SUFFIXES}
        files = [
            file for file in files if file.suffix not in UNLICENSED_SUFFIXES or Path(file.name).stem not in converted
        ]
        suffixes = {file.suffix for file in files}
        only_pictures = suffixes <= set(_PICTURES)

        def read(file: File) -> Raster | None:
            try:
                return read_raster_header(file, self.input_crs, coarsest_m)
            except NoPosition as error:
                # Among GeoTIFFs such a picture is a thumbnail; among its own kind it is a tile that would go missing.
                if file.named or only_pictures or file.suffix not in _PICTURES:
                    raise InputError(error.message.template) from None
                return None

        # A VRT that lies among its own tiles adds nothing to them.
        return self._each([f for f in files if f.named or f.suffix != ".vrt" or len(suffixes) == 1], given_as, read)

    def clouds(self, paths: Paths, given_as: str, height_unit: str | None) -> list[Cloud]:
        def read(file: File) -> Cloud | None:
            with reading_points(file):
                header = read_header(file, self.input_crs, self._measures_bounds)
            if not header.count:
                return None
            if header.crs is None:
                raise InputError(no_crs_message(file))
            crs = horizontal(header.crs, header.bounds)
            if not is_on_earth(crs, header.bounds):
                raise InputError(off_earth_message(file))
            return Cloud(file, replace(header, z_unit_m=parse_unit(height_unit)) if height_unit else header, crs)

        return self._each(find_files(paths, POINT_SUFFIXES, given_as), given_as, read)

    def _each[T](self, files: list[File], given_as: str, read: Callable[[File], T | None]) -> list[T]:
        headers = []
        for number, file in enumerate(files):
            if not number % _FETCHED_AHEAD:
                coming = files[number : number + _FETCHED_AHEAD]
                _fetch_beginnings(one for one in coming if (one, given_as) not in self._headers)
            if file.key in self.skipped:
                continue
            try:
                if (file, given_as) not in self._headers:
                    self._headers[file, given_as] = read(file)
                headers.append(self._headers[file, given_as])
            except UnreadableFile as error:
                self.skip(error)
        headers = [header for header in headers if header]
        if files and not headers:
            raise InputError(
                f"No file given to {parameter(given_as)} holds data that can be read. Check {files[0].name}."
            )
        return headers


def _fetch_beginnings(files: Iterable[File]) -> None:
    """Cache remote headers, many at once. They are parsed one by one: GDAL takes on a Python reader without a lock."""

    def fetch(file: File) -> None:
        # The fault is met again, in its turn.
        with suppress(UnreadableFile, FileNotFoundError), file.opener() as open_path:
            for name in file.sidecars or ():
                open_path(str(PurePosixPath(file.inner_path).with_name(name))).close()

    in_parallel(fetch, [file for file in files if file.sidecars and not file.member])
