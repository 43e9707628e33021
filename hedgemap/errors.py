"""Errors that a user can put right. Each message names the file, the cause and the remedy."""


class HedgemapError(Exception):
    """The root of every error that hedgemap raises on purpose."""


class InputError(HedgemapError):
    """An input file or option cannot be used."""


class OutputError(HedgemapError):
    """The result cannot be written where it was asked for."""
