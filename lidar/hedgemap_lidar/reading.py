"""Opens a LAS or LAZ file, once it is plain that the decoders can be trusted with it."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol
from zipfile import BadZipFile

import laspy
import numpy as np

MOST_POINTS = 10_000_000_000
_MOST_RECORDS = 10_000
_MOST_CHUNK_POINTS = 1_000_000
_MOST_POINTS_PER_LAZ_BYTE = 1_000
_UNCHUNKED = b"\x01\x00"
_BROKEN = (laspy.LaspyException, RuntimeError, ValueError, ArithmeticError, LookupError, EOFError, OSError)
_FIELDS = laspy.DecompressionSelection


class LidarError(Exception):
    """A point file cannot be used. The message gives the cause, to follow the file's name."""


class Source(Protocol):
    """A `Path`, or anything else whose bytes can be opened."""

    def open(self, mode: str, /) -> AbstractContextManager[IO[bytes]]: ...


@contextmanager
def open_points(source: Source | str, glance: bool = False) -> Iterator[laspy.LasReader]:
    """A reader that decodes only the fields needed. For a `glance` it adds the time, and decodes nothing ahead."""
    fields = _FIELDS.XY_RETURNS_CHANNEL | _FIELDS.Z | _FIELDS.CLASSIFICATION | _FIELDS.FLAGS
    try:
        with (Path(source) if isinstance(source, str) else source).open("rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            _check_record_counts(stream, size)
            selection = fields | _FIELDS.GPS_TIME if glance else fields
            # It reads only the header until it is asked for points.
            reader = laspy.LasReader(stream, closefd=False, decompression_selection=selection)
            header = reader.header
            _check_point_count(header, stream, size)
            if header.are_points_compressed and header.point_count:
                reader.laz_backend = _backend(header, stream, size, glance)
            stream.seek(header.offset_to_point_data)
            yield reader
    except BaseException as error:
        # A panic in the Rust decoder is not an `Exception`, and has no class to import.
        if isinstance(error, (*_BROKEN, struct.error, BadZipFile, zlib.error)) or _is_from_decoder(error):
            raise LidarError("is not a whole, readable LAS or LAZ file") from error
        raise


def _is_from_decoder(error: BaseException) -> bool:
    return type(error).__name__ in ("PanicException", "LaszipError")


def _unpack_at(stream: IO[bytes], offset: int, layout: str) -> tuple:
    stream.seek(offset)
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _check_record_counts(stream: IO[bytes], size: int) -> None:
    """laspy believes these counts and offsets, and would spend minutes or gigabytes on false ones."""
    minor, points_at, records = _unpack_at(stream, 0, "<25xB70xII")
    position, extended = _unpack_at(stream, 235, "<QI") if minor >= 4 else (0, 0)
    if points_at > size or max(records, extended) > _MOST_RECORDS:
        raise LidarError("is not a LAS or LAZ file, or has a header that lists more records than it holds")
    for _ in range(extended):
        position += 60 + _unpack_at(stream, position + 20, "<Q")[0]
        if position > size:
            raise LidarError("has an extended record that runs past its end")
    stream.seek(0)


def _check_point_count(header: laspy.LasHeader, stream: IO[bytes], size: int) -> None:
    count, start = header.point_count, header.offset_to_point_data
    if count > MOST_POINTS:
        raise LidarError(f"claims {count:,} points, over the limit of {MOST_POINTS:,} a file")
    if header.are_points_compressed:
        fits = count <= (size - start) * _MOST_POINTS_PER_LAZ_BYTE
    else:
        end = start + count * header.point_format.size
        fits = end <= size and not (end + header.point_format.size <= size and _is_point(header, stream, end))
    if not fits:
        raise LidarError(f"has a header that claims {count:,} points, which does not fit its size")


def _is_point(header: laspy.LasHeader, stream: IO[bytes], offset: int) -> bool:
    """Whatever follows the last point is harmless, unless it is more points."""
    stored = np.array(_unpack_at(stream, offset, "<3i"))
    place = stored * header.scales + header.offsets
    return bool(
        stored.any() and (not header.point_count or np.all(np.abs(place - place.clip(header.mins, header.maxs)) < 1))
    )


def _backend(header: laspy.LasHeader, stream: IO[bytes], size: int, glance: bool) -> laspy.LazBackend:
    """lazrs is the faster, but only LASzip reads its own early layout. lazrs also believes the table of chunks."""
    record = header.vlrs.get("LasZipVlr")[0].record_data
    if record.startswith(_UNCHUNKED):
        return laspy.LazBackend.Laszip
    (table_at,) = _unpack_at(stream, header.offset_to_point_data, "<q")
    table_at = _unpack_at(stream, size - 8, "<q")[0] if table_at == -1 else table_at
    (chunks,) = _unpack_at(stream, table_at + 4, "<I")
    (chunk_points,) = struct.unpack_from("<I", record, 12)
    are_even = chunk_points != 2**32 - 1
    if chunks > size / 20 or (
        are_even and not (chunks - 1) * chunk_points <= header.point_count <= chunks * chunk_points
    ):
        raise LidarError("has a header that does not fit its table of chunks")
    # In parallel, a whole chunk is held at once.
    in_turn = glance or (are_even and chunk_points > _MOST_CHUNK_POINTS)
    return laspy.LazBackend.Lazrs if in_turn else laspy.LazBackend.LazrsParallel
