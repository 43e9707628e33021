"""Errors that a user can put right. Each message names the file, the cause and the remedy."""


class HedgemapError(Exception):
    """The root of every error that hedgemap raises on purpose."""


class InputError(HedgemapError):
    """An input file or option cannot be used."""


class OutputError(HedgemapError):
    """The result cannot be written where it was asked for."""


class UnreadableFile(InputError):
    """One file among the inputs is broken, and could be left out."""

    def __init__(self, name: str, cause: str, location: tuple[str, str]) -> None:
        super().__init__(name, cause, location)
        self.name, self.cause, self.location = name, cause, location

    def __str__(self) -> str:
        return f"{self.name} {self.cause}. Replace it, or leave it out of the map with --skip-unreadable."
