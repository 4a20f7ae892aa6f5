"""Splitting shell text into commands, with the place of each word. Inference's interpreter keeps no places."""

from __future__ import annotations

import re

from kitlock.projects.support.fixed_paths.programs import Word

_SPACE = re.compile(r"(?:[ \t\r\ufeff]|\\\r?\n)*")
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*["'\\]?([A-Za-z_]\w*)["']?""")
_MAKE_REFERENCE = re.compile(r"\$\(\w+\)")
_MAX_DEPTH = 30


def split_commands(stretch: Word, *, in_make: bool = False) -> list[list[Word]]:
    """Return the words of each command, including the commands inside `$(...)` and backticks."""
    scanner = _Scanner(stretch, in_make)
    scanner.read_commands(closer="")
    return scanner.commands


class _Scanner:
    def __init__(self, stretch: Word, in_make: bool) -> None:
        self.commands: list[list[Word]] = []
        self._file = stretch.file
        self._text = stretch.file.text
        self._position = stretch.start
        self._end = stretch.end
        self._in_make = in_make
        self._depth = 0

    def read_commands(self, closer: str) -> None:
        """Read up to and including `closer`, or to the end."""
        self._depth += 1
        words: list[Word] = []
        here_document = ""
        while self._depth < _MAX_DEPTH and (character := self._next_character()):
            if character == closer:
                self._position += 1
                break
            if character == "#":
                self._skip_to("\n")
            elif character in "\n;&|()":
                self._position += 1
                self.commands += [words] if words else []
                words = []
                if character == "(":
                    self.read_commands(")")
                elif character == "\n" and here_document:
                    self._skip_here_document(here_document)
                    here_document = ""
            else:
                words.append(self._read_word(closer))
                if marker := _HERE_DOCUMENT.match(self._text, words[-1].start, self._end):
                    here_document = marker[1]
        self.commands += [words] if words else []
        self._depth -= 1

    def _next_character(self) -> str:
        if space := _SPACE.match(self._text, self._position, self._end):
            self._position = max(self._position, space.end())
        return self._text[self._position] if self._position < self._end else ""

    def _read_word(self, closer: str) -> Word:
        start = self._position
        is_quoted = False
        while self._position < self._end:
            character = self._text[self._position]
            previous = self._text[self._position - 1] if self._position > start else ""
            opens_array = character == "(" and previous == "="
            is_continuation = self._text.startswith(("\\\n", "\\\r\n"), self._position)
            ends_word = character in " \t\r\n;&|()" or character == closer or is_continuation
            if ends_word and not is_quoted and not opens_array:
                break
            self._position += 1
            if character == "\\":
                self._position += 1
            elif character == '"':
                is_quoted = not is_quoted
            elif character == "'" and not is_quoted:
                self._skip_to("'")
                self._position += 1
            elif character == "`":
                self.read_commands("`")
            elif character == "$":
                self._read_expansion()
            elif opens_array and not is_quoted:
                # An array's items are no command, though they may hold some.
                first_item = self._position
                self.read_commands(")")
                self.commands[-1:] = [words for words in self.commands[-1:] if words[0].start < first_item]
        self._position = min(self._position, self._end)
        return Word(self._file, start, self._position)

    def _read_expansion(self) -> None:
        reference = _MAKE_REFERENCE.match(self._text, self._position - 1, self._end)
        if self._in_make and reference:
            self._position = reference.end()
        elif self._text.startswith("(", self._position):
            self._position += 1
            self.read_commands(")")
        elif self._text.startswith("{", self._position):
            self._skip_to("}")

    def _skip_to(self, character: str) -> None:
        found = self._text.find(character, self._position, self._end)
        self._position = self._end if found < 0 else found

    def _skip_here_document(self, marker: str) -> None:
        last_line = re.compile(rf"(?m)^\t*{marker}\r?$").search(self._text, self._position, self._end)
        if last_line:
            self._position = last_line.end()
