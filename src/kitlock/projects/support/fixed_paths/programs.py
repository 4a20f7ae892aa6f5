"""Which names and paths start a program other than the chosen one, and the record of such a place."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kitlock.model.plan import Plan
from kitlock.sources.port.results import Edit

#: The variables by which `kitlock run` names each program, the usual one first.
PROGRAM_VARIABLES = {
    "nvcc": ("NVCC", "CUDACXX"),
    "gcc": ("CC",), "cc": ("CC",),
    "g++": ("CXX", "CUDAHOSTCXX"), "c++": ("CXX", "CUDAHOSTCXX"),
    "python": ("PYTHON",), "python3": ("PYTHON",),
}  # fmt: skip
#: The variables by which it names the toolkit.
TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT")
RUN_VARIABLES = frozenset(TOOLKIT_VARIABLES).union(*PROGRAM_VARIABLES.values())
#: Shows that a Python takes part in a build. One that trains or lints is left alone: its script may need Python 2.
PYTHON_BUILDS = re.compile(r"(?:import|from) +tensorflow|sysconfig|setup\.py|\bpip3? +(?:install|wheel)\b")

_COMPILER = re.compile(r"(?P<name>nvcc|gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?P<version>(?:-mp)?-?[0-9][0-9.]*)?")
_PYTHON = re.compile(r"python(?P<version>[23](?:\.[0-9]+)?)?")
_ABSOLUTE = re.compile(r"/|~/|\$HOME/|\$[({]HOME[)}]/|\$ENV\{HOME\}/")
_FOR_CLANG = {"clang": "cc", "clang++": "c++"}


@dataclass(frozen=True)
class FixedPath:
    """A place where a build file names a compiler or a Python in a way that `kitlock run` cannot overrule."""

    file: Path
    line: int
    #: The path or the name as it is written. It is a folder where the file builds the program's path from it.
    text: str
    #: The name under which `kitlock run` has the chosen program on PATH, such as `nvcc` or `g++`.
    program: str
    edit: Edit
    #: The edit in words.
    change: str


class BuildFile(NamedTuple):
    """A file with its text, as `read_source` gives it."""

    path: Path
    text: str


class Word(NamedTuple):
    """A stretch of a file's text."""

    file: BuildFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]

    def fixed(self, program: str, replacement: str, instead_of: Word | None = None, change: str = "") -> FixedPath:
        """Record this word as a fixed path. The edit replaces the word itself, unless `instead_of` is given."""
        line = self.file.text.count("\n", 0, self.start) + 1
        old = instead_of or self
        edit = Edit(old.start, old.end, replacement, line, "fixed-path")
        change = change or f"write {replacement} instead of {old.text}"
        return FixedPath(self.file.path, line, self.text, program, edit, change)


def is_absolute(text: str) -> bool:
    """Whether a path starts at the root or at the home folder."""
    return _ABSOLUTE.match(text) is not None


def escaped_program(command: str, plan: Plan) -> str | None:
    """Return the name of kitlock's script that a command passes by, or None if it passes by none."""
    folder, slash, name = command.rpartition("/")
    if slash and not is_absolute(folder + slash):
        return None
    if compiler := _COMPILER.fullmatch(name):
        if not (slash or compiler["version"]):
            return None
        if compiler["name"] in _FOR_CLANG:
            # A file that asks for clang may pass options that gcc lacks.
            has_clang = "clang" in plan.selected or "xcode" in plan.selected
            return _FOR_CLANG[compiler["name"]] if has_clang else None
        return compiler["name"]
    if python := _PYTHON.fullmatch(name):
        chosen = plan.selected.get("python")
        release = chosen.version.truncate(2) if chosen and chosen.version else None
        covered = [None, str(release.major), str(release)] if release else [None, "3"]
        is_chosen = chosen is not None and command == str(chosen.path)
        if is_chosen or (not slash and python["version"] in covered):
            return None
        return "python3" if name.startswith("python3") and "3" in covered else "python"
    return None
