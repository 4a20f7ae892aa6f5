"""Picking out of a build's output what its user should see: their own warnings, and every error."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping, Sequence

_MAX_LINES = 120
_MAX_WIDTH = 400
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
#: gcc's and clang's `file:1:2: warning`, and nvcc's `file(1): warning #177-D`.
_DIAGNOSTIC = re.compile(r"(\S.*?)(?::[0-9]+(?::[0-9]+)?|\([0-9]+\)): (?:fatal |catastrophic )?(error|warning|note)\b")
_LEAD_IN = re.compile(
    r"In file included from |\s+(?:inlined )?from \S|In function "
    r"|.*?: (?:In |At global scope|  (?:required|recursively|in .constexpr))"
)
_OTHER_ERROR = re.compile(
    r"ERROR: |FATAL: |\S+ ?(?:fatal)? *: (?:fatal )?error\b|nvcc fatal|\[ERROR\] |Traceback "
    r"|.{0,400}?: (?:undefined reference to|cannot find -l)"
)
_NINJA_FAILURE = re.compile(r"FAILED: (?!Build did NOT)")
_NOISE = re.compile(r"Remark: The warnings|ninja: (?:build stopped|Entering|no work)")


def printable(line: str) -> str:
    return _CONTROL.sub("", line.rstrip())


class Sieve:
    """Takes output line by line. A diagnostic keeps its lead-in, its notes and its source excerpt."""

    def __init__(self, foreign: Sequence[str] = (), real_names: Mapping[str, str] | None = None) -> None:
        self._foreign = tuple(foreign)
        self._real_names = real_names or {}
        self._warnings: list[str] = []
        self._errors: list[str] = []
        self._tail: deque[str] = deque(maxlen=25)
        self._lead_in: deque[str] = deque(maxlen=12)
        self._current: list[str] | None = None
        self._in_failure = False
        self._skip_command = False

    def next_command(self) -> None:
        self._current, self._in_failure = None, False
        self._lead_in.clear()

    def add(self, line: str) -> None:
        line = printable(line)
        for stand_in, real in self._real_names.items():
            line = line.replace(stand_in, real)
        if self._skip_command or _NINJA_FAILURE.match(line):
            # Ninja follows this line with the whole command.
            self._skip_command, self._in_failure = not self._skip_command, True
            return
        if not line or _NOISE.match(line):
            return
        shown = line if len(line) <= _MAX_WIDTH else f"{line[:_MAX_WIDTH]}..."
        self._tail.append(shown)
        if diagnostic := _DIAGNOSTIC.match(line[:2000]):
            if diagnostic[2] == "error":
                self._current = self._errors
            elif diagnostic[2] == "warning":
                self._current = None if diagnostic[1].startswith(self._foreign) else self._warnings
        elif _LEAD_IN.match(line[:2000]):
            self._lead_in.append(shown)
            return
        elif not line[0].isspace():
            self._current = self._errors if self._in_failure or _OTHER_ERROR.match(line) else None
        if self._current is not None and len(self._current) <= _MAX_LINES:
            self._current += [*self._lead_in, shown]
        self._lead_in.clear()

    @property
    def warnings(self) -> str:
        return _joined(self._warnings)

    @property
    def errors(self) -> str:
        """The errors, or the end of the output if none was recognised."""
        return _joined(self._errors or list(self._tail))


def _joined(lines: list[str]) -> str:
    return "\n".join([*lines[:_MAX_LINES], *(["... (the log has the rest)"] if lines[_MAX_LINES:] else [])])
