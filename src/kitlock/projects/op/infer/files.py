"""Reading a project's build files and Python files, and resolving the paths that they name."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from kitlock.util.log import Logger

log = Logger(__name__)

#: Stands for text that only running the project's files would tell. No file's text contains it.
UNKNOWN = "\0"
#: A larger build file or Python file is generated data, and is not read.
_MAX_BYTES = 2 << 20


class Place(NamedTuple):
    """A line of a build file."""

    file: Path
    line: int


def read_project_file(path: Path) -> str:
    """Return a file's text with plain line ends. A file that cannot be read counts as empty, and stops no build."""
    with log.ignoring(OSError, doing=f"reading {path}"):
        if not path.is_file():
            return ""
        if path.stat().st_size > _MAX_BYTES:
            log.debug("%s is not read: it is larger than %d MiB", path, _MAX_BYTES >> 20)
            return ""
        return path.read_text(encoding="utf-8-sig", errors="replace").replace(UNKNOWN, "")
    return ""


def path_in(folder: Path, text: str) -> Path:
    """Return the path that `text` names when `folder` is the working folder. Links are not followed."""
    return Path(os.path.normpath(folder / text))
