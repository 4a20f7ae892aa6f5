"""Picking out of a build's output what its user should see: their own warnings, and every error."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping, Sequence

from kitlock.util.text import printable

_MAX_LINES = 120
_MAX_LINES_OF_ONE_ERROR = 14
_MAX_LINES_OF_WARNINGS = 20
_MAX_LINES_OF_FRAMES = 6
_MAX_WIDTH = 400
#: Some of the patterns would be slow on the whole of a very long line.
_MAX_MATCHED_WIDTH = 2000

#: gcc's and clang's `file:1:2: warning`, and nvcc's `file(1): warning #177-D`.
_DIAGNOSTIC = re.compile(
    r"(?P<file>\S.*?)(?::[0-9]+(?::[0-9]+)?|\([0-9]+\)): (?:fatal |catastrophic )?(?P<severity>error|warning|note)\b"
)
#: The lines before a diagnostic, which say how the compiler got there.
_CONTEXT = re.compile(
    r"In file included from |\s+(?:inlined )?from \S|In function "
    r"|.*?: (?:In |At global scope|  (?:required|recursively|in .constexpr))"
)
#: The errors of Bazel, CMake, Maven, the linker and the compilers' drivers.
_OTHER_ERROR = re.compile(
    r"ERROR: |FATAL: |\S+ ?(?:fatal)? *: (?:fatal )?error\b|nvcc fatal|\[ERROR\] "
    r"|CMake Error|\w+ \(ADVANCED\)$"
    r"|.{0,400}?: (?:undefined reference to|cannot find -l)"
)
_WARNING_KIND = re.compile(r"\[-W[\w=+-]+\]$|warning #[0-9]+")
_NINJA_FAILURE = re.compile(r"FAILED: (?!Build did NOT)")
_NOISE = re.compile(r"Remark: The warnings|ninja: (?:build stopped|Entering|no work)")


class OutputFilter:
    """Sorts output, line by line, into warnings and errors. Each keeps its context, its notes and its source excerpt.

    Warnings about files under `system_paths` are dropped. Each key of `real_names` is replaced by its value.
    """

    def __init__(self, system_paths: Sequence[str] = (), real_names: Mapping[str, str] | None = None) -> None:
        self._system_paths = tuple(system_paths)
        self._real_names = real_names or {}

        self._warnings: list[str] = []
        self._warnings_by_kind: dict[str, list[str]] = {}
        self._errors: list[str] = []
        #: The headline of each distinct compiler error, with its index in `_errors`.
        self._error_headlines: dict[str, int] = {}
        self._end_of_first_error: int | None = None
        self._last_lines: deque[str] = deque(maxlen=25)

        #: Lines that belong to a diagnostic which has yet to come.
        self._context: deque[str] = deque(maxlen=12)
        #: The list that the lines of the present diagnostic go to. None drops them.
        self._destination: list[str] | None = None
        #: The latest frames of the Python traceback that is being read.
        self._frames: deque[str] | None = None
        self._command_has_failed = False
        self._next_line_is_command = False

    def next_command(self) -> None:
        """Note that the lines which follow come from another command."""
        self._destination = None
        self._command_has_failed = False
        self._context.clear()

    def add(self, line: str) -> None:
        """Take the next line of output."""
        line = printable(line)
        for alias, real_name in self._real_names.items():
            line = line.replace(alias, real_name)

        if self._next_line_is_command:
            self._next_line_is_command = False
            self._command_has_failed = True
        elif _NINJA_FAILURE.match(line):
            # Ninja follows this line with the whole command, and then with its output.
            self._next_line_is_command = True
            self._command_has_failed = True
        elif line and not _NOISE.match(line):
            self._sort(line)

    def _sort(self, line: str) -> None:
        shown = _shorten(line)
        self._last_lines.append(shown)

        if self._frames is not None or line.startswith("Traceback "):
            self._add_to_traceback(line, shown)
            return
        diagnostic = _DIAGNOSTIC.match(line, 0, _MAX_MATCHED_WIDTH)
        if diagnostic:
            # A note goes wherever the diagnostic before it went.
            if diagnostic["severity"] == "error":
                self._start_error(shown)
            elif diagnostic["severity"] == "warning":
                self._start_warning(line, diagnostic["file"])
        elif _CONTEXT.match(line, 0, _MAX_MATCHED_WIDTH):
            self._context.append(shown)
            return
        elif not line[0].isspace():  # An indented line continues what came before it.
            is_error = self._command_has_failed or _OTHER_ERROR.match(line)
            self._destination = self._errors if is_error else None

        if self._destination is not None and len(self._destination) <= _MAX_LINES:
            self._destination.extend(self._context)
            self._destination.append(shown)
        self._context.clear()

    def _add_to_traceback(self, line: str, shown: str) -> None:
        """Keep a traceback's first line, its last frames and its exception. Most frames are those of setuptools."""
        if self._frames is None:
            self._frames = deque(maxlen=_MAX_LINES_OF_FRAMES)
            kept = [shown]
            if self._error_headlines and self._end_of_first_error is None:
                self._end_of_first_error = len(self._errors)
        elif line[0].isspace():
            self._frames.append(shown)
            return
        else:
            kept = [*self._frames, shown]
            self._frames = None
        self._destination = self._errors
        if len(self._errors) <= _MAX_LINES:
            self._errors += kept

    def _start_error(self, headline: str) -> None:
        self._destination = self._errors
        if self._error_headlines and self._end_of_first_error is None:
            self._end_of_first_error = len(self._errors)
        self._error_headlines.setdefault(headline, len(self._errors) + len(self._context))

    def _start_warning(self, line: str, file: str) -> None:
        if file.startswith(self._system_paths):
            self._destination = None
            return
        self._destination = self._warnings
        match = _WARNING_KIND.search(line)
        kind = match[0] if match else ""
        self._warnings_by_kind.setdefault(kind, []).append(_shorten(line))

    @property
    def warnings(self) -> str:
        """The warnings about the user's own files."""
        return _join_limited(self._warnings)

    @property
    def brief_warnings(self) -> str:
        """All the warnings if they are few, and otherwise the first of each kind."""
        if len(self._warnings) <= _MAX_LINES_OF_WARNINGS:
            return self.warnings

        groups = list(self._warnings_by_kind.values())
        lines = [group[0] for group in groups[:_MAX_LINES_OF_WARNINGS]]
        left_out = sum(len(set(group)) for group in groups) - len(lines)
        if left_out:
            lines.append(f"... and {left_out} more warnings, which the log has")
        return "\n".join(lines)

    @property
    def errors(self) -> str:
        """The errors, or the end of the output if none was recognised."""
        return _join_limited(self._errors or list(self._last_lines))

    @property
    def has_compiler_error(self) -> bool:
        return bool(self._error_headlines)

    @property
    def first_error(self) -> str:
        """The first error with its context, and how many others there are."""
        if not self._error_headlines:
            lines = self._errors or list(self._last_lines)
            return "\n".join(lines[: 2 * _MAX_LINES_OF_ONE_ERROR])

        start = min(self._error_headlines.values())
        context = self._errors[:start]
        if start > 4:
            # Of a long chain of includes or instantiations, the ends matter: they name the user's file and the header.
            context = self._errors[:2] + self._errors[start - 2 : start]
        error = self._errors[start : self._end_of_first_error]
        lines = (context + error)[:_MAX_LINES_OF_ONE_ERROR]

        left_out = len(self._error_headlines) - 1
        if left_out:
            noun = "error" if left_out == 1 else "errors"
            lines.append(f"... and {left_out} more {noun}, which the log has")
        return "\n".join(lines)


def _shorten(line: str) -> str:
    return line if len(line) <= _MAX_WIDTH else f"{line[:_MAX_WIDTH]}..."


def _join_limited(lines: list[str]) -> str:
    if len(lines) > _MAX_LINES:
        lines = [*lines[:_MAX_LINES], "... (the log has the rest)"]
    return "\n".join(lines)
