"""Errors that a user can put right. Each message names the file, the cause and the remedy."""

import re
from collections.abc import Callable

Spelling = Callable[[str, str], str]
"""Words a parameter's name, and its value if that is not empty."""

# Neither a file's name nor a command line can hold a NUL, so users' own text is never taken for a parameter.
_MARKED = re.compile("\0([a-z0-9_]+)\0([^\0]*)\0")


def parameter(name: str, value: object = "") -> str:
    """A parameter, by its Python name, to be placed in a message. Each interface spells it in its own way."""
    return f"\0{name}\0{value}\0"


def _in_python(name: str, value: str) -> str:
    if not value:
        return f"`{name}`"
    return f"{name}={value}" if value.isdecimal() else f'{name}="{value}"'


class Message(str):
    """Text for a Python caller, which remembers where it names a `parameter`."""

    template: str

    def __new__(cls, template: str) -> Message:
        message = super().__new__(cls, _spelt(template, _in_python))
        message.template = template
        return message

    def spelt(self, spelling: Spelling) -> str:
        """The same text, with its parameters as another interface knows them."""
        return _spelt(self.template, spelling)


def _spelt(template: str, spelling: Spelling) -> str:
    return _MARKED.sub(lambda found: spelling(*found.groups()), template)


class HedgemapError(Exception):
    """The root of every error that hedgemap raises on purpose."""

    def __init__(self, template: str = "") -> None:
        self.message = Message(template)
        super().__init__(str(self.message))


class InputError(HedgemapError):
    """An input file or option cannot be used."""


class OutputError(HedgemapError):
    """The result cannot be written where it was asked for."""


class UnreadableFile(InputError):
    """One file among the inputs is broken, and could be left out."""

    def __init__(self, name: str, cause: str, key: str) -> None:
        super().__init__(f"{name} {cause}. Replace it, or leave it out of the map with {parameter('skip_unreadable')}.")
        self.name = name
        self.cause = cause
        self.key = key

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        """Lets the error travel back from a worker."""
        return type(self), (self.name, self.cause, self.key)


def check_metres(name: str, value: float, least: float, most: float) -> float:
    """The value of a parameter, if it is within its limits."""
    if not least <= value <= most:
        raise InputError(f"{parameter(name)} is {value:g}. Give {least:,.10g} to {most:,.10g} metres.")
    return value
