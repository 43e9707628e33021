"""The ways in which a caller can name files."""

import os
from collections.abc import Iterable
from pathlib import Path

from hedgemap.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | None


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def check_vector_path(path: Path) -> None:
    """pyogrio takes a POSIX path for a URI, and would open whichever other file lies at a part of it."""
    whole = path.absolute()
    if not whole.drive and (mark := "!" if "!" in str(whole) else ";" if ";" in whole.name else ""):
        raise InputError(f"{whole} has a {mark} in its path, which vector files cannot have. Rename it, or move it.")
