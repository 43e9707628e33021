"""`hedgemap fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import hedgemap
from hedgemap.cli import options as o
from hedgemap.errors import InputError

if TYPE_CHECKING:
    from hedgemap.providers.fetching import Fetched


def fetch(
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="The folder to write in.")] = None,
    aoi: Annotated[Path | None, Option(metavar="FILE", help="Fetch the land inside these polygons.")] = None,
    at: Annotated[str | None, Option(metavar="LAT,LON", help="Fetch the land around this point, in degrees.")] = None,
    radius: Annotated[float, Option(metavar="METRES", help="How far around --at.")] = 1000,
    no_imagery: Annotated[bool, Option("--no-imagery", help="Download the heights alone.")] = False,
    provider: Annotated[list[str] | None, Option(metavar="NAME", help="Ask only this provider. Repeats.")] = None,
    providers: Annotated[Path | None, Option(metavar="FILE.toml", help="Providers to mend or add.")] = None,
    most_km2: Annotated[float, Option(metavar="KM2", help="A larger area is refused.")] = 100,
    input_crs: o.InputCrs = None,
    dry_run: Annotated[bool, Option("--dry-run", help="State the size and licence, and stop.")] = False,
    check: Annotated[bool, Option("--check", help="Try each provider on a few metres of land, and stop.")] = False,
) -> None:
    """Download the open heights and imagery of a place.

    Give the folder to map with --survey.
    """
    from hedgemap.cli.display import number, progress_bars, say

    if check:
        checks = hedgemap.check_providers(provider or (), providers)
        for one in checks:
            say(f"{'ok' if one.works else 'FAILED':6} {one.provider} {one.role}: {one.found}")
        raise Exit(0 if all(one.works for one in checks) else 1)
    if not (output or dry_run):
        raise InputError("Name a folder with -o, or see what there is with --dry-run.")
    with progress_bars() as progress:
        fetched = hedgemap.fetch(
            None if dry_run else output,
            aoi=aoi,
            at=None if at is None else _point(at),
            radius=radius,
            imagery=not no_imagery,
            provider=provider or (),
            providers=providers,
            most_km2=most_km2,
            input_crs=input_crs,
            announce=_announce,
            progress=progress,
        )
    for name, hectares in fetched.unsurveyed_ha.items():
        if hectares and not (no_imagery and name == "imagery"):
            say(f"No {name} for {number(hectares)} ha of the {number(fetched.area_km2 * 100)} ha.")
    if fetched.unsurveyed_ha and all(fetched.unsurveyed_ha.values()):
        say("Land with neither will be outside the inventory's coverage, and in no total.")
    if fetched.survey:
        say(f"Wrote {output}")


def _point(text: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--at {text} is not a latitude and longitude. Write it as 52.19,-2.22.") from None
    return latitude, longitude


def _announce(found: Fetched) -> None:
    from hedgemap.cli.display import number, say

    megabytes = sum(offer.megabytes for offer in found.offers)
    say(f"{number(found.area_km2)} km² and a margin: about {megabytes:,.1f} MB before compression.")
    for offer in found.offers:
        flown = " to ".join(dict.fromkeys(offer.dates[:1] + offer.dates[-1:])) or "at no stated date"
        say(f"  {offer.provider} {offer.role}: {offer.pixel_m:g} m pixels, flown {flown}, {offer.megabytes:,.1f} MB")
    for credit in dict.fromkeys(credit for offer in found.offers for credit in offer.credits):
        say(f"Credit and licence: {credit}")
