"""Asks one source's servers for things, no faster than they allow, and words their refusals."""

import html
import json
import re
from collections.abc import Callable, Mapping
from time import monotonic, sleep
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from hedgemap.errors import HedgemapError
from hedgemap.providers.entries import Source
from hedgemap.sources import web
from hedgemap.sources.files import File

Query = Mapping[str, object]
_OGC_EXCEPTION = re.compile(r"<(?:\w+:)?(?:ExceptionText|ServiceException)(?:\s[^>]*)?>(?:\s*<!\[CDATA\[)?([^<]*)")
_LONGEST_EXCUSE = 300
_last_asked: dict[str | None, float] = {}
"""By host, since one server's limit holds for all of its sources."""


class ServiceError(HedgemapError):
    """A provider did not give what was asked of it."""


class NoSurvey(ServiceError):
    """A provider's way of saying that it has nothing there."""


class Service:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._files: dict[str, File] = {}

    def error(self, cause: object) -> ServiceError:
        return ServiceError(f"{self.source.title} {str(cause).rstrip('.')}.")

    def ask[T](self, url: str, query: Query, parse: Callable[[bytes], T], posted: object = None) -> T:
        """A reply as `parse` reads it. If that raises `web.Passing`, as for a gateway's error page, it is retried."""
        source = self.source

        def checked(body: bytes) -> T:
            if body.lstrip().startswith(b"<") and (excuse := self._excuse(body, url)):
                raise self.error(f"was refused: {excuse}")
            return parse(body)

        address = url + ("&" if "?" in url else "?") * bool(query) + urlencode(query, doseq=True, safe=":,()/")
        self._wait_turn(url)
        try:
            passing = {*web.PASSING, *source.busy_statuses} - {*source.no_survey_statuses}
            return web.download(address, checked, posted, passing)
        except web.Refused as refusal:
            error = self.error(f"{refusal}. {self._excuse(refusal.body, url)}".strip())
            raise NoSurvey(str(error)) if refusal.status in source.no_survey_statuses else error from None
        except web.WebError as fault:
            raise self.error(fault) from None

    def ask_json(self, url: str, query: Query, posted: object = None) -> Any:
        return self.ask(url, query, _parse_json, posted)

    def file(self, url: str) -> File:
        """A file on the web, of which parts are about to be read."""
        self._wait_turn(url)
        if url not in self._files:
            try:
                self._files[url] = File(url, stamp=web.version_of(url))
            except web.WebError as fault:
                raise self.error(f"has the file {File(url).name}, which {fault}") from None
        return self._files[url]

    def _wait_turn(self, url: str) -> None:
        host = urlsplit(url).hostname
        if host in _last_asked:
            sleep(max(_last_asked[host] + 1 / self.source.per_second - monotonic(), 0))
        _last_asked[host] = monotonic()

    def _excuse(self, body: bytes, url: str) -> str:
        """The words of an OGC exception report, without any key that it repeats from the request."""
        found = _OGC_EXCEPTION.search(body.decode(errors="replace"))
        words = " ".join(html.unescape(found[1]).replace("\0", "").removesuffix("]]>").split()) if found else ""
        parts = urlsplit(url)
        secrets = [parts.query, parts.password, *dict(parse_qsl(parts.query)).values(), *self.source.query.values()]
        for secret in filter(None, secrets):
            words = words.replace(secret, "…")
        return words[:_LONGEST_EXCUSE]


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        raise web.Passing("the server keeps sending something that is not JSON") from None
