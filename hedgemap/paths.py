"""The ways in which a caller can name files."""

import os
from collections.abc import Iterable

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | None


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]
