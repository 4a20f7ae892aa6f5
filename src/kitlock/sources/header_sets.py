"""Gathering headers to be installed, each by the name under which it is included."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from kitlock.sources.conditions import Macros
from kitlock.sources.includes import IncludeGraph, SourceCache


def header_closure(names: Iterable[str], roots: Sequence[Path]) -> dict[str, Path]:
    """Return those of the named headers that exist under the roots, and all that they may include from there."""
    entries = [root / name for name in names for root in roots if (root / name).is_file()]
    innermost_first = sorted(roots, key=lambda root: len(root.parts), reverse=True)
    headers = {}
    for file in IncludeGraph(SourceCache(), Macros(), roots).reach(entries).files:
        if root := next((root for root in innermost_first if file.is_relative_to(root)), None):
            headers[file.relative_to(root).as_posix()] = file
    return headers


def files_under(top: Path, base: Path, left_out: Sequence[str] = ()) -> dict[str, Path]:
    """Return the files in and under `top`, by their paths from `base`. `left_out` has patterns for names to skip."""

    def kept(names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if not any(fnmatchcase(name, pattern) for pattern in left_out))

    def fail(error: OSError) -> None:
        raise error

    if top.is_file():
        return {top.relative_to(base).as_posix(): top}
    files = {}
    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        # A link to a folder above it would never end.
        real = Path(os.path.realpath(folder))
        subfolders[:] = [name for name in kept(subfolders) if not real.is_relative_to(os.path.realpath(real / name))]
        relative = os.path.relpath(folder, base)
        for name in kept(names):
            if os.path.isfile(path := os.path.join(folder, name)):
                files[os.path.normpath(f"{relative}/{name}")] = Path(path)
    return files
