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
        subfolders[:] = [name for name in kept(subfolders) if not _leads_up(os.path.join(folder, name))]
        parent = Path(folder)
        relative = os.path.relpath(folder, base)
        for name in kept(names):
            if (path := parent / name).is_file():
                files[f"{relative}/{name}".removeprefix("./")] = path
    return files


def _leads_up(path: str) -> bool:
    """Whether this is a link to a folder above it, which a walk would never leave."""
    return os.path.islink(path) and Path(path).parent.resolve().is_relative_to(os.path.realpath(path))
