"""The commands that `explain` offers: installed alternatives that the solver accepts, or else what to install."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kitlock.config.lockfile import Entry, read_lock
from kitlock.config.rules import rules_in_force
from kitlock.config.settings import Settings, read_settings
from kitlock.config.user_config import merge_sources
from kitlock.knowledge.conda import Packages, find_packages, installable_kinds
from kitlock.knowledge.releases import known_releases
from kitlock.model.cause import Cause
from kitlock.model.command_line import kitlock_argv
from kitlock.model.diagnostic import Advice, Command, Diagnostic, Suggestion, to_cause
from kitlock.model.errors import ConflictError, InputError, KitlockError
from kitlock.model.install import GPU_KINDS, PINNABLE, Cuda, Host, Install, Inventory, Kind, Python, title
from kitlock.model.options import Options
from kitlock.model.plan import Conflict, Fix, Plan
from kitlock.model.request import BuildVariant, Request, RequiredTool
from kitlock.model.rule import Rule
from kitlock.model.version import Version, VersionRange
from kitlock.planner.context import load_context, locked_paths
from kitlock.planner.inventory import scan_inventory
from kitlock.planner.plan import plan_project
from kitlock.projects.base import Project
from kitlock.projects.registry import recognise
from kitlock.projects.tensorflow.checkout import is_checkout
from kitlock.solver.problem import ConstraintProblem
from kitlock.util.log import Logger

log = Logger(__name__)

#: How many installs are tried against the project for one cause. Each try is a scan and a solve.
_MAX_TRIES = 4


class FixSuggester:
    """Suggests fixes that suit this machine and project, which it looks at only when it has to.

    `plan` and `project` are those of the failed build, if they are known, and `run_argv` the command that `run` ran.
    """

    def __init__(
        self,
        options: Options,
        directory: Path | None,
        plan: Plan | None = None,
        project: Project | None = None,
        run_argv: Sequence[str] = (),
    ) -> None:
        self._options = options
        self._directory = directory
        self._plan = plan
        self._built_project = project
        self._run_argv = run_argv
        self.has_just_built = plan is not None

    def host(self) -> Host:
        return self._plan.host if self._plan else self._inventory.host

    def installs(self, kind: Kind) -> tuple[Install, ...]:
        return self._inventory.of(kind)

    def folder(self, logged: str) -> Path | None:
        """A folder that a log names, if this machine has it."""
        path = os.fspath(self._options.root or "") + logged
        if logged.startswith("/") and os.path.isdir(path):
            return Path(os.path.realpath(path))
        return None

    def takes_jobs(self) -> bool:
        """Whether the build tool takes `-j`. Bazel, make and Ninja do, and Maven or a user's script would refuse it."""
        if self._run_argv:
            return os.path.basename(self._run_argv[0]) in ("make", "gmake", "ninja")
        return "maven" not in self._used

    def is_op_build(self) -> bool:
        """Whether the log is of kitlock's own build of op sources, in which Bazel and CMake have no part."""
        if self._built_project:
            return self._built_project.kind == "op" and not self._run_argv
        return self._plan is not None and self._plan.selected.keys().isdisjoint(("bazel", "cmake", "maven"))

    def is_own_build(self) -> bool:
        """Whether the log is of a project's own build that has run with the compiler drivers, and without Bazel."""
        return self._plan is not None and not self.is_op_build() and self._used.keys().isdisjoint(("bazel", "maven"))

    def render(self, diagnostic: Diagnostic) -> Cause:
        """A diagnostic as a cause, with its suggestions as they are."""
        return to_cause(diagnostic, self._options, self.project_directory(), self._run_argv)

    def cause(self, diagnostic: Diagnostic) -> Cause:
        """An adapter's diagnostic as a cause. The options that it suggests stay only if the solver accepts them."""
        suggestions: list[Suggestion] = []
        for suggestion in diagnostic.suggestions:
            suggestions += self._check_suggestion(suggestion)
        return to_cause(
            replace(diagnostic, suggestions=tuple(suggestions)), self._options, self._directory, self._run_argv
        )

    def _check_suggestion(self, suggestion: Suggestion) -> list[Suggestion]:
        """Return the suggestion if the project can be planned with it, or else what it takes to make it work."""
        if not isinstance(suggestion, Fix) or self._project is None:
            return [suggestion]
        try:
            self._plan_with(suggestion)
        except ConflictError as error:
            return _combine(suggestion, error.conflict) or [Advice(f"Here that is not possible: {error}.")]
        except KitlockError as error:
            log.debug("dropped a suggestion (%s): %s", suggestion.why, error)
            return []
        return [suggestion]

    def _plan_with(self, fix: Fix) -> None:
        """Plan the project with a fix applied, which raises an error if the fix does not work."""
        assert self._project
        context = load_context(self._directory, self._settings, self._options.with_fix(fix))
        plan_project(self._project, context, "build")

    def project_directory(self) -> Path | None:
        """The folder that the suggested commands are about, if the log is known to be of its project."""
        return self._directory if self._project else None

    def tensorflow_checkout(self) -> Path | None:
        """The folder, if it is a checkout of TensorFlow. `port` works there even if kitlock has not configured it."""
        return self._directory if self._directory and is_checkout(self._directory) else None

    def remedy(self, need: RequiredTool) -> Suggestion | None:
        """Suggest another install on this machine, or else one to fetch. None if neither is known to help."""
        if self._options.cpu and need.kind in GPU_KINDS:
            return None
        if need.arch:
            need = replace(need, replaces=False)
        if fix := self._alternative(need):
            return fix
        if need.kind in installable_kinds() and (version := self._to_fetch(need)):
            argv = kitlock_argv("install", Options(pins={need.kind: str(version)}), self.project_directory())
            return Command(tuple(argv), f"no {title(need.kind)} here will do; this fetches one into a private prefix")
        return None

    @cached_property
    def _settings(self) -> Settings:
        # A broken settings file or lock may be what the log is about: it must not stop the explanation.
        with log.ignoring(InputError, doing="reading the settings"):
            if self._directory:
                return read_settings(self._directory)
        return Settings()

    @cached_property
    def _used(self) -> dict[Kind, Entry]:
        """The installs that the failed build used, from its plan or from the lock."""
        if self._plan:
            return {kind: Entry.of(install) for kind, install in self._plan.selected.items()}
        with log.ignoring(InputError, doing="reading the lock"):
            if self._directory and (lock := read_lock(self._directory)):
                return dict(lock.entries)
        return {}

    @cached_property
    def _project(self) -> Project | None:
        if self._built_project:
            return self._built_project
        with log.ignoring(KitlockError, OSError, doing="recognising the project"):
            # Without a lock, nothing says that the log is of the folder that we happen to be in.
            if self._directory and self._used:
                return recognise(self._directory, self._settings)
        return None

    @cached_property
    def _inventory(self) -> Inventory:
        try:
            config = merge_sources(self._options, self._settings)
        except InputError as error:
            # A bad variable, such as TF_CUDA_VERSION, may be what the log is about.
            log.debug("scanning without the variables and the settings: %s", error)
            config = merge_sources(replace(self._options, environ={}), Settings())
        return scan_inventory(self._options, config, locked_paths(self._used))

    @cached_property
    def _rules(self) -> tuple[Rule, ...]:
        return rules_in_force(self._options, self._settings)

    def _alternative(self, need: RequiredTool) -> Fix | None:
        """The pin of another install here, checked against the project if that is known."""
        used = self._used.get(need.kind)
        if need.replaces and not (need.versions or used):
            return None  # Any install here could be the one at fault.
        candidates = [install for install in self.installs(need.kind) if install.usable]
        if need.versions is not None:
            candidates = [install for install in candidates if install.version in need.versions]
        if need.components:
            candidates = [cuda for cuda in candidates if isinstance(cuda, Cuda) and need.components <= cuda.components]
        if used and (need.replaces or self.has_just_built):
            # Pinning what the failed build used would only run it again.
            candidates = [install for install in candidates if install.path != used.path]

        for _ in range(_MAX_TRIES):
            best = self._best(need, candidates)
            if best is None:
                return None
            candidates = [install for install in candidates if install is not best]
            if fix := self._fix_using(best, need):
                return fix
        return None

    def _fix_using(self, install: Install, need: RequiredTool) -> Fix | None:
        """The options that select an install, unless none do or the project cannot be built with it."""
        pins = self._pins_for(install)
        if not pins:
            return None
        gpu_arch = None
        if need.arch:
            gpu_arch = self._options.gpu_arch or str(need.arch)
        fix = Fix(pins=pins, gpu_arch=gpu_arch, why=f"{install.label} is installed here")
        if self._project is None:
            return fix
        try:
            self._plan_with(fix)
        except KitlockError as error:
            log.debug("not suggesting %s at %s: %s", install.label, install.path, error)
            return None
        return replace(fix, why=f"{install.label} is installed, and fits this project")

    def _pins_for(self, install: Install) -> dict[Kind, str]:
        """The pin that selects an install. A TensorFlow is selected through its Python."""
        if install.kind in PINNABLE:
            return {install.kind: str(install.path)}
        for python in self.installs("python"):
            if isinstance(python, Python) and python.tensorflow == install.path:
                return {"python": str(python.path)}
        return {}

    def _best(self, need: RequiredTool, candidates: list[Install]) -> Install | None:
        """The solver's choice among candidates, given the TensorFlow and the toolkit that the build uses."""
        if not candidates:
            return None
        fixed = [install for install in (self._tensorflow_for(need), self._cuda_for(need)) if install]
        kinds = (need.kind, *(install.kind for install in fixed))
        variant = BuildVariant(builds="tensorflow", kinds=kinds, provided=(*candidates, *fixed))
        request = Request(gpu_archs=(need.arch,) if need.arch else ())
        choice = ConstraintProblem(self._inventory, variant, self._rules, request).best()
        return choice[need.kind] if choice else None

    def _tensorflow_for(self, need: RequiredTool) -> Install | None:
        """The TensorFlow checkout that the needed tool has to suit. The rules for building one do not bind an op."""
        used = self._used.get("tensorflow")
        if need.kind == "tensorflow" or used is None or used.path != self._directory:
            return None
        return self._install_of("tensorflow", Version.find(used.version))

    def _cuda_for(self, need: RequiredTool) -> Install | None:
        """The toolkit that the needed tool has to suit."""
        if need.kind not in ("gcc", "cudnn", "nccl", "tensorrt"):
            return None
        version = need.cuda
        if version is None and "cuda" in self._used:
            version = Version.find(self._used["cuda"].version)
        return self._install_of("cuda", version)

    def _install_of(self, kind: Kind, version: Version | None) -> Install | None:
        """This machine's install of a version, whose own limits then count, or else a placeholder for it."""
        if version is None:
            return None
        for install in self.installs(kind):
            if install.usable and install.version and install.version.agrees_with(version):
                return install
        return Install(kind=kind, version=version, path=Path())

    def _to_fetch(self, need: RequiredTool) -> Version | None:
        """The best version on conda-forge that meets the need."""
        if need.versions is None and (need.replaces or (self.installs(need.kind) and not need.arch)):
            return None  # Nothing says that another version would do better.
        toolkit = self._cuda_for(need) or next(iter(self.installs("cuda")), None)
        cuda = toolkit.version if toolkit else None
        accepted = need.versions or VersionRange.parse("*")
        versions = [accepted.single] if accepted.single else known_releases().get(need.kind, ())
        candidates = []
        for version in versions:
            if version in accepted and isinstance(find_packages(need.kind, version, self.host(), cuda=cuda), Packages):
                candidates.append(Install(kind=need.kind, version=version, path=Path()))
        best = self._best(need, candidates)
        return best.version if best else None


def _combine(suggestion: Fix, conflict: Conflict) -> list[Suggestion]:
    """Join a suggestion with each fix of the conflict that it leads to, unless that fix would undo it."""
    combined: list[Suggestion] = []
    for fix in conflict.fixes:
        if fix.cpu or not fix.pins.keys().isdisjoint(suggestion.pins):
            continue
        pins = {**suggestion.pins, **fix.pins}
        gpu_arch = fix.gpu_arch or suggestion.gpu_arch
        cuda_compiler = suggestion.cuda_compiler or fix.cuda_compiler
        combined.append(replace(fix, pins=pins, gpu_arch=gpu_arch, cuda_compiler=cuda_compiler))
    return combined
