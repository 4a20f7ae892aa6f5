"""Which files make up an op library."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from kitlock.model.errors import InputError
from kitlock.settings import LibrarySettings

MAX_FOLDERS = 20_000
MAX_SOURCES = 5_000
_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu", ".c")
_GPU_SUFFIXES = (".cu", ".cu.cc", ".cu.cpp")
_OUTPUT_FOLDERS = ("build", "dist", "node_modules", "site-packages", "CMakeFiles")
_SIGNS_OF_OTHER_TREES = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt")


def is_gpu_source(path: Path) -> bool:
    return path.name.lower().endswith(_GPU_SUFFIXES)


def sources_of(directory: Path, library: LibrarySettings) -> tuple[Path, ...]:
    found = [path for pattern in library.sources for path in _named(directory, pattern)]
    if not library.sources:
        found = list(_walk(directory))
    kept = sorted({path for path in found if not _excluded(os.path.relpath(path, directory), library.exclude)})
    if not kept:
        raise InputError(
            f"no op sources in {directory}" + (" after 'exclude'" if found else ""),
            hint="name the folder that holds the .cc, .cu.cc or .cu files, as in `kitlock build DIR`",
        )
    if len(kept) > MAX_SOURCES:
        raise _too_large(directory, f"{MAX_SOURCES} sources")
    return tuple(kept)


def _excluded(relative: str, patterns: tuple[str, ...]) -> bool:
    spellings = (form for pattern in map(os.path.normpath, patterns) for form in (pattern, f"{pattern}/*"))
    return any(fnmatch.fnmatchcase(relative, form) or fnmatch.fnmatchcase(f"/{relative}", form) for form in spellings)


def _named(directory: Path, pattern: str) -> list[Path]:
    literal = Path(os.path.normpath(directory / pattern))
    if os.path.isfile(literal):
        if not literal.name.lower().endswith(_SUFFIXES):
            raise InputError(f"the source {pattern!r} is not C, C++ or CUDA", hint="headers need no listing")
        return [literal]
    if os.path.isdir(literal):
        found = list(_walk(literal))
    else:
        matches = (
            Path(os.path.normpath(directory / name)) for name in glob.glob(pattern, root_dir=directory, recursive=True)
        )
        found = [
            path
            for path in matches
            if path.name.lower().endswith(_SUFFIXES)
            and path.is_file()
            and not str(path).startswith(f"{directory}/build/kitlock")
        ]
    if not found:
        raise InputError(f"'sources' has {pattern!r}, which matches no source file in {directory}")
    return found


def _walk(top: Path) -> Iterator[Path]:
    """Sources below a folder, leaving out tests, hidden folders, environments and build output."""
    for count, (folder, children, files) in enumerate(os.walk(top)):
        if count >= MAX_FOLDERS:
            raise _too_large(top, f"{MAX_FOLDERS} folders")
        if folder != str(top) and any(sign in (*children, *files) for sign in _SIGNS_OF_OTHER_TREES):
            children.clear()
            continue
        children[:] = [name for name in children if not name.startswith(".") and name not in _OUTPUT_FOLDERS]
        for name in files:
            lower = name.lower()
            if (
                lower.endswith(_SUFFIXES)
                and not lower.startswith(".")
                and not lower.partition(".")[0].endswith("_test")
            ):
                yield Path(folder, name)


def _too_large(directory: Path, limit: str) -> InputError:
    return InputError(
        f"{directory} has more than {limit}, too many for an op project",
        hint="name the op's own folder, or list 'sources' in kitlock.toml",
    )
