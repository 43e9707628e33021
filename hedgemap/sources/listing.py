"""Finds the files behind what a user typed: a file, folder, glob, zip or URL, or a prefix in a store."""

import glob
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from hedgemap.buckets import ObjectPath, in_parallel
from hedgemap.errors import InputError, UnreadableFile, parameter
from hedgemap.paths import Paths, listed, located, stamp
from hedgemap.sources.files import NESTED, File

_DEEPEST_ZIP = 3


def find_files(paths: Paths, suffixes: Collection[str], given_as: str) -> list[File]:
    """Every file meant, once each, in an order that does not depend on how they were listed."""
    found: dict[str, File] = {}
    for path in listed(paths):
        each = in_parallel if isinstance(located(path), ObjectPath) else map
        unpacked = each(lambda outer: list(_unpack(outer, suffixes)), _expand(path, suffixes, given_as))
        files = list(chain.from_iterable(unpacked))
        if not files:
            shown = File(path).name if File(path).is_on_web else path
            raise InputError(
                f"{shown} holds no file that {parameter(given_as)} can read ({', '.join(suffixes)}). Check the path."
            )
        found |= {file.key: file for file in files}
    return sorted(found.values())


def _expand(text: str, suffixes: Collection[str], given_as: str) -> Iterator[File]:
    path = located(text)
    if File(text).is_on_web:
        yield _on_web(File(text))
    elif isinstance(path, ObjectPath):
        yield from _in_store(path, suffixes, given_as)
    elif path.is_file():
        yield File(str(path.absolute()), stamp=stamp(path))
    elif matches := [path] if path.is_dir() else sorted(map(Path, glob.glob(str(path), recursive=True))):  # noqa: PTH207
        for match in matches:
            for file in _walk(match) if match.is_dir() else [match]:
                if _is_wanted(file.name, suffixes):
                    yield File(str(file.absolute()), stamp=stamp(file), named=False)
    else:
        raise absent(text, given_as)


def absent(path: object, given_as: str) -> InputError:
    return InputError(f"{path} does not exist. Check the path given to {parameter(given_as)}.")


def _in_store(path: ObjectPath, suffixes: Collection[str], given_as: str) -> Iterator[File]:
    """One listing gives every file's stamp and sidecars, which would otherwise take dozens of requests for each."""
    is_named = path.is_file()
    fixed = next(one for one in _lineage(path) if is_named or not (one.name and glob.has_magic(str(one))))
    listing = path.namesakes() if is_named else fixed.files()
    chosen = [path] if is_named else listing if fixed == path else _globbed(path, listing)
    if not chosen:
        raise absent(path, given_as)
    namesakes = defaultdict(list)
    for one in sorted(listing):
        for stem in accumulate(one.name.split("."), "{}.{}".format):
            namesakes[one.parent, stem].append(one.name)
    for one in chosen:
        is_hidden = any(part.startswith(".") for part in one.key.relative_to(fixed.key).parts)
        if is_named or (_is_wanted(one.name, suffixes) and not is_hidden):
            beside = None if one.suffix.lower() == ".vrt" else tuple(namesakes[one.parent, one.stem])
            yield File(str(one), stamp=listing[one], named=is_named, sidecars=beside)


def _lineage(path: ObjectPath) -> Iterator[ObjectPath]:
    """It, and each folder above it, as far as its bucket."""
    yield path
    if path.name:
        yield from _lineage(path.parent)


def _globbed(pattern: ObjectPath, listing: Collection[ObjectPath]) -> list[ObjectPath]:
    """As on a disk, a pattern may match a folder."""
    from fsspec.utils import glob_translate  # slow to import

    matches = re.compile(glob_translate(str(pattern.key))).match
    return [one for one in listing if any(matches(str(above.key)) for above in _lineage(one))]


def _on_web(file: File) -> File:
    from hedgemap.sources import web  # slow to import

    try:
        return replace(file, stamp=web.version_of(file.location))
    except web.WebError as fault:
        # An absent file is passed on, to be reported like any other that cannot be read.
        if isinstance(error := file.web_error(fault), UnreadableFile):
            return file
        raise error from None


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}. Check its permissions.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        # Hidden folders include the work files of a run whose output lies among its inputs.
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names)


def _is_wanted(name: str, suffixes: Collection[str]) -> bool:
    return name.lower().endswith((*suffixes, ".zip")) and not PurePosixPath(name).name.startswith(".")


def _unpack(file: File, suffixes: Collection[str]) -> Iterator[File]:
    """A download's address need not say that it is a zip."""
    may_be_zip = file.suffix == ".zip" or (file.is_on_web and not file.member and file.suffix not in suffixes)
    names = _listing(file) if may_be_zip and file.member.count(NESTED) < _DEEPEST_ZIP else None
    if names is None:
        yield file
    for name in names or ():
        if _is_wanted(name, suffixes):
            member = f"{file.member}{NESTED}{name}" if file.member else name
            yield from _unpack(replace(file, member=member, named=False), suffixes)


def _listing(file: File) -> list[str] | None:
    """None for a broken zip, which is passed on to be reported like any other file that cannot be read."""
    try:
        with file.open() as stream, ZipFile(stream) as archive:
            return archive.namelist()
    except BadZipFile, OSError, EOFError, RuntimeError, zlib.error, UnreadableFile:
        return None
