"""Reading a project's own files."""

from __future__ import annotations

from pathlib import Path

from kitlock.model.errors import InputError

MAX_BYTES = 16 << 20


def text_of(path: Path) -> str:
    """The file's text with plain line ends, or nothing if there is no such file."""
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
