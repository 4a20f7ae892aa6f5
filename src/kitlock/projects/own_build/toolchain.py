"""A plan's toolchain, as a folder's own build is given it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.jobs import job_count
from kitlock.knowledge.own_builds import Assignments, fill_assignments
from kitlock.model.plan import Plan
from kitlock.projects.own_build.companions import find_companions
from kitlock.projects.own_build.old_library_name import variables_for_old_library_name
from kitlock.projects.own_build.survey import Survey
from kitlock.projects.support.drivers.environment import ToolEnvironment, with_drivers
from kitlock.projects.support.drivers.folder import DriverFolder
from kitlock.sources.includes import SourceCache


class OwnToolchain:
    """The drivers and the variables for one folder and one plan."""

    def __init__(self, survey: Survey, plan: Plan, user_environ: Mapping[str, str]) -> None:
        self._survey = survey
        self._plan = plan
        self._user_environ = user_environ
        self.drivers = DriverFolder(plan, survey.directory, user_environ, ports=survey.settings.port)

    @cached_property
    def environment(self) -> ToolEnvironment:
        survey = self._survey
        environment = with_drivers(self._plan, self.drivers, self._user_environ, self._companions())
        variables = dict(environment.variables)
        if cmake := self._plan.selected.get("cmake"):
            variables |= survey.cmake.variables(cmake)
        variables |= variables_for_old_library_name(self.drivers, survey.tree.build_files, self._user_environ)
        if survey.known:
            # A value that an earlier `kitlock env` has set is not the user's.
            ours = f"{self.drivers.path.parent}{os.sep}"
            user_values = {name: value for name, value in self._user_environ.items() if not value.startswith(ours)}
            variables |= self.fill(survey.known.variables, user_values)
        return replace(environment, variables=variables)

    def notes(self) -> list[str]:
        notes = []
        if cmake := self._plan.selected.get("cmake"):
            notes += self._survey.cmake.notes(cmake)
        if known := self._survey.known:
            names = [name for row in known.variables for name in row.set]
            variables = self.environment.variables
            if assignments := [f"{name}={variables[name]}" for name in dict.fromkeys(names) if name in variables]:
                notes.append(f"for {known.name}: {' '.join(assignments)}")
        return notes

    def fill(self, rows: Iterable[Assignments], user_values: Mapping[str, str]) -> dict[str, str]:
        """Return the values that a known project's rows give with this plan."""
        plan = self._plan
        facts: dict[str, object] = {kind: install.path for kind, install in plan.selected.items()}
        facts["cuda_home"] = self.drivers.cuda_home
        facts["gpu_archs"] = ",".join(arch.number for arch in plan.gpu_archs)
        facts["jobs"] = job_count(plan.host)
        tags = [f"with-{kind}" for kind in plan.selected] + (["gpu"] if plan.uses_gpu else [])
        return fill_assignments(rows, facts, tags, user_values)

    def _companions(self) -> list[Path]:
        ops = self._survey.ops
        if ops is None:
            return find_companions(self._survey.tree, SourceCache())
        return find_companions(self._survey.tree, ops.cache, [library.sources for library in ops.libraries])
