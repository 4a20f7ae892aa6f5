"""A folder as `kitlock run` and `kitlock env` see it: whatever it holds, with an environment for commands."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from kitlock.config.settings import OwnSystem, Settings
from kitlock.knowledge.own_builds import known_build_in, known_build_named
from kitlock.model.errors import InputError
from kitlock.model.install import Kind
from kitlock.model.plan import Plan
from kitlock.model.request import BuildVariant
from kitlock.model.work import GeneratedFiles, Recipe
from kitlock.projects.base import BuildContext, PlanContext, Project
from kitlock.projects.op.project import OpProject
from kitlock.projects.own_build.diagnose import OwnBuildDiagnosis
from kitlock.projects.own_build.project import MAKEFILES, OwnBuildProject
from kitlock.projects.own_build.survey import Survey
from kitlock.projects.own_build.toolchain import OwnToolchain
from kitlock.projects.registry import recognise
from kitlock.projects.support import sanitizers
from kitlock.projects.support.drivers.environment import ToolEnvironment, without_drivers
from kitlock.projects.support.drivers.journal import Journal
from kitlock.util.cache import area_dir
from kitlock.util.fs import read_text
from kitlock.util.hashing import digest
from kitlock.util.log import Logger

log = Logger(__name__)

_KINDS_BY_PROGRAM: dict[str, Kind] = {"bazel": "bazel", "cmake": "cmake", "nvcc": "cuda"}
#: How far above a build folder its sources may be, as from `build/release`.
_MAX_LEVELS_UP = 2


def project_folder(directory: Path) -> Path:
    """Return the folder whose lock and settings apply. In a build folder of CMake's, that is the project's."""
    names = set(os.listdir(directory))
    is_build_folder = not names or ("CMakeCache.txt" in names and "CMakeLists.txt" not in names)
    if is_build_folder and "kitlock.lock" not in names:
        for parent in directory.parents[:_MAX_LEVELS_UP]:
            # A lock names programs to run, so another user's is not taken up unasked.
            if (parent / "CMakeLists.txt").is_file() and parent.stat().st_uid == directory.stat().st_uid:
                return parent
    return directory


@dataclass(frozen=True)
class CommandProject:
    """Any folder. `project` is what `kitlock build` would make of it, and decides the lock, so that both keep one."""

    survey: Survey
    project: Project | None
    #: The user's command and the folder that it runs in. For `env` there is none.
    argv: tuple[str, ...] | None = None
    cwd: Path = Path()
    trusts_lock: bool = False

    @classmethod
    def read(
        cls, directory: Path, settings: Settings, argv: Sequence[str] | None = None, cwd: Path = Path()
    ) -> CommandProject:
        project = None
        try:
            project = recognise(directory, settings)
        except InputError:
            # Settings that say what to build are meant to hold.
            if settings.build_system != "auto" or settings.libraries[0].sources:
                raise
            log.debug("%s holds no project that kitlock could build itself", directory)

        if isinstance(project, OwnBuildProject):
            survey = project.survey
        else:
            ops = project if isinstance(project, OpProject) else None
            survey = Survey(directory, settings, ops, known_build_in(directory) or known_build_named(argv or ()))
        return cls(survey, project, None if argv is None else tuple(argv), cwd)

    @property
    def kind(self) -> str:
        return self.project.kind if self.project else "op"

    @property
    def work_dir(self) -> Path:
        """It is in the cache, since the command may make, or remove, any folder of the project's."""
        return area_dir("runs") / digest(self.survey.directory)

    @property
    def _has_own_toolchain(self) -> bool:
        """Whether the project's adapter configures the compilers, as those of the Bazel projects do."""
        return self.project is not None and not isinstance(self.project, OpProject | OwnBuildProject)

    def variants(self, context: PlanContext) -> Sequence[BuildVariant]:
        if self.project and not isinstance(self.project, OpProject):
            return self.project.variants(context)
        program = os.path.basename(self.argv[0]) if self.argv else ""
        kind = _KINDS_BY_PROGRAM.get(program)
        return self.survey.variants(context, [kind] if kind and context.may_add(kind) else [])

    def recipe(self, plan: Plan, context: BuildContext) -> Recipe:
        """Return the environment. The recipe has no steps, since the command is the user's."""
        own = Recipe(variables={}, command="", steps=())
        if self.project and (self.argv is None or self._has_own_toolchain):
            own = self.project.recipe(plan, context)
        if self.argv is not None and not all(map(os.path.exists, own.layout.files)):
            own = replace(own, notes=(*own.notes, "`kitlock configure` writes the configuration that Bazel reads"))
        if context.is_for_another_machine:
            return own
        if plan.selected["tensorflow"].main_file is None:  # It is TensorFlow's own source.
            return _with_environment(own, without_drivers(plan, context.environ))

        toolchain = OwnToolchain(self.survey, plan, context.environ)
        recipe = _with_environment(own, toolchain.environment)
        if not recipe.command:
            recipe = replace(recipe, command=_export_command(toolchain.environment))
        recipe = self._with_sanitizers(recipe, plan, context)
        if self.argv is not None:
            recipe = replace(recipe, notes=(*recipe.notes, *_notes_on_what_only_build_does(plan, self.kind)))
            warnings = [*self.diagnosis(plan).warnings(), *self._stale_cmake_folders(toolchain)]
            recipe = replace(recipe, warnings=(*recipe.warnings, *warnings))
        return replace(recipe, notes=tuple(dict.fromkeys([*recipe.notes, *toolchain.notes()])))

    def _with_sanitizers(self, recipe: Recipe, plan: Plan, context: BuildContext) -> Recipe:
        """Add the variables with which a sanitized op loads. A command gets them unasked after such a build."""
        profile = context.profile
        notes = recipe.notes
        if not profile.sanitizers and self.argv is not None and isinstance(self.project, OpProject):
            profile = self.project.last_profile()
            if profile.sanitizers:
                notes += (
                    f"the last build had --sanitize {','.join(profile.sanitizers)}, so the command gets that too",
                )
        variables = sanitizers.loading_variables(plan, profile, context.environ)
        return replace(recipe, variables={**recipe.variables, **variables}, notes=notes)

    def diagnosis(self, plan: Plan) -> OwnBuildDiagnosis:
        return OwnBuildDiagnosis(self.survey, plan, self._started_files())

    def journal(self) -> Journal:
        """Return a new journal, which no other run in this folder shares."""
        return Journal(self.work_dir / f"journal-{os.urandom(6).hex()}")

    def _named_paths(self) -> list[Path]:
        """Return the paths that the command's words may name, also inside the text of `sh -c`."""
        words = [*(self.argv or ()), *re.findall(r"[^\s;&|()'\"]+", " ".join(self.argv or ()))]
        paths = (Path(os.path.normpath(self.cwd / re.sub(r"^-[CBSf]", "", word))) for word in words)
        return [path for path in dict.fromkeys(paths) if os.path.exists(path)]

    def _started_files(self) -> list[Path]:
        """Return the project's build files that the command is certain to read."""
        argv = self.argv or ()
        paths = [path for path in self._named_paths() if path.is_relative_to(self.survey.directory)]
        files = [path for path in paths if path.is_file()]
        folders = [path for path in paths if path.is_dir()] or [self.cwd]
        program = os.path.basename(argv[0]) if argv else ""
        names = {"make": MAKEFILES, "gmake": MAKEFILES, "cmake": ("CMakeLists.txt",)}.get(program, ())
        files += [folder / name for folder in folders for name in names]
        known = {*self.survey.tree.build_files, *self.survey.tree.python}
        return [file for file in dict.fromkeys(files) if file in known]

    def _stale_cmake_folders(self, toolchain: OwnToolchain) -> list[str]:
        """Warn of the build folders in which CMake has cached another compiler, and so will ignore the chosen one."""
        warnings = []
        for folder in dict.fromkeys([self.cwd, *self._named_paths()]):
            cache_file = folder / "CMakeCache.txt"
            text = read_text(cache_file) if os.path.isfile(cache_file) else ""
            match = re.search(r"(?m)^CMAKE_CXX_COMPILER:\w+=(.+)$", text)
            if match and toolchain.drivers.identity not in match[1]:
                warnings.append(f"{cache_file} keeps the compiler {match[1]}; delete it and run CMake again")
        return warnings


def _notes_on_what_only_build_does(plan: Plan, kind: str) -> list[str]:
    notes = []
    if plan.uses_gpu and plan.cuda_compiler == "clang":
        notes.append(
            "cuda-compiler is for `kitlock build`; a command gets nvcc, with clang as its host. "
            "If nvcc refuses this clang, --cuda-compiler nvcc chooses a pair that fits"
        )
    if plan.cpu_arch and kind in ("op", *get_args(OwnSystem)):  # Bazel reads it from the rc file.
        notes.append("cpu-arch is for `kitlock build`; a command's own flags decide for its processor")
    return notes


def _with_environment(recipe: Recipe, environment: ToolEnvironment) -> Recipe:
    return replace(
        recipe,
        variables={**recipe.variables, **environment.variables},
        unset=tuple(dict.fromkeys([*recipe.unset, *environment.unset])),
        cached=GeneratedFiles.joined([recipe.cached, environment.cached]),
    )


def _export_command(environment: ToolEnvironment) -> str:
    """Return the command for a folder with nothing to build, which can only set the environment."""
    assignments = [f"{name}={value}" for name, value in environment.variables.items()]
    return shlex.join(["export", *assignments])
