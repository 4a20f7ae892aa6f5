"""The syntax of CMake's files: commands and their arguments, with nothing evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(r'#\[=*\[.*?(?:\]=*\]|\Z)|#[^\n]*|[()]|(?:"(?:\\.|[^"\\])*"|\\.|[^\s()#"\\])+', re.DOTALL)


class CMakeCommand(NamedTuple):
    """One call of a command."""

    #: In lower case.
    name: str
    #: The arguments as they are written, with their quotes.
    words: list[str]
    #: Where each word starts in the text.
    starts: list[int]
    #: The line of the opening bracket, counted from 1.
    line: int


def parse_commands(text: str) -> Iterator[CMakeCommand]:
    """Yield the commands of a file in order. One that is never closed is left out."""
    command = CMakeCommand("", [], [], 1)
    name = ""
    depth = 0
    counted_to = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        if depth == 0:
            if token == "(":
                depth = 1
                command = CMakeCommand(name, [], [], command.line + text.count("\n", counted_to, match.start()))
                counted_to = match.start()
            else:
                name = token.lower().removeprefix("\ufeff")
            continue
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if depth == 0:
            yield command
        else:
            command.words.append(token)
            command.starts.append(match.start())
