"""Progress bars and tables."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table

from hedgemap.inventory.totals import Totals
from hedgemap.options import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage, with the time it has left."""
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
        table.add_row(layer, name, f"{count:,}", number(area_m2 / 10_000), number(length_m / 1000))
    Console().print(table)
    say(f"Wrote {totals.path}")


def number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.2f}"


def say(text: str) -> None:
    """Print as it is: a file's name is never markup."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)
