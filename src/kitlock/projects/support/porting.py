"""Porting a project's sources to a plan's TensorFlow and CUDA."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from kitlock.model.plan import Plan
from kitlock.projects.support.macros import port_target
from kitlock.sources.conditions import Macros
from kitlock.sources.includes import IncludeGraph, Reach
from kitlock.sources.port.results import Porting
from kitlock.sources.port.target import PortTarget


@runtime_checkable
class Portable(Protocol):
    """A project whose own C++ is compiled against an installed TensorFlow."""

    def porting(self, plan: Plan) -> Porting:
        """Return the changes that the sources need for a plan's TensorFlow and CUDA."""


class PortInputs(NamedTuple):
    """The files that a build compiles, and the toolchain to port them to."""

    texts: Mapping[Path, str]
    #: Each file, with the project's files that it includes.
    includes: Mapping[Path, Sequence[Path]]
    #: The files that are certain to be compiled.
    certain_files: frozenset[Path]
    target: PortTarget

    def port(self) -> Porting:
        """Return the changes that the files need. A blocker is certain only if its file is."""
        from kitlock.sources.port.porter import port_sources

        porting = port_sources(self.includes, self.target, self.texts)
        blockers = []
        for blocker in porting.blockers:
            blockers.append(replace(blocker, is_certain=blocker.is_certain and blocker.file in self.certain_files))
        return replace(porting, blockers=tuple(blockers))


def port_inputs(reached: Iterable[tuple[IncludeGraph, Reach]], plan: Plan, macros: Macros) -> PortInputs:
    """Gather every file that a build compiles, to port them to a plan's toolchain."""
    return gather_inputs(reached, port_target(plan, macros))


def gather_inputs(reached: Iterable[tuple[IncludeGraph, Reach]], target: PortTarget) -> PortInputs:
    """Gather every file that a build compiles."""
    texts = {}
    includes: dict[Path, list[Path]] = {}
    certain_files = set()
    for graph, reach in reached:
        for file, is_certain in reach.files.items():
            if is_certain:
                certain_files.add(file)
            if graph.cache[file].text:
                texts[file] = graph.cache[file].text
                headers = [*includes.get(file, ()), *_project_headers(graph, file)]
                includes[file] = list(dict.fromkeys(headers))
    return PortInputs(texts, includes, frozenset(certain_files), target)


def port_compiled_files(reached: Iterable[tuple[IncludeGraph, Reach]], plan: Plan, macros: Macros) -> Porting:
    """Port every file that a build compiles."""
    return port_inputs(reached, plan, macros).port()


def _project_headers(graph: IncludeGraph, file: Path) -> list[Path]:
    """Return the project's files that a file includes, without the empty and the unreadable ones."""
    targets = [include.target for include in graph.includes(file) if include.target]
    return [target for target in targets if graph.cache[target].text]
