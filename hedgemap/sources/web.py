"""The one way in which files are read over a network: in cached blocks, with time-outs and bounded retries.

No message repeats a URL or a library's own words, since a password or token may be part of them.
"""

import hashlib
import io
import tempfile
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock
from time import sleep
from typing import IO, Any

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from hedgemap.buckets import ObjectPath, Stamp, StorageError
from hedgemap.paths import located

TIMEOUT_S = 30
ATTEMPTS, FIRST_WAIT_S, LONGEST_WAIT_S = 5, 0.5, 120
CHANGED = "changed on the server during the run"
_BLOCK_BYTES = 2**19
PASSING = (408, 429, 500, 502, 503, 504)
_ABSENT = (404, 410)
_READING = Lock()


class WebError(Exception):
    """The message gives the cause, to follow the file's name."""


class Refused(WebError):
    """The server answered, and asking again would not help."""

    def __init__(self, status: int, body: bytes = b"") -> None:
        super().__init__(f"cannot be fetched: the server answers {status}")
        self.status, self.body = status, body
        self.is_absent = status in _ABSENT


class Passing(Exception):
    """A fault that may clear, and how long the server asks us to wait."""

    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


@dataclass(frozen=True)
class _Reply:
    version: Stamp
    """The file's size, and a number that changes when it does."""
    body: IO[bytes]
    is_whole: bool
    """Whether the server ignored the range, and sent all of it."""


def version_of(url: str) -> Stamp:
    """Asked anew each time, so that what is cached under it is never stale."""
    reply = _fetch(url, 0)
    _remembered(url, reply.version)[:] = [reply]
    return reply.version


class RemoteFile(io.RawIOBase):
    """`version` names the copy that is cached; a sidecar gives that of its raster.

    A fault in reading is added to `faults`, and the file then seems to end.
    """

    def __init__(self, url: str, version: Stamp, faults: list[WebError]) -> None:
        self._url, self._position, self._faults = url, 0, faults
        known = _remembered(url, version)
        if not known:
            try:
                known.append(_fetch(url, 0))
            except Refused as refusal:
                known.append(refusal)
        if isinstance(known[0], Refused):
            raise known[0]
        self._first: _Reply = known[0]
        self.version = self._first.version

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.version[0])[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.version[0] or self._faults:
            return 0
        start = 0 if self._first.is_whole else self._position - self._position % _BLOCK_BYTES
        try:
            reply = _block(self._url, self.version, start) if start else self._first
        except WebError as fault:
            self._faults.append(fault)
            return 0
        with _READING:
            reply.body.seek(self._position - (0 if reply.is_whole else start))
            data = reply.body.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@lru_cache(maxsize=256)
def _remembered(url: str, version: Stamp) -> list[_Reply | Refused]:
    """A place for the first answer about a file."""
    return []


@lru_cache(maxsize=128)
def _block(url: str, version: Stamp, start: int) -> _Reply:
    reply = _fetch(url, start, version)
    if reply.version != version:
        raise WebError(CHANGED)
    return reply


def download[T](url: str, parse: Callable[[bytes], T], posted: object = None, passing: Collection[int] = PASSING) -> T:
    """A whole reply, as read by `parse`, which may raise `Passing`. `posted` is sent as JSON."""

    def attempt() -> T:
        with _receive(url, {}, posted, passing)[1] as body:
            body.seek(0)
            return parse(body.read())

    return _retried(attempt)


def _fetch(url: str, start: int, version: Stamp = ()) -> _Reply:
    if isinstance(stored := located(url), ObjectPath):
        return _from_store(stored, start, version)
    return _retried(lambda: _request(url, start))


def _from_store(stored: ObjectPath, start: int, version: Stamp) -> _Reply:
    """A known version is not asked for with each block: the reader checks it once, at the end."""
    try:
        if not (version := version or stored.stamp()):
            raise Refused(404)
        body = stored.read_bytes(start, start + _BLOCK_BYTES) if version[0] else b""
    except FileNotFoundError:
        raise Refused(404) from None
    except StorageError as error:
        raise WebError from error
    return _Reply(version, io.BytesIO(body), False)


def _retried[T](ask: Callable[[], T]) -> T:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return ask()
        except Passing as fault:
            cause, wait_s = str(fault), max(fault.wait_s, FIRST_WAIT_S * 2 ** (attempt - 1))
        if attempt == ATTEMPTS or wait_s > LONGEST_WAIT_S:
            break
        sleep(wait_s)
    raise WebError(f"cannot be fetched: {cause}")


def _receive(
    url: str, headers: dict[str, str], posted: Any = None, passing: Collection[int] = PASSING
) -> tuple[requests.Response, tempfile.SpooledTemporaryFile[bytes]]:
    """One try. The body is left at its end."""
    method = "GET" if posted is None else "POST"
    try:
        with _session().request(method, url, headers=headers, json=posted, timeout=TIMEOUT_S, stream=True) as response:
            status, said = response.status_code, response.headers
            if status in passing:
                raise Passing(f"the server keeps answering {status}", _seconds(said.get("Retry-After", "0")))
            if not response.ok:
                raise Refused(status, next(response.iter_content(_BLOCK_BYTES), b""))
            body = tempfile.SpooledTemporaryFile(2 * _BLOCK_BYTES)  # noqa: SIM115
            body.writelines(response.iter_content(_BLOCK_BYTES))
    except requests.Timeout:
        raise Passing(f"the server does not answer within {TIMEOUT_S} s") from None
    except requests.exceptions.SSLError:
        raise WebError("cannot be fetched: the server's certificate is not trusted") from None
    except requests.RequestException:
        raise Passing("the connection keeps failing") from None
    return response, body


def _request(url: str, start: int) -> _Reply:
    headers = {"Range": f"bytes={start}-{start + _BLOCK_BYTES - 1}", "Accept-Encoding": "identity"}
    response, body = _receive(url, headers)
    status, said = response.status_code, response.headers
    is_whole, total = status != 206, said.get("Content-Range", "").rpartition("/")[2]
    size = body.tell() if is_whole else int(total) if total.isdecimal() else -1
    if not is_whole and body.tell() != min(_BLOCK_BYTES, size - start):
        raise Passing("the server keeps sending the wrong part of it")
    # A file that is made on request has a new date each time.
    body.seek(0)
    tag = hashlib.file_digest(body, "sha256").hexdigest() if is_whole else (said.get("ETag"), said.get("Last-Modified"))
    return _Reply((size, zlib.crc32(str(tag).encode())), body, is_whole)


def _seconds(retry_after: str) -> float:
    try:
        return Retry().parse_retry_after(retry_after)
    except InvalidHeader:
        return 0


@cache
def _session() -> requests.Session:
    """It keeps connections open, and follows `http_proxy`, `https_proxy` and `no_proxy`."""
    return requests.Session()
