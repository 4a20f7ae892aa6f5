"""What each of a project's sources is: an op, a helper, or something that belongs in no op library."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.system_headers import provider_of
from kitlock.projects.op.tree import Tree
from kitlock.sources.conditions import Macros, is_compiled_at
from kitlock.sources.includes import IncludeGraph, SourceCache
from kitlock.sources.outline import Outline

_TEST_FOLDER = re.compile(r"(unit_?)?tests?|testing")
_TEST_NAME = re.compile(r"test(_.*)?|.*_(unit)?tests?")
_BENCHMARK_NAME = re.compile(r"(.*_)?bench(marks?)?(_.*)?")
VENDORED_FOLDER = re.compile(r"(third|3rd)[_-]?party|extern(als?)?|vendor|deps|dependencies|submodules")
_EXTENSION_ENTRY_POINT = re.compile(
    r"\b(PyMODINIT_FUNC|PyInit_\w+|Py_InitModule\d?|PYBIND11_(MODULE|PLUGIN)|BOOST_PYTHON_MODULE)\b"
)
#: A project's file that has the name of one of their headers is a stale copy, or something else altogether.
_NEVER_VENDORED_PROVIDERS = ("compiler", "tensorflow", "toolkit", "nvidia", "framework", "tests", "python")


class Exclusion(Enum):
    """Why a source is in no library. Each value completes "left out ..."."""

    PROGRAM = "programs with main()"
    TEST = "tests"
    BENCHMARK = "benchmarks"
    PYTHON = "CPython extensions"
    FRAMEWORK = "code for Torch or another framework"
    VENDORED = "unused vendored code"
    INCLUDED = "files that another source includes"
    UNUSED = "sources that no op uses"


class ProjectSources:
    """A project's sources, each read once. Includes are followed to the nearest file of their name."""

    def __init__(
        self, tree: Tree, paths: Sequence[Path], cache: SourceCache, macros: Macros, include_dirs: Sequence[Path]
    ) -> None:
        self.tree = tree
        self.paths = paths
        self.cache = cache
        self._macros = macros
        self._include_dirs = include_dirs
        self._outlines: dict[Path, Outline] = {}
        self.graph = self.graph_with([tree.root])

    def graph_with(self, include_dirs: Sequence[Path]) -> IncludeGraph:
        """Return an include graph that searches these folders after those of the settings."""
        return IncludeGraph(self.cache, self._macros, [*self._include_dirs, *include_dirs], self._find_folder)

    def _find_folder(self, name: str, includer: Path) -> Path | None:
        provider = provider_of(name)
        if provider in _NEVER_VENDORED_PROVIDERS:
            return None
        if provider == "system" and Path("/usr/include", name).is_file():
            return None
        return self.tree.folder_with(name, includer)

    def outline(self, path: Path) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = Outline(self.cache[path], self.graph.regions(path))
        return self._outlines[path]

    @cached_property
    def _files(self) -> list[Path]:
        """The sources, and the project's headers that they include."""
        return list(self.graph.reach(self.paths).files)

    @cached_property
    def included(self) -> set[Path]:
        """The sources that are compiled as part of another. A test or a demo that includes one does not count."""
        paths = set(self.paths)
        found = set()
        for file in self._files:
            for include in self.graph.includes(file):
                source = include.target
                if source is None or source not in paths or source == file:
                    continue
                if not include.is_certain and self.outline(source).registers:
                    continue
                if not self._has_main(file) and file not in self._users_of["tests"]:
                    found.add(source)
        return found

    @cached_property
    def registering(self) -> list[Path]:
        """The sources that register an op or a kernel: in their own text, in a header, or through a macro."""
        macros: set[str] = set()
        for file in self._files:
            macros |= self.outline(file).registering_macros
        direct = [file for file in self._files if self.outline(file).registers or self._uses_macro(file, macros)]
        indirect = [file for file in self.graph.includers(direct, self._files) if not self._has_main(file)]
        found = {*direct, *indirect}
        return [path for path in self.paths if path in found and path not in self.included]

    def _uses_macro(self, file: Path, macros: set[str]) -> bool:
        """Whether a file names one of these macros. In a header, the text of its own macros does not count."""
        if not any(name in self.cache[file].text for name in macros):
            return False
        outline = self.outline(file)
        ignored_text = ""
        if file not in self.paths:
            ignored_text = " ".join([*outline.macro_bodies, *outline.macro_bodies.values()])
        return any(outline.name_counts[name] > ignored_text.count(name) for name in macros)

    def registered_by(self, source: Path) -> tuple[set[str], set[str]]:
        """Return the ops that a source and its headers define, and the ops for which they have kernels."""
        ops: set[str] = set()
        kernels: set[str] = set()
        for file in self.graph.reach([source]).files:
            ops |= self.outline(file).ops
            kernels |= self.outline(file).kernels
        return ops, kernels

    def definitions(self, path: Path) -> set[str]:
        """Return the functions and ops of a source that no other source of the same library may define again."""
        outline = self.outline(path)
        return outline.symbols.signatures | {f"op {name}" for name in outline.ops}

    def have_duplicates(self, paths: Iterable[Path]) -> bool:
        """Whether two of these sources define the same op or function."""
        seen: set[str] = set()
        for path in paths:
            definitions = self.definitions(path)
            if not seen.isdisjoint(definitions):
                return True
            seen |= definitions
        return False

    @cached_property
    def _users_of(self) -> dict[str, set[Path]]:
        """The files that are certain to include the headers of another framework, of a test library or of Python."""
        direct: dict[str, set[Path]] = {"framework": set(), "tests": set(), "python": set()}
        for file in self._files:
            for include in self.graph.includes(file):
                provider = provider_of(include.name) if include.is_certain else None
                # Only a test library is still itself when the project carries a copy.
                if provider in direct and (include.target is None or provider == "tests"):
                    direct[provider].add(file)
        return {name: self.graph.includers(files, self._files, certain_only=True) for name, files in direct.items()}

    def why_unusable(self, path: Path) -> Exclusion | None:
        """Return why a source cannot be part of an op library even if a build file lists it, or None if it can."""
        if path in self._users_of["tests"]:
            return Exclusion.TEST
        if path in self.registering:
            return None
        if path in self._users_of["framework"]:
            return Exclusion.FRAMEWORK
        if path in self._users_of["python"] and _EXTENSION_ENTRY_POINT.search(self.cache[path].text):
            return Exclusion.PYTHON
        return None

    def why_not_ordinary(self, path: Path) -> Exclusion | None:
        """Return why a source is in a library only if something asks for it, or None for an ordinary source."""
        unusable = self.why_unusable(path)
        if unusable:
            return unusable
        folders = [part.lower() for part in path.relative_to(self.tree.root).parts[:-1]]
        # An op may well be named `test` or `bench`.
        stem = "" if path in self.registering else path.name.lower().partition(".")[0]
        if any(map(_TEST_FOLDER.fullmatch, folders)) or _TEST_NAME.fullmatch(stem):
            return Exclusion.TEST
        if any(map(_BENCHMARK_NAME.fullmatch, folders)) or _BENCHMARK_NAME.fullmatch(stem):
            return Exclusion.BENCHMARK
        if any(map(VENDORED_FOLDER.fullmatch, folders)):
            return Exclusion.VENDORED
        if path in self.included:
            return Exclusion.INCLUDED
        if self.is_program(path):
            return Exclusion.PROGRAM
        return None

    def is_ordinary(self, path: Path) -> bool:
        """Whether a source is neither a test, a benchmark, a program, vendored code nor part of another source."""
        return self.why_not_ordinary(path) is None

    def is_program(self, path: Path) -> bool:
        return self._has_main(path) and path not in self.registering

    def _has_main(self, path: Path) -> bool:
        return "main" in self.cache[path].text and self.outline(path).symbols.has_main

    def is_sure_to_compile(self, path: Path) -> bool:
        """Whether a source reaches no `#error`, and needs no header but the project's and the toolchain's."""
        regions = self.graph.regions(path)
        for directive in self.cache[path].directives:
            if directive.name == "error" and is_compiled_at(regions, directive.start):
                return False
        for include in self.graph.reach([path]).external:
            if include.is_certain and provider_of(include.name) not in ("compiler", "tensorflow", "toolkit"):
                return False
        return True
