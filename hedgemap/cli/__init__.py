"""The command line: parse, call one library function, print."""

import gc
import logging
import sys
from typing import Annotated

import typer

import hedgemap
from hedgemap.cli import (
    audit,
    change,
    demo,
    embeddings,
    export,
    farms,
    fetch,
    inspect,
    lidar,
    mapping,
    merge,
    qgis,
    summarise,
    training,
)
from hedgemap.cli.help import CommandsByJob, OptionsByTopic
from hedgemap.cli.options import spelling

app = typer.Typer(
    cls=CommandsByJob,
    help=hedgemap.__doc__,
    epilog="For a command's options, run: hedgemap COMMAND --help",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
for command in (
    *(fetch.fetch, inspect.inspect, mapping.map, mapping.vectorise, lidar.lidar, merge.merge),
    *(summarise.summarise, farms.schedule, farms.plan, summarise.report, export.export, change.change),
    *(training.learn, training.train, training.evaluate),
    *(embeddings.embed, embeddings.similar, embeddings.fingerprint),
):
    app.command(cls=OptionsByTopic, no_args_is_help=True)(command)
app.command()(qgis.qgis)
review = typer.Typer(
    help="Sample an inventory, estimate its errors, and apply a reviewer's edits.", no_args_is_help=True
)
for step in (audit.sample, audit.estimate, audit.apply):
    review.command(no_args_is_help=True)(step)
app.add_typer(review, name="audit")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(hedgemap.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Each full collection walks every module that has been imported.
    gc.set_threshold(100_000)
    notices = logging.getLogger("hedgemap")
    notices.addHandler(logging.StreamHandler())
    try:
        # Globs are expanded by the library, as on other systems.
        app(windows_expand_args=False)
    except hedgemap.HedgemapError as error:
        sys.exit(f"Error: {error.message.spelt(spelling)}")
    except MemoryError:
        sys.exit("Error: There is not enough memory. Close other programs, or take less land at a time.")
