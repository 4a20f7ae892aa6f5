"""What `explain` and `check` find."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One reason why a build failed, or why a binary will not work."""

    #: A stable id, such as `cxx-abi-mismatch`.
    cause: str
    summary: str
    #: What to do. It starts with a command where one helps.
    fix: str
    #: The log's own line, or the symbols and versions that show it.
    evidence: str = ""
    #: In a log, counted from 1.
    line: int | None = None
    source: str = ""
