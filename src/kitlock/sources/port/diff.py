"""Edits as a patch for `git apply`."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kitlock.sources.lexer import encode_source
from kitlock.sources.port.results import PortedFile

_UNUSUAL_BYTE = re.compile(rb'["\\]|[^ -~]')


def unified_diff(files: Iterable[PortedFile], base: Path) -> bytes:
    """Return one patch for all the files, with their names relative to `base`. It creates those that are missing."""
    lines = []
    for file in sorted(files, key=lambda file: file.path):
        name = os.fsencode(Path(os.path.relpath(file.path, base)).as_posix())
        old = _split_lines(file.original)
        new = _split_lines(file.ported)
        old_name = _quote(b"a/" + name) if file.original or file.path.exists() else b"/dev/null"
        # Without a `diff --git` line, git reads the names from the current folder, not from the repository's top.
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, old_name, _quote(b"b/" + name)):
            lines.append(line)
            if not line.endswith(b"\n"):
                lines.append(b"\n\\ No newline at end of file\n")
    return b"".join(lines)


def _split_lines(text: str) -> list[bytes]:
    """Split a text into lines as git does: only a line feed ends one."""
    return io.BytesIO(encode_source(text)).readlines()


def _quote(name: bytes) -> bytes:
    """Return a file name as git writes it in a patch."""
    escaped = _UNUSUAL_BYTE.sub(lambda match: b"\\%03o" % match[0][0], name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" if b" " in name else name
