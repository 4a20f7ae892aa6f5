"""Checking that files may be put into a prefix, before any work is spent on them."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from kitlock.builder.prefix.manifest import STATE_DIR, Manifest
from kitlock.model.errors import InputError
from kitlock.model.options import PathArgument

#: A run path has colons between its folders, `-Wl` has commas between its words, and a CMake list has semicolons.
_UNUSABLE_CHARACTER = re.compile(r'[:,;$"\\\x00-\x1f]')


def prefix_path(folder: PathArgument) -> Path:
    """Return the real path of a prefix that the user has named, and that need not exist. Raises InputError."""
    text = os.path.expanduser(folder)
    if not text:
        raise InputError("the prefix's name is empty")
    prefix = text if "\0" in text else os.path.realpath(text)
    if match := _UNUSABLE_CHARACTER.search(prefix):
        raise InputError(
            f"the prefix {prefix!r} has {match[0]!r} in its path, which linkers or CMake take for syntax",
            hint="choose another folder",
        )
    return Path(prefix)


def check_destination(prefix: Path, paths: Collection[str], manifest: Manifest) -> None:
    """Raise InputError unless each of these paths in the prefix is free, or holds kitlock's own file."""
    _check_folder(next(folder for folder in (prefix, *prefix.parents) if os.path.lexists(folder)))
    for name in parent_folders([*paths, f"{STATE_DIR}/."]):
        folder = prefix / name
        if not os.path.lexists(folder):
            continue
        # Such a link may lead into a Python environment. Nor would the prefix's relative paths hold behind it.
        if folder.is_symlink() and not Path(os.path.realpath(folder)).is_relative_to(prefix):
            raise InputError(f"{folder} is a link that leads out of the prefix", hint="choose another folder")
        _check_folder(folder)

    foreign = [path for path in paths if os.path.lexists(prefix / path) and not manifest.owns(prefix, path)]
    if foreign:
        first = foreign[0]
        fault = "has been changed since kitlock wrote it" if first in manifest.paths() else "was not made by kitlock"
        others = f", and {len(foreign) - 1:,} more of your files are in the way" if foreign[1:] else ""
        raise InputError(f"{prefix / first} {fault}{others}", hint="move it away, or choose another folder")


def parent_folders(paths: Iterable[str]) -> list[str]:
    """Return every folder that leads to one of these relative paths, each before those inside it."""
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)) and path not in folders:
            folders.add(path)
    return sorted(folders)


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{folder} cannot be written to", hint="choose another folder")
