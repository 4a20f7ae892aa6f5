"""Following a command's first word through the variables of a script, a Makefile or a CMake file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kitlock.model.plan import Plan
from kitlock.projects.support.fixed_paths.programs import RUN_VARIABLES, Word, escaped_program, is_absolute

_REFERENCE = re.compile(
    r"\$(?:(?P<plain>\w+)|\((?P<make>\w+)\)|\{(?P<braced>\w+)(?:\[[@*]\]|:?[-=](?P<default>[^{}]*))?\})"
)
#: The path at the start of a value, which may be quoted and may go on with options.
_HEAD = re.compile(r"""[("' \t]*(?:s?ccache +)?((?:\$\(\w+\)|\$(?:ENV)?\{[^{}]*\}|"(?=/)|[^\s"'();`#\\])+)""")
_LOOKS_ON_PATH = re.compile(r"\b(?:which|command -v|type -[pP]) ")
_NVCC_IN_TOOLKIT = re.compile(r"/*bin/+nvcc")


class Assignment(NamedTuple):
    """A value that a file gives to a variable."""

    name: str
    value: Word
    #: Make's `=` or `:=`, or the whole of CMake's `set`.
    operator: Word | None = None


class Escape(NamedTuple):
    """A word that has to change, so that the chosen program is started."""

    word: Word
    program: str
    #: The assignment whose value starts with the word.
    assignment: Assignment | None = None
    #: True where the word is the toolkit's folder, and not the program.
    is_toolkit: bool = False


@dataclass
class Variables:
    """Every assignment of some files. Their order is ignored, as any branch may be taken."""

    assignments: dict[str, list[Assignment]] = field(default_factory=dict)
    #: The variables whose fixed values serve only where the environment or a search gives none.
    fallbacks: set[str] = field(default_factory=set)

    def add(self, assignment: Assignment) -> None:
        self.assignments.setdefault(assignment.name, []).append(assignment)

    def unassigned(self, names: Iterable[str]) -> str | None:
        """Return the first of these variables that keeps the environment's value."""
        return next((name for name in names if name not in self.assignments), None)

    def escapes(self, command: Word, plan: Plan, assignment: Assignment | None = None) -> Iterator[Escape]:
        """Yield what makes a word, which stands for a program, start another than the chosen one."""
        for word, origin in self._values(command, assignment, set()):
            reference = _REFERENCE.match(word.text)
            if reference is None or is_absolute(word.text):
                if program := escaped_program(word.text.replace('"', ""), plan):
                    yield Escape(word, program, origin)
                continue
            folder = word._replace(end=word.start + reference.end())
            rest = word.text[reference.end() :].replace('"', "")
            if _NVCC_IN_TOOLKIT.fullmatch(rest):
                yield from self.toolkits(folder)
            elif any(self.toolkits(folder)) and (program := escaped_program(f"/{rest}", plan)):
                # No variable names this folder, so the whole path has to go.
                yield Escape(word, program, origin)

    def toolkits(self, folder: Word, assignment: Assignment | None = None) -> Iterator[Escape]:
        """Yield the absolute paths that a word, which stands for a toolkit's folder, may have."""
        for word, origin in self._values(folder, assignment, set()):
            if is_absolute(word.text):
                yield Escape(word, "nvcc", origin, is_toolkit=True)

    def fixed_assignments(self, name: str) -> list[Assignment]:
        """Return a variable's assignments, or none if the chosen program can still get into it."""
        assignments = self.assignments.get(name, [])
        if name in self.fallbacks or any(self._asks_environment(assignment) for assignment in assignments):
            return []
        return assignments

    def _asks_environment(self, assignment: Assignment) -> bool:
        text = assignment.value.text
        if _LOOKS_ON_PATH.search(text) or not RUN_VARIABLES.isdisjoint(re.findall(r"\$ENV\{(\w+)", text)):
            return True
        first = re.match(r"""["']?\$[({]?(\w+)""", text)
        return first is not None and first[1] in RUN_VARIABLES and first[1] not in self.assignments

    def _values(
        self, value: Word, assignment: Assignment | None, seen: set[str]
    ) -> Iterator[tuple[Word, Assignment | None]]:
        """Yield the path at the start of a value. For one that is only a reference, yield the variable's instead."""
        head = _HEAD.match(value.file.text, value.start, value.end)
        if head is None:
            return
        word = Word(value.file, *head.span(1))
        reference = _REFERENCE.fullmatch(word.text)
        if reference is None:
            yield word, assignment
            return
        name = reference["plain"] or reference["make"] or reference["braced"]
        if reference["default"] and name not in RUN_VARIABLES:
            start, end = reference.span("default")
            yield from self._values(Word(word.file, word.start + start, word.start + end), None, seen)
        if name not in seen:
            seen.add(name)
            for other in self.fixed_assignments(name):
                yield from self._values(other.value, other, seen)
