"""The command line: parse, call one library function, print."""

import logging
import sys
from typing import Annotated

import typer

import hedgemap
from hedgemap.cli import demo, inspect, lidar, mapping, summarise

app = typer.Typer(
    help=hedgemap.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, inspect.inspect, mapping.map, mapping.vectorise, summarise.summarise, lidar.lidar):
    app.command(no_args_is_help=command is not demo.demo)(command)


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
    notices = logging.getLogger("hedgemap")
    notices.addHandler(logging.StreamHandler())
    try:
        app()
    except hedgemap.HedgemapError as error:
        sys.exit(f"Error: {error}")
