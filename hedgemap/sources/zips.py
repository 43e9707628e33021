"""Opens a member of a zip, in any of the ways that common tools compress one."""

import struct
import tempfile
import zlib
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import inflate64

_DEFLATE64 = 9
"""What Windows Explorer uses for large files, and `zipfile` lacks."""
_PIECE_BYTES = 2**20


def open_member(archive: IO[bytes], name: str) -> IO[bytes]:
    listing = ZipFile(archive)
    try:
        member = listing.getinfo(name)
    except KeyError:
        raise FileNotFoundError(name) from None
    return _inflated(archive, member) if member.compress_type == _DEFLATE64 else listing.open(member)


def _inflated(archive: IO[bytes], member: ZipInfo) -> IO[bytes]:
    archive.seek(member.header_offset)
    # The local header ends with the lengths of the name and extra field, which come before the data.
    archive.seek(sum(struct.unpack("<26xHH", archive.read(30))), 1)
    copy = tempfile.SpooledTemporaryFile(64 * _PIECE_BYTES)  # noqa: SIM115
    inflater = inflate64.Inflater()
    checksum = 0
    for done in range(0, member.compress_size, _PIECE_BYTES):
        piece = inflater.inflate(archive.read(min(_PIECE_BYTES, member.compress_size - done)))
        copy.write(piece)
        checksum = zlib.crc32(piece, checksum)
    if checksum != member.CRC:
        raise BadZipFile(member.filename)
    copy.seek(0)
    return copy
