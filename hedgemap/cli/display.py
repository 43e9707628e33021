"""Progress bars and tables."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pandas import DataFrame, Series
from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hedgemap.mapping.tally import Totals
from hedgemap.options import Progress

ZONES_SHOWN = 40
_HEADLINES = {
    "surveyed_ha": "Surveyed (ha)",
    "hedgerow_m": "Hedgerow (m)",
    "hedgerow_m_per_ha": "m/ha",
    "woodland_ha": "Woodland (ha)",
}
_UNITS = {"_m_per_ha": ("m/ha", 1), "_ha": ("ha", 1), "_m": ("km", 0.001), "": ("%", 100)}


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage, with the time it has left; or lines of JSON, for a program that runs this one."""
    if os.environ.get("HEDGEMAP_PROGRESS") == "json":
        yield lambda stage, done, total: say(json.dumps({"stage": stage, "done": done, "total": total}))
        return
    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        speed_estimate_period=600,
        refresh_per_second=4,
    )
    stages: dict[str, progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage)
        bars.update(stages[stage], completed=done, total=total)

    try:
        yield report
    finally:
        if stages:
            bars.stop()


def show_totals(totals: Totals) -> None:
    table = Table("Layer", "Class", box=box.SIMPLE_HEAD)
    for heading in ("Count", "Area (ha)", "Length (km)"):
        table.add_column(heading, justify="right")
    for layer, name, count, area_m2, length_m in totals.by_class.itertuples(index=False):
        # How many pieces the coverage is stored in means nothing.
        table.add_row(
            layer, name, "" if layer == "coverage" else f"{count:,}", number(area_m2 / 10_000), number(length_m / 1000)
        )
    Console().print(table)
    show_findings(totals.findings)
    say(f"Wrote {totals.path}")


def show_findings(lines: Iterable[str]) -> None:
    for line in lines:
        say(f"Warning: {line}")


def show_summary(summary: DataFrame) -> None:
    """The headline totals of the first zones, then every total of the whole."""
    console = Console()
    if len(summary) > 1:
        table = Table("Zone", box=box.SIMPLE_HEAD)
        for heading in _HEADLINES.values():
            table.add_column(heading, justify="right")
        for _, zone in summary[:-1].head(ZONES_SHOWN).iterrows():
            table.add_row(Text(zone.zone), *(number(zone[name]) for name in _HEADLINES))
        console.print(table)
        say_how_many_more(len(summary) - 1, ZONES_SHOWN, " Write them all with -o summary.csv.")
    table = Table("In all", Column("", justify="right"), "", box=box.SIMPLE_HEAD)
    for name, total in summary.iloc[-1].drop(["zone", "geometry", "findings"], errors="ignore").items():
        ending = next(ending for ending in _UNITS if str(name).endswith(ending))
        unit, scale = _UNITS[ending]
        if total > 0 or name == "hedgerow_m":
            label = str(name).removesuffix(ending).replace("_", " ") + " density" * (unit == "m/ha")
            table.add_row(label[0].upper() + label[1:], number(total * scale), unit)
    console.print(table)
    show_findings(summary.attrs["findings"])


def show_table(frame: DataFrame, headings: bool = True) -> None:
    """With its index as the first columns. `headings` says that the columns' names are field names to be tidied."""
    if frame.empty:
        return
    table, depth = Table(box=box.SIMPLE_HEAD), frame.index.nlevels
    for place, name in enumerate([*frame.index.names, *frame.columns]):
        heading = re.sub(r" (ha|km|m|deg2?)$", r" (\1)", str(name).replace("_", " ").capitalize())
        tidied = heading.replace("Iou", "IoU").replace(" m2", " (m²)") if headings or place < depth else str(name)
        table.add_column(Text(tidied), justify="left" if place < depth else "right", overflow="fold")
    for key, *values in frame.itertuples():
        cells = [*(key if depth > 1 else [key]), *values]
        table.add_row(*(Text(number(cell) if isinstance(cell, float) else str(cell)) for cell in cells))
    Console().print(table)


def say_how_many_more(count: int, shown: int, advice: str = "") -> None:
    """Beneath a table that may have been cut short."""
    if count > shown:
        say(f"  ... and {count - shown:,} more.{advice}")


def whole_metres(frame: DataFrame) -> DataFrame:
    """Columns of metres and square metres as text, with no decimals."""
    return frame.assign(
        **{name: frame[name].astype(float).map(lambda value: number(value, 0)) for name in frame.filter(regex="_m2?$")}
    )


def interval(value: float, margin: float) -> str:
    return "" if math.isnan(value) else f"{number(value)} ± {number(margin)}"


def spans(table: DataFrame, name: str) -> Series:
    """A column, each value with its `_low` and `_high`."""
    value, low, high = (table[name + part].map(number) for part in ("", "_low", "_high"))
    return (value + " (" + low + "–" + high + ")").where(table[name].notna(), "")


def number(value: float, decimals: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:,.{decimals}f}"


def say(text: str) -> None:
    """Print as it is: a file's name is never markup."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)
