"""The adapter for a project whose own CMake, setup.py or Makefile does more than kitlock can infer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.config.settings import OwnSystem, Settings
from kitlock.knowledge.own_builds import known_build_in
from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.model.request import BuildVariant
from kitlock.model.work import Recipe
from kitlock.projects.base import BuildContext, PlanContext
from kitlock.projects.op.project import OpProject
from kitlock.projects.own_build.choice import choose_own_build, choose_without_inference, default_file
from kitlock.projects.own_build.survey import Survey
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.macros import plan_macros
from kitlock.projects.support.porting import port_compiled_files
from kitlock.sources.includes import IncludeGraph, SourceCache
from kitlock.sources.port.results import Porting
from kitlock.util.log import Logger

log = Logger(__name__)

#: In the order in which make looks for them.
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FILE_NAMES = {"cmake": "CMakeLists.txt", "setuptools": "setup.py", "make": "Makefile"}


@dataclass(frozen=True)
class OwnBuildProject:
    """A project that kitlock builds by running its own build, with the compiler drivers."""

    survey: Survey
    kind: OwnSystem
    #: The CMakeLists.txt, setup.py or Makefile.
    file: Path
    #: Completes "it is built with its own CMakeLists.txt, because ...".
    why: str
    trusts_lock: bool = False

    @classmethod
    def stated(cls, directory: Path, settings: Settings) -> OwnBuildProject | None:
        """Return the project if the settings, or kitlock's table, say which of its builds to drive."""
        known = known_build_in(directory)
        if settings.build_system != "auto" and settings.build_system != "kitlock":
            survey = Survey(directory, settings, _inferred_ops(directory, settings), known)
            system = settings.build_system
            return cls(survey, system, _find_file(survey, system), "`build-system` in the settings says so")
        if known and known.system:
            survey = Survey(directory, settings, None, known)
            return cls(survey, known.system, _find_file(survey, known.system), f"that is how {known.name} is built")
        return None

    @classmethod
    def chosen(cls, directory: Path, settings: Settings, ops: OpProject | None) -> OwnBuildProject | None:
        """Return the project if its files show that inference is not enough. `ops` is None where that has failed."""
        own = choose_own_build(ops) if ops else choose_without_inference(directory)
        if own is None:
            return None
        return cls(Survey(directory, settings, ops, known_build_in(directory)), own.system, own.file, own.why)

    @property
    def work_dir(self) -> Path:
        """It is not under `build`, which the project's own scripts may remove or pack."""
        return self.survey.directory / WORK_DIR

    def variants(self, context: PlanContext) -> Sequence[BuildVariant]:
        variants = self.survey.variants(context, ["cmake"] if self.kind == "cmake" else [])
        # Inference has seen only a part of this build, whose other parts may use the system's libraries.
        variants = [replace(variant, prefers_system_compiler=True, cuda_compiler="nvcc") for variant in variants]
        if self.kind == "setuptools":  # It ends in a wheel, which is for other machines too.
            return [replace(variant, prefers_one_arch=False) for variant in variants]
        return variants

    def porting(self, plan: Plan) -> Porting:
        if self.survey.ops:
            return self.survey.ops.porting(plan)
        tree = self.survey.tree
        macros = plan_macros(plan)
        graph = IncludeGraph(SourceCache(), macros, [], tree.folder_with)
        return port_compiled_files([(graph, graph.reach(tree.sources))], plan, macros)

    def recipe(self, plan: Plan, context: BuildContext) -> Recipe:
        from kitlock.projects.own_build.recipe import DrivenBuild

        return DrivenBuild(self.survey, self.kind, self.file, plan, context).recipe(self.why)


def _inferred_ops(directory: Path, settings: Settings) -> OpProject | None:
    with log.ignoring(InputError, doing="inferring the libraries, which only helps to choose the toolchain"):
        return OpProject.read(directory, settings)
    return None


def _find_file(survey: Survey, system: OwnSystem) -> Path:
    if system == "make":
        names = [survey.directory / name for name in MAKEFILES]
        file = next(filter(Path.is_file, names), None)
    else:
        file = default_file(survey.tree, system)
    if file is None:
        raise InputError(
            f"{survey.directory} is to be built with {system}, but has no {_FILE_NAMES[system]}",
            hint="correct 'build-system' in the settings, or name the folder that has that file",
        )
    return file
