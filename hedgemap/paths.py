"""The ways in which a caller can name files."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePath, PurePosixPath

from hedgemap.buckets import SCHEMES, ObjectPath, Stamp, downloaded, in_parallel
from hedgemap.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | None
Location = Path | ObjectPath
# `Path` makes one slash of two.
_OBJECT = re.compile(rf"({'|'.join(SCHEMES)})://?([^/].*)", re.DOTALL)
_SECRET = re.compile(r"^[^/]*:.*@|\?.*=")


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def located(path: PathLike) -> Location:
    """A place on disk, or in object storage."""
    found = _OBJECT.fullmatch(path.as_posix() if isinstance(path, PurePath) else os.fspath(path))
    if not found:
        return Path(path).expanduser()
    if _SECRET.search(found[2]):
        raise InputError(
            f"An address that begins {found[1]}:// has a password or a query, which would reach messages and files. "
            "Give credentials in the environment."
        )
    return ObjectPath(found[1], PurePosixPath(found[2]))


def stamp(path: Location) -> Stamp:
    if isinstance(path, ObjectPath):
        return path.stamp()
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else ()


def on_disk(path: Location) -> Path:
    """A file itself, or a copy of an object that lasts until several more have been fetched."""
    return path if isinstance(path, Path) else downloaded(path.parent, {path: path.stamp()}).folder / path.name


def names_within(folder: Location) -> list[str]:
    """The path of every file beneath a folder, from there."""
    if isinstance(folder, ObjectPath):
        return sorted(one.key.relative_to(folder.key).as_posix() for one in folder.files())
    return sorted(one.relative_to(folder).as_posix() for one in folder.rglob("*") if not one.is_dir())


def write_file(path: Location, data: bytes) -> None:
    """With any folders that it needs."""
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def copy_files(source: Location, target: Location, names: Iterable[str]) -> None:
    """Some paths within one folder to the same within another."""
    in_parallel(lambda name: _copy_file(source / name, target / name), names)


def _copy_file(source: Location, target: Location) -> None:
    if isinstance(target, ObjectPath):
        target.copy_from(source)
    elif isinstance(source, ObjectPath):
        source.download(target)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def check_vector_path(path: Location) -> None:
    """pyogrio takes a POSIX path for a URI, and would open whichever other file lies at a part of it."""
    # An object is read and written under its own name, in a temporary folder.
    whole = path.absolute() if isinstance(path, Path) else PurePath(path.name)
    if not whole.drive and (mark := "!" if "!" in str(whole) else ";" if ";" in whole.name else ""):
        raise InputError(f"{whole} has a {mark} in its path, which vector files cannot have. Rename it, or move it.")
