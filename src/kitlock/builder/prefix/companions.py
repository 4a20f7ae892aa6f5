"""The shared libraries that have to go along with one, because the loader finds them only through its run path."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kitlock.formats.elf import ELF_MAGIC, Elf, expand_origin

_64_BIT_LITTLE_ENDIAN = b"\2\1"


class Companions(NamedTuple):
    """A library and all that it loads from elsewhere than the system's folders."""

    #: Each file by its path from the library's folder, the library itself first.
    files: dict[str, Path]
    #: Those that the loader would not find in a copy, as behind an absolute run path. They stay where they are.
    outside: list[Path]


def read_library(path: Path) -> Elf | None:
    """Return the library, or None for one that kitlock cannot read, as after a cross-compilation for 32-bit ARM."""
    with path.open("rb") as file:
        start = file.read(6)
    if start.startswith(ELF_MAGIC) and start[4:] != _64_BIT_LITTLE_ENDIAN:
        return None
    return Elf(path.resolve())


def find_companions(library: Path) -> Companions:
    """Follow DT_NEEDED through the run paths. The library gets the name by which a program will ask for it."""
    elf = read_library(library)
    if elf is None:
        return Companions({library.name: library}, [])

    main_name = os.path.basename(elf.soname or library.name)
    found = Companions({main_name: library}, [])
    seen = {main_name}
    queue = [(main_name, elf)]
    for place, user in queue:  # The list grows as it is walked.
        for name in user.needed:
            entry = next((entry for entry in _run_path(user) if _path_through(entry, user, name).is_file()), None)
            if name in seen or entry is None or "/" in name:
                continue
            seen.add(name)
            file = _path_through(entry, user, name)
            folder = _folder_for_copy(user, posixpath.dirname(place), entry)
            if folder is None:
                found.outside.append(file)
            else:
                new_place = posixpath.normpath(posixpath.join(folder, name))
                found.files[new_place] = file
                queue.append((new_place, Elf(file.resolve())))
    return found


def _run_path(elf: Elf) -> Iterator[str]:
    entries = (elf.runpath or elf.rpath or "").replace("${ORIGIN}", "$ORIGIN").split(":")
    return (entry for entry in dict.fromkeys(entries) if entry.startswith(("/", "$ORIGIN")))


def _path_through(entry: str, user: Elf, name: str) -> Path:
    return Path(expand_origin(entry, user.path), name)


def _folder_for_copy(user: Elf, users_folder: str, entry: str) -> str | None:
    """Return a folder in which a copy of `user` would look, at most one level above the main library's."""
    if any(posixpath.normpath(other) == "$ORIGIN" for other in _run_path(user)):
        return users_folder
    if not entry.startswith("$ORIGIN/"):
        return None
    folder = posixpath.normpath(posixpath.join(users_folder, entry.removeprefix("$ORIGIN/").lstrip("/")))
    return None if f"{folder}/".startswith("../../") else folder
