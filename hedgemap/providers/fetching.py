"""`fetch`: the open heights and imagery of a place, in a folder that `map` reads."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import geopandas
import shapely
from rasterio import features

from hedgemap.engine.workspace import workspace
from hedgemap.errors import InputError, OutputError, parameter
from hedgemap.options import Progress, Survey
from hedgemap.outputs import make_folder
from hedgemap.paths import PathLike, check_vector_path
from hedgemap.providers.entries import ROLES, Source, load_sources
from hedgemap.providers.pieces import STEP_M, Piece, plan_pieces, save, surveyed_in
from hedgemap.providers.pixels import get_pixels
from hedgemap.providers.place import Place, area_km2, reprojected
from hedgemap.providers.service import Service, ServiceError
from hedgemap.sources.areas import CONTEXT_M
from hedgemap.sources.crs import LONGITUDE_LATITUDE
from hedgemap.sources.fetched import AREA_NAME, MANIFEST_NAME, Manifest

_SHOWN_BY = {"heights": "dsm", "imagery": "imagery"}


@dataclass(frozen=True)
class Offer:
    """What one provider has of one kind. It is not asked for land that an earlier one turns out to cover."""

    provider: str
    role: str
    pixel_m: float
    dates: list[str]
    megabytes: float
    """Before compression."""
    credits: list[str]
    """Each with its licence."""


@dataclass(frozen=True)
class Fetched:
    area_km2: float
    offers: list[Offer]
    survey: Survey | None = None
    """To give to `map`. None until it has been fetched."""
    unsurveyed_ha: dict[str, float] = field(default_factory=dict)
    """How much of the area has no `heights`, and no `imagery`."""


def fetch(
    output: PathLike | None,
    *,
    aoi: PathLike | None = None,
    at: tuple[float, float] | None = None,
    radius: float = 1000,
    imagery: bool = True,
    provider: Sequence[str] = (),
    providers: PathLike | None = None,
    most_km2: float = 100,
    input_crs: str | None = None,
    announce: Callable[[Fetched], None] | None = None,
    progress: Progress | None = None,
) -> Fetched:
    """Download the best open heights and imagery of a place. The same call again carries on where one stopped.

    Args:
        output: The folder to write in. With None, nothing is downloaded, and the result says what would be.
        aoi: Polygons in any vector format and CRS.
        at: In place of `aoi`, a latitude and longitude.
        radius: How many metres around `at` are wanted.
        imagery: Whether imagery is wanted as well as heights.
        provider: The names of the providers to ask, in order. By default, all that reach the place.
        providers: A TOML file that mends or adds providers. By default, any that `HEDGEMAP_PROVIDERS` names.
        most_km2: A larger area is refused.
        input_crs: The CRS of an `aoi` that carries none.
        announce: Called with the sizes and licences, before any heights or imagery are downloaded.
        progress: Called with a stage's name, how many of its requests are done, and how many it has.

    Returns:
        What each provider offered, the survey to give to `map`, and how much land has none.

    Example:
        >>> map(fetch("survey", at=(52.19, -2.22), radius=1000).survey, "inventory.gpkg")
    """
    place = Place(aoi, at, radius, input_crs)
    degrees = place.land()
    if not (size_km2 := area_km2(degrees)) <= most_km2:
        raise InputError(
            f"The area is {size_km2:,.1f} km², over the limit of {most_km2:g} km². "
            f"Take a smaller one, or raise the limit with {parameter('most_km2')}."
        )
    known = load_sources(providers, provider)
    sources = [one for one in known if (imagery or not one.is_imagery) and _reach(one).intersects(degrees)]
    if not sources:
        raise InputError(
            f"No provider reaches latitude {degrees.centroid.y:.3f}, longitude {degrees.centroid.x:.3f}. Choose a "
            f"place in {', '.join(dict.fromkeys(one.provider for one in known))}, or add {parameter('providers')}."
        )
    folder = None if output is None else _checked_folder(Path(output).expanduser(), degrees)
    if not (plans := _plans(sources, place)):
        raise _no_survey(sources)
    found = Fetched(size_km2, [_offer(pieces) for pieces in plans])
    if announce:
        announce(found)
    if folder is None:
        return found
    make_folder(folder)
    with workspace(folder) as space:
        if not (folder / MANIFEST_NAME).exists():
            Manifest(_key(degrees)).write(folder)
        download = _Download(folder, space.local, plans[0][0].window.crs)
        download.run(plans, progress)
        manifest = download.describe(place.land(download.crs), _key(degrees))
    if manifest is None:
        raise _no_survey(sources)
    manifest.write(folder)
    return replace(found, survey=Survey(fetched=folder), unsurveyed_ha=manifest.unsurveyed_ha)


class _Download:
    """Takes pieces in order, and from each only the land that no earlier one covered."""

    def __init__(self, folder: Path, work: Path, crs: str) -> None:
        self.folder, self.work, self.crs = folder, work, crs
        self.kept: dict[str, list[tuple[Piece, shapely.Geometry]]] = {role: [] for role in ROLES}
        """With the land that each covers, in `crs`."""

    def run(self, plans: list[list[Piece]], progress: Progress | None) -> None:
        for pieces in plans:
            for done, piece in enumerate(pieces, start=1):
                try:
                    self._take(piece)
                except ServiceError as error:
                    raise ServiceError(f"{error} What has arrived is kept: run this again to carry on.") from None
                if progress:
                    progress(f"Fetching {piece.service.source.title}", done, len(pieces))

    def _take(self, piece: Piece) -> None:
        source, path = piece.service.source, self.folder / piece.path
        box = reprojected(piece.window.box, source.crs, self.crs)
        near = shapely.union_all([land for _, land in self.kept[source.role] if land.intersects(box)])
        covered = reprojected(near, self.crs, source.crs)
        # The work folder goes when a run ends, so a later run asks again for what was missing.
        known_empty = self.work / path.stem
        if known_empty.exists() or (piece.land - covered.buffer(STEP_M)).is_empty:
            return
        if not path.exists():
            pixels = get_pixels(piece.service, piece.window, piece.tile.link)
            # Else `map` could take one survey's surface with another's terrain.
            if pixels and not (inner := covered.buffer(-STEP_M)).is_empty:
                pixels.valid[~features.geometry_mask([inner], pixels.valid.shape, pixels.transform)] = False
            if not (pixels and pixels.valid.any()):
                known_empty.mkdir()
                return
            save(piece, pixels, path)
        self.kept[source.role].append((piece, reprojected(surveyed_in(path), source.crs, self.crs)))

    def describe(self, area: shapely.Geometry, key: str) -> Manifest | None:
        """Write the area beside the files. None if they cover none of it."""
        lacking = {
            name: area - shapely.union_all([land for _, land in self.kept[role]]) for name, role in _SHOWN_BY.items()
        }
        if all(land.equals(area) for land in lacking.values()):
            return None
        geopandas.GeoSeries([area], crs=self.crs).to_file(self.folder / AREA_NAME, layer="area", VERSION="1.3")
        pieces = {role: [piece for piece, _ in kept] for role, kept in self.kept.items()}
        return Manifest(
            key,
            {role: [piece.path for piece in pieces[role]] for role in ROLES},
            list(dict.fromkeys(piece.credit for role in ROLES for piece in pieces[role])),
            {name: round(land.area / 10_000, 2) for name, land in lacking.items()},
        )


def _plans(sources: list[Source], place: Place) -> list[list[Piece]]:
    """The pieces of each source that has any. What the area's edge cuts is classed whole, so they go beyond it."""
    try:
        plans = [plan_pieces(Service(one), place.land(one.crs).buffer(CONTEXT_M)) for one in sources]
    except ServiceError as error:
        raise ServiceError(f"{error} Try again later, or name another with {parameter('provider')}.") from None
    return [pieces for pieces in plans if pieces]


def _reach(source: Source) -> shapely.Geometry:
    return reprojected(shapely.box(*source.bounds), source.crs, LONGITUDE_LATITUDE)


def _offer(pieces: list[Piece]) -> Offer:
    source = pieces[0].service.source
    pixels = shapely.union_all([piece.window.box for piece in pieces]).area / source.pixel_m**2
    return Offer(
        source.provider,
        source.role,
        source.pixel_m,
        sorted({date for piece in pieces if (date := piece.tile.date or source.date)}),
        pixels * (3 if source.is_imagery else 4) / 1e6,
        list(dict.fromkeys(piece.credit for piece in pieces)),
    )


def _key(degrees: shapely.Geometry) -> str:
    return hashlib.sha256(shapely.to_wkt(degrees.normalize(), rounding_precision=6).encode()).hexdigest()[:16]


def _checked_folder(folder: Path, degrees: shapely.Geometry) -> Path:
    check_vector_path(folder / AREA_NAME)
    if (folder / MANIFEST_NAME).exists():
        if Manifest.read(folder).area != _key(degrees):
            raise OutputError(f"{folder} holds the survey of another area. Give {parameter('output')} a new folder.")
    elif folder.is_dir() and any(folder.iterdir()):
        raise OutputError(f"{folder} holds other files. Give {parameter('output')} a new or empty folder.")
    return folder


def _no_survey(sources: list[Source]) -> InputError:
    names = " or ".join(dict.fromkeys(source.provider for source in sources))
    return InputError(f"There is no survey of this place from {names}. Look for one on the publisher's own portal.")
