"""Finds which of a source's tiles meet some land, and when they were flown."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import shapely
from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO
from shapely.geometry import shape

from hedgemap.grid import SQUARE_M, Bounds
from hedgemap.providers.entries import Index
from hedgemap.providers.pixels import file_footprint
from hedgemap.providers.place import reprojected
from hedgemap.providers.service import Service
from hedgemap.sources.crs import LONGITUDE_LATITUDE, transform_bounds

PAGE = 100
"""How many tiles are asked for at once."""


@dataclass(frozen=True)
class Tile:
    footprint: shapely.Geometry
    """In the source's CRS."""
    date: str = ""
    link: str = ""
    terms: str = ""
    """The licence of its own survey, where a source has several."""


def find_tiles(service: Service, index: Index, bounds: Bounds) -> list[Tile]:
    """The tiles that meet some bounds, newest first."""
    search = {"wfs": _wfs, "stac": _stac, "catalogue": _catalogue, "listing": _listing}[index.protocol]
    try:
        return sorted(search(service, index, bounds), key=lambda tile: (tile.date, tile.link), reverse=True)
    except (LookupError, TypeError, AttributeError, ValueError, shapely.errors.ShapelyError) as error:
        lack = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise service.error(f"has an index that is not of the form expected{lack}") from None


def _wfs(service: Service, index: Index, bounds: Bounds) -> Iterator[Tile]:
    """WFS 2.0, as GeoJSON. With the CRS in its short form, eastings come first."""
    crs = service.source.crs
    query = {"service": "WFS", "version": "2.0.0", "request": "GetFeature", "typeNames": index.name, "count": PAGE}
    query |= {"outputFormat": "application/json", "srsName": crs, "bbox": ",".join(map(str, (*bounds, crs)))}
    start, last = 0, None
    while True:
        page = service.ask_json(index.url, query | ({"startIndex": start} if start else {}))
        if page["features"] == last:
            raise service.error("has an index that gives the same page over and over")
        for feature in (last := page["features"]):
            facts = feature["properties"]
            link = facts[index.link] if index.link else ""
            if link or not index.link:
                footprint = shapely.make_valid(shape(feature["geometry"]))
                yield Tile(footprint, _date(facts.get(index.date), index), _address(link, index))
        start, total = start + len(last), page.get("numberMatched")
        if not last or (start >= total if isinstance(total, int) else len(last) < PAGE):
            return


def _stac(service: Service, index: Index, bounds: Bounds) -> Iterator[Tile]:
    class ThroughService(StacApiIO):
        def request(self, href: str, method: Any = None, headers: Any = None, parameters: Any = None) -> str:
            query, posted = ({}, parameters) if method == "POST" else (parameters or {}, None)
            return json.dumps(service.ask_json(href, query, posted))

    crs = service.source.crs
    box = transform_bounds(bounds, crs, LONGITUDE_LATITUDE)
    search = ItemSearch(index.url, method="GET", stac_io=ThroughService(), collections=index.name, bbox=box, limit=PAGE)
    for item in search.items_as_dicts():
        footprint = reprojected(shape(item["geometry"]), LONGITUDE_LATITUDE, crs)
        date = _date(item["properties"].get("datetime") or item["properties"].get("end_datetime"), index)
        for key, asset in item["assets"].items():
            if re.search(index.link, key):
                yield Tile(footprint, date, _address(asset["href"], index))


def _catalogue(service: Service, index: Index, bounds: Bounds) -> Iterator[Tile]:
    """JNCC's catalogue, which Scotland's portal runs. Each survey is a collection, with its own terms."""
    listed = service.ask_json(f"{index.url}/collection/{index.name.partition('/')[0]}/*", {})["result"]
    surveys = {
        one["name"]: one["metadata"]
        for one in listed
        if fnmatchcase(one["name"], index.name)
        and not (index.refuse and index.refuse.search(one["metadata"].get("useConstraints") or ""))
    }
    land = reprojected(shapely.box(*bounds), service.source.crs, LONGITUDE_LATITUDE).envelope
    search = {"collections": list(surveys), "footprint": land.wkt, "spatialop": "intersects", "limit": PAGE}
    for offset in count(0, PAGE) if surveys else ():
        products = service.ask_json(f"{index.url}/product", {}, search | {"offset": offset})["result"]
        for product in products:
            link = _address(product["data"]["product"]["http"]["url"], index)
            about = surveys[product["collectionName"]]
            date = _date(about.get("temporalExtent", {}).get("begin"), index)
            yield Tile(file_footprint(service, link), date, link, about.get("useConstraints") or "")
        if len(products) < PAGE:
            return


def _listing(service: Service, index: Index, bounds: Bounds) -> Iterator[Tile]:
    """Any text that names kilometre tiles by their south-west corners."""
    names = list(re.finditer(index.name, service.ask(index.url, {}, lambda body: body.decode(errors="replace"))))
    if not names:
        raise service.error("has an index that names no tiles")
    for name in names:
        west, south = int(name["east"]) * SQUARE_M, int(name["north"]) * SQUARE_M
        if bounds[0] - SQUARE_M < west < bounds[2] and bounds[1] - SQUARE_M < south < bounds[3]:
            footprint = shapely.box(west, south, west + SQUARE_M, south + SQUARE_M)
            yield Tile(footprint, _date(name.groupdict().get("date"), index))


def _address(link: str, index: Index) -> str:
    """Always on the web, and never a file of this machine's. Some indexes leave the scheme out."""
    return link if re.match("$|https?://", link) else f"{urlsplit(index.url).scheme}://{link}"


def _date(value: object, index: Index) -> str:
    """As 2024-06-30, or the start of that. One that cannot be read is left unstated."""
    try:
        text = datetime.strptime(str(value), index.date_format).isoformat() if index.date_format else str(value)
    except ValueError:
        return ""
    found = re.match(r"(19|20)\d\d(-\d\d){0,2}(?!\d)", text)
    return found[0] if found else ""
