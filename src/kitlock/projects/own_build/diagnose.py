"""Why a project's own build has failed, as far as its files and the drivers' journal show."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from kitlock.model.diagnostic import Command, Diagnostic
from kitlock.model.errors import BuildError
from kitlock.model.install import Cuda, components_named_in
from kitlock.model.plan import Plan
from kitlock.projects.op.tree import empty_submodules
from kitlock.projects.own_build.known_edits import edit_diagnostics
from kitlock.projects.own_build.survey import Survey
from kitlock.projects.support.blockers import blocker_diagnostics
from kitlock.projects.support.drivers.journal import Journal
from kitlock.projects.support.fixed_paths import (
    FixedPath,
    build_files_of,
    describe,
    find_fixed_paths,
    fixed_path_diagnostics,
)

#: The start of a log has the first errors, and a build's whole output can be very long.
_LOG_BYTES = 8 << 20
#: How the linker, CMake, gcc and clang name a library or a header that they do not find.
_NOT_FOUND = re.compile(r"cannot find -l\w+|CUDA_\w+_LIBRARY|CUDA::\w+|\w+\.h(?:: No such file|' file not found)")


class OwnBuildDiagnosis:
    """Finds the faults of one build. `started_files` are the build files that it is known to read.

    `system` is the build system that `kitlock build` drives, and is empty for the user's own command.
    """

    def __init__(self, survey: Survey, plan: Plan, started_files: Sequence[Path], system: str = "") -> None:
        self._system = system
        self._survey = survey
        self._plan = plan
        self._certain = find_fixed_paths(started_files, plan)

    def warnings(self) -> list[str]:
        return [describe(found, self._survey.directory) for found in self._certain]

    def causes(self, error: BuildError, journal: Journal) -> list[Diagnostic]:
        root = self._survey.directory
        output = _read_start(error.log)
        blockers = [blocker for blocker in journal.blockers() if blocker.file.name in error.details]
        return [
            *fixed_path_diagnostics(self._fixed_paths_in(output), root),
            *edit_diagnostics(root, self._plan, output),
            *self._missing_submodules(error.details),
            *self._missing_components(error.details),
            *blocker_diagnostics(blockers, self._plan, root),
        ]

    def _fixed_paths_in(self, output: str) -> list[FixedPath]:
        """Return the fixed paths that the build has met. Those in the files that it was started with come alone."""
        candidates = self._certain or find_fixed_paths(build_files_of(self._survey.tree), self._plan)
        return [found for found in candidates if found.text in output]

    def _missing_components(self, details: str) -> list[Diagnostic]:
        if not self._plan.uses_gpu:
            return []
        cuda = self._plan.require("cuda", Cuda)
        missing = sorted(components_named_in(" ".join(_NOT_FOUND.findall(details))) - cuda.components)
        if not missing:
            return []
        settings = f"libraries = {json.dumps([name.lower() for name in missing])}"
        if self._system:  # The key alone would ask for kitlock's own build.
            settings += f' and build-system = "{self._system}"'
        advice = f"Put {settings} in kitlock.toml. kitlock then chooses, or offers to install, a toolkit with that."
        return [Diagnostic.advising("cuda-component-missing", f"{cuda.label} lacks {', '.join(missing)}", "", advice)]

    def _missing_submodules(self, details: str) -> list[Diagnostic]:
        names = [os.path.relpath(folder, self._survey.directory) for folder in empty_submodules(self._survey.directory)]
        named = [name for name in names if name in details]
        if not named:
            return []
        command = Command(("git", "submodule", "update", "--init", "--recursive"))
        summary = "the build needs git submodules that are not checked out"
        return [Diagnostic("build-dependency-missing", summary, ", ".join(named), suggestions=(command,))]


def _read_start(log_file: Path | None) -> str:
    if log_file is None or not log_file.is_file():
        return ""
    with log_file.open("rb") as stream:
        return stream.read(_LOG_BYTES).decode(errors="replace")
