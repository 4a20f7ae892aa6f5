"""The size of kitlock's cache. Everything in it is made again when it is needed."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import filelock

from kitlock.files import cache_dir, file_errors, size_of
from kitlock.model.errors import InputError

#: The lock file of an entry that a process is working in.
IN_USE = "in-use"
_DEFAULT_LIMIT = "4G"
#: The limit applies to these. The others are links and small scripts, which a project's configuration names.
_LARGE = ("headers", "loads")
_SMALL = ("bin", "repositories", "trees")


@dataclass(frozen=True)
class CacheUsage:
    """Where the cache is, and the bytes in each of its parts."""

    directory: Path
    sizes: dict[str, int]
    limit: int


def limit() -> int:
    text = os.environ.get("KITLOCK_CACHE_LIMIT") or _DEFAULT_LIMIT
    match = re.fullmatch(r"(?i)\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([kmgt]?)(?:i?b)?\s*", text)
    if not match:
        raise InputError(f"KITLOCK_CACHE_LIMIT={text} is not a size", hint="write it like 500M or 4G")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " "))


def cache_usage() -> CacheUsage:
    """How much the cache holds."""
    return CacheUsage(cache_dir(), {part: sum(map(size_of, _entries([part]))) for part in (*_LARGE, *_SMALL)}, limit())


def clear_cache() -> int:
    """Remove all that is not in use, and return the bytes freed. Projects have to be configured again."""
    with file_errors():
        for file in cache_dir().glob("probes-*.json"):
            file.unlink(missing_ok=True)
    return sum(map(_remove, _entries((*_LARGE, *_SMALL))))


def prune() -> None:
    """Drop what has gone unused for longest, until the rest is within the limit."""
    with contextlib.suppress(OSError):  # Another process is at it too.
        sizes = {entry: size_of(entry) for entry in sorted(_entries(_LARGE), key=os.path.getmtime)}
        excess = sum(sizes.values()) - limit()
        for entry in sizes:
            if excess > 0:
                excess -= _remove(entry)


def _entries(parts: Iterable[str]) -> list[Path]:
    """Only what kitlock has named: KITLOCK_CACHE_DIR may be a folder with other things in it."""
    found = (entry for part in parts for entry in cache_dir().glob(f"{part}/*"))
    return [entry for entry in found if re.fullmatch(r"(.*-)?[0-9a-f]{12}", entry.name) and not entry.is_symlink()]


def _remove(entry: Path) -> int:
    try:
        with filelock.FileLock(entry / IN_USE).acquire(blocking=False):
            size = size_of(entry)
            shutil.rmtree(entry, ignore_errors=True)
            return size
    except OSError:  # filelock's Timeout is one.
        return 0
