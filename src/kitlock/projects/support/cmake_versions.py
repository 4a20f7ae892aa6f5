"""Which CMakes can configure a project, and what a CMake that is too new for it needs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.knowledge.cmake import Removal, removals
from kitlock.model.install import Install, Level
from kitlock.model.rule import Rule
from kitlock.model.version import Version, VersionRange
from kitlock.projects.support.cmake_demands import SYSTEMS, Demand, read_demands


@dataclass(frozen=True)
class CMakeNeeds:
    """What a project's CMake files ask of CMake."""

    #: For `BuildVariant.rules`.
    rules: tuple[Rule, ...] = ()
    #: Each release that refuses the policy version of some file, with the first such file and line.
    refusals: tuple[tuple[Removal, str], ...] = ()

    def variables(self, cmake: Install) -> dict[str, str]:
        """Return the environment variables without which this CMake would refuse the project."""
        return {removal.variable: str(removal.oldest_policy_version) for removal, _ in self._refusals_of(cmake)}

    def notes(self, cmake: Install) -> list[str]:
        """Return a note for the variable that `variables` sets, if it sets one."""
        return [
            f"{removal.variable}={removal.oldest_policy_version} is set, because {place} asks for older policies than "
            f"{cmake.label} has"
            for removal, place in self._refusals_of(cmake)[-1:]
        ]

    def _refusals_of(self, cmake: Install) -> list[tuple[Removal, str]]:
        return [(removal, place) for removal, place in self.refusals if cmake.version in removal.releases]


def cmake_needs(files: Sequence[Path], root: Path) -> CMakeNeeds:
    """Read a project's `CMakeLists.txt` and `*.cmake` files. `root` is the folder of the top `CMakeLists.txt`."""
    demands = {system: read_demands(files, root, system) for system in SYSTEMS}
    rules = []
    for system, found in demands.items():
        rules += [replace(rule, os=system) for rule in (*_lower_limit(found, root), *_upper_limits(found, root))]

    # The variable does no harm, so it is set even for a file to which nothing is seen to lead.
    here = demands["macos" if sys.platform == "darwin" else "linux"]
    refusals = []
    for removal in removals():
        refused = [demand for demand in here if _is_too_old(demand, removal)]
        if refused:
            refusals.append((removal, _place(refused[0], root)))
    return CMakeNeeds(tuple(rules), tuple(refusals))


def _lower_limit(demands: Sequence[Demand], root: Path) -> Iterator[Rule]:
    limits: list[tuple[Version, Demand]] = [(demand.least, demand) for demand in demands if demand.least]
    certain = [limit for limit in limits if limit[1].reach == "certain"]
    in_top_file = [limit for limit in limits if limit[1].file == root / "CMakeLists.txt"]
    level: Level
    if certain:
        level = "hard"
        least, demand = max(certain, key=lambda limit: limit[0])
    elif in_top_file:
        # Which branch is taken is not known, so only the mildest counts, and it rules nothing out.
        level = "risk"
        least, demand = min(in_top_file, key=lambda limit: limit[0])
    else:
        return
    yield Rule(
        id="cmake-minimum",
        level=level,
        when={"cmake": VersionRange.parse(f"<{least}")},
        why=f"the project needs CMake {least} or newer",
        source=_place(demand, root),
    )


def _upper_limits(demands: Sequence[Demand], root: Path) -> Iterator[Rule]:
    reached = [demand for demand in demands if demand.reach != "unreached"]
    for removal in removals():
        old_policies = [demand for demand in reached if removal.removes(demand.old_policy)]
        if old_policies:
            demand = min(old_policies, key=lambda demand: demand.reach != "certain")
            yield Rule(
                id="cmake-removed-policy",
                level="hard" if demand.reach == "certain" else "risk",
                when={"cmake": removal.releases},
                why=f"the project sets {demand.old_policy} to OLD, which CMake {removal.release} removed",
                source=_place(demand, root),
            )
        if too_old := [demand for demand in reached if _is_too_old(demand, removal)]:
            yield Rule(
                id="cmake-policy-version",
                level="risk",
                when={"cmake": removal.releases},
                why=f"the project asks for the policies of CMake {too_old[0].policy_version}, "
                f"and gets those of {removal.oldest_policy_version}",
                source=_place(too_old[0], root),
            )


def _is_too_old(demand: Demand, removal: Removal) -> bool:
    return demand.policy_version is not None and demand.policy_version < removal.oldest_policy_version


def _place(demand: Demand, root: Path) -> str:
    return f"{os.path.relpath(demand.file, root)}:{demand.line}"
