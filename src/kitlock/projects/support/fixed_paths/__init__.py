"""Places where a project's own build starts a compiler or a Python that `kitlock run` cannot replace."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kitlock.model.diagnostic import Command, Diagnostic, SourceEdit
from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.projects.support.fixed_paths.cmake import find_in_cmake
from kitlock.projects.support.fixed_paths.programs import BuildFile, FixedPath
from kitlock.projects.support.fixed_paths.python import find_in_python
from kitlock.projects.support.fixed_paths.scripts import find_in_script
from kitlock.sources.lexer import read_source
from kitlock.sources.port.results import PortedFile
from kitlock.util.log import Logger

if TYPE_CHECKING:
    from kitlock.projects.op.tree import Tree

__all__ = ["FixedPath", "build_files_of", "describe", "edited_files", "find_fixed_paths", "fixed_path_diagnostics"]

log = Logger(__name__)

_MAKEFILE = re.compile(r"(gnu)?makefile([._-]\w+)?|.*\.mk", re.IGNORECASE)
_MENTIONS_COMPILER = re.compile(r"nvcc|gcc|[gc]\+\+|clang")
_OTHER_INTERPRETER = re.compile(r"#!(?!.*sh\b)")


def build_files_of(tree: Tree) -> list[Path]:
    """Return a project's scripts, Makefiles and CMake files, and the Python files that may start a compiler."""
    python = [path for path in tree.python if path.name == "setup.py" or _MENTIONS_COMPILER.search(_read(path))]
    return sorted([*tree.build_files, *tree.makefile_parts, *python])


def find_fixed_paths(files: Iterable[Path], plan: Plan) -> list[FixedPath]:
    """Return the fixed paths in these files, in order. A file that cannot be read has none."""
    by_path = {path: BuildFile(path, _read(path)) for path in files}
    # One assignment may serve many commands, and one file may be included by many.
    found: dict[tuple[Path, int], FixedPath] = {}
    for file in by_path.values():
        for fixed in _find_in(file, by_path, plan):
            found.setdefault((fixed.file, fixed.edit.start), fixed)
    return [found[place] for place in sorted(found)]


def edited_files(found: Sequence[FixedPath]) -> list[PortedFile]:
    """Return each file with its edits."""
    paths = dict.fromkeys(fixed.file for fixed in found)
    return [
        PortedFile(path, read_source(path), tuple(fixed.edit for fixed in found if fixed.file == path))
        for path in paths
    ]


def describe(found: FixedPath, root: Path) -> str:
    """Return a warning of one line."""
    return f"{_fact(found, root)}, so the chosen one is not used there; `kitlock port` shows the edit"


def fixed_path_diagnostics(found: Sequence[FixedPath], root: Path) -> list[Diagnostic]:
    """Return one diagnostic for all the fixed paths, or none if there are none."""
    if not found:
        return []
    programs = " and ".join(dict.fromkeys(fixed.program for fixed in found))
    edits = [SourceEdit(fixed.file, fixed.line, fixed.change) for fixed in found]
    diagnostic = Diagnostic(
        code="fixed-path",
        summary=f"the project's build names its own {programs}, which kitlock's choice cannot overrule",
        evidence="; ".join(_fact(fixed, root) for fixed in found),
        suggestions=(Command(("kitlock", "port", "--write", str(root)), "makes the edits below"), *edits),
    )
    return [diagnostic]


def _fact(found: FixedPath, root: Path) -> str:
    return f"{os.path.relpath(found.file, root)}:{found.line} fixes {found.program} to {found.text}"


def _find_in(file: BuildFile, files: Mapping[Path, BuildFile], plan: Plan) -> Iterator[FixedPath]:
    name = file.path.name.lower()
    if name.endswith(".py"):
        yield from find_in_python(file, plan)
    elif name == "cmakelists.txt" or name.endswith(".cmake"):
        yield from find_in_cmake(file, plan)
    elif _MAKEFILE.fullmatch(name):
        yield from find_in_script(file, files, plan, is_make=True)
    elif _is_shell_script(file):
        yield from find_in_script(file, files, plan, is_make=False)


def _is_shell_script(file: BuildFile) -> bool:
    is_bazels = file.path.name in ("BUILD", "BUILD.bazel")
    return not is_bazels and "\0" not in file.text and not _OTHER_INTERPRETER.match(file.text)


def _read(path: Path) -> str:
    with log.ignoring(OSError, InputError, doing=f"reading {path}"):
        if path.is_file():
            return read_source(path)
    return ""
