"""The recipe for building a Bazel op project with one plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.knowledge.op_projects import KnownProject
from kitlock.model.diagnostic import Diagnostic
from kitlock.model.downloads import Fetch
from kitlock.model.errors import BuildError
from kitlock.model.plan import Plan
from kitlock.model.preflight import Preflight
from kitlock.model.work import Artifact, GeneratedFiles, Query, Recipe, Step, Wheel
from kitlock.projects.base import BuildContext
from kitlock.projects.bazel_ops.configuration import action_environ, configure_workspace
from kitlock.projects.bazel_ops.library_query import parse_libraries, query_expression
from kitlock.projects.bazel_ops.profile import supported_tensorflow
from kitlock.projects.bazel_ops.repository_overrides import unknown_tf_labels
from kitlock.projects.bazel_ops.unported import UnportedCode
from kitlock.projects.bazel_ops.workspace_info import WorkspaceInfo
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.bazel.arguments import BuildArguments, job_options, split_arguments
from kitlock.projects.support.bazel.bazelrc_import import generated_rc_text, import_line, plan_import
from kitlock.projects.support.bazel.downloads import Downloads, offline_options
from kitlock.projects.support.bazel.launch import Shims
from kitlock.projects.support.bazel.pins import BazelPin
from kitlock.projects.support.bazel.resume import LastBuild
from kitlock.projects.support.bazel.shell_command import shell_command

_WHEEL_DIR = f"{WORK_DIR}/dist"
#: The starts of the paths, in Bazel's output, of files that are not the project's own.
_SYSTEM_PATHS = ("external/", "bazel-out/", "/")


class BazelOpBuild:
    """One build of a workspace: `bazel build`, then the project's wheel script if it has one."""

    def __init__(
        self,
        workspace: WorkspaceInfo,
        profile: KnownProject,
        bazel_pin: BazelPin | None,
        settings: Settings,
        plan: Plan,
        context: BuildContext,
    ) -> None:
        self._workspace = workspace
        self._profile = profile
        self._bazel_pin = bazel_pin
        self._settings = settings
        self._plan = plan
        self._context = context

        self._user_arguments = split_arguments(context.arguments)
        self._targets = self._user_arguments.targets or profile.targets
        self._makes_wheel = bool(profile.wheel_command) and not self._user_arguments.targets

        self._downloads = Downloads(workspace.root, profile.name, plan, context)
        self._last_build = LastBuild(workspace.root, plan)
        self._action_environ = action_environ(plan, context.environ, self._last_build)
        configuration = configure_workspace(workspace, profile, settings, plan, context, self._action_environ["PATH"])
        self._configuration = replace(configuration, rc_lines=(*configuration.rc_lines, *self._downloads.rc_lines))
        self._rc_file = workspace.root / WORK_DIR / "bazelrc"
        self._rc_import = plan_import(workspace.root, self._rc_file)
        self._shims = Shims.of(plan)
        variables = {**configuration.variables, **self._downloads.variables}
        self._environ = self._shims.build_environ({**context.environ, **variables})
        self._unported = UnportedCode(workspace, plan).lines()

    def recipe(self) -> Recipe:
        startup_options = [] if self._rc_import.is_imported else [f"--bazelrc={self._rc_file}"]
        options = self._build_options()
        rc_text = generated_rc_text(self._configuration.rc_lines)
        repositories = [repository.generated_files() for repository in self._configuration.repositories]
        all_options = bazelrc.resolve_options(self._all_rc_lines(), self._plan.host.os, options)
        next_build = self._last_build.next(self._action_environ, all_options)
        return Recipe(
            variables=self._configuration.variables,
            command=self._shell_command(options),
            layout=GeneratedFiles(files={self._rc_file: rc_text, **self._rc_import.edits}),
            support=GeneratedFiles(files={self._workspace.root / WORK_DIR / ".gitignore": "*\n"}),
            cached=GeneratedFiles.joined([self._shims.generated_files(), *repositories, self._downloads.cached]),
            byproducts=(self._workspace.root / "bazel-*",),
            preflight=self._preflight(),
            steps=self._steps(startup_options, options),
            fetch=self._fetch(startup_options, options, all_options),
            incremental=next_build,
            artifacts=self._artifacts(startup_options, options),
            diagnose=self._diagnose,
            notes=tuple(self._notes()),
            warnings=(*self._warnings(), *next_build.warnings()),
        )

    def _build_options(self) -> list[str]:
        # The wheel scripts look for bazel-bin, and so does the verification.
        options = ["--symlink_prefix=bazel-"]
        options += job_options(self._plan.host, self._settings.sharing)
        options += offline_options(self._plan, self._context)
        return options + self._user_arguments.options

    def _all_rc_lines(self) -> list[bazelrc.Line]:
        """Return the lines of the workspace's rc files, of kitlock's own, and of the user's."""
        configuration = self._configuration
        return [*configuration.workspace_lines, *configuration.rc_lines, *bazelrc.read_home(self._context.environ)]

    def _fetch(
        self, startup_options: Sequence[str], options: Sequence[str], all_options: Sequence[bazelrc.Option]
    ) -> Fetch:
        bazel = [str(self._shims.folder / "bazel"), *startup_options]
        arguments = BuildArguments(list(options), list(self._targets))
        has_modules = "modules" in self._workspace.tags()
        limitation = "it has Bzlmod dependencies, which `bazel vendor` gathers" if has_modules else ""
        return self._downloads.fetch(bazel, arguments, self._environ, all_options, limitation)

    def _steps(self, startup_options: Sequence[str], options: Sequence[str]) -> tuple[Step, ...]:
        build = self._bazel_step("building", *startup_options, "build", *options, "--", *self._targets)
        if not self._makes_wheel:
            return (build,)
        wheel_command = [word.fill({"out": _WHEEL_DIR}) for word in self._profile.wheel_command]
        return build, self._step("making the wheel", *wheel_command)

    def _bazel_step(self, title: str, *arguments: str) -> Step:
        return self._step(title, str(self._shims.folder / "bazel"), *arguments)

    def _step(self, title: str, *argv: str) -> Step:
        return Step(title=title, argv=argv, cwd=self._workspace.root, environ=self._environ, system_paths=_SYSTEM_PATHS)

    def _shell_command(self, options: Sequence[str]) -> str:
        # `env` does not write the rc file, so its lines become options. The other lines only repeat these.
        rc_options: list[str] = []
        for line in self._configuration.rc_lines:
            if line.command in ("common", "build"):
                rc_options += line.words
        steps = self._steps([], [*rc_options, *options])
        variables = self._configuration.variables
        return shell_command(steps, variables=variables, user_environ=self._context.environ, shims=self._shims)

    def _artifacts(self, startup_options: Sequence[str], options: Sequence[str]) -> tuple[Artifact, ...]:
        root = self._workspace.root
        cquery = ["cquery", *options, "--noimplicit_deps", "--keep_going", query_expression(self._targets)]
        step = self._bazel_step("listing the libraries", *startup_options, *cquery)
        libraries = Query(step, partial(parse_libraries, root))
        if not self._makes_wheel:
            return (libraries,)
        return libraries, Wheel(folder=root / _WHEEL_DIR, is_remade=True)

    def _preflight(self) -> Preflight:
        """Check what would fail only late in the build. A broken compiler or Bazel fails within seconds anyway."""
        programs = self._profile.wheel_programs if self._makes_wheel else ()
        # Only the row of a known wheel script lists programs, and each of those scripts runs setup.py.
        packages = {"setuptools": "setuptools", "wheel": "wheel"} if programs else {}
        return Preflight(
            environ=self._environ,
            python_packages=packages,
            programs=dict.fromkeys(programs, "the project's wheel script uses it"),
            obstacles=self._obstacles(),
        )

    def _obstacles(self) -> tuple[Diagnostic, ...]:
        """Report the unported lines that are sure to be compiled."""
        if self._user_arguments.targets:  # They may not include those files.
            return ()
        build_files = self._workspace.build_files.values()
        messages = []
        for line in self._unported:
            if line.is_certain and any(line.file.name in text for text in build_files):
                messages.append(line.message)
        if not messages:
            return ()
        summary = "the sources use what this TensorFlow has removed"
        advice = "no option can fix this: edit these lines, or build against an older TensorFlow"
        return (Diagnostic.advising("tensorflow-version-mismatch", summary, "\n".join(messages), advice),)

    def _diagnose(self, error: BuildError) -> list[Diagnostic]:
        """Report the unported lines in the files that a failure names."""
        messages = [line.message for line in self._unported if line.file.name in error.details]
        if not messages:
            return []
        summary = "the sources use what this TensorFlow or CUDA has removed"
        return [Diagnostic.advising("tensorflow-version-mismatch", summary, "", "\n".join(messages))]

    def _notes(self) -> list[str]:
        notes = list(self._configuration.notes)
        if self._bazel_pin:
            notes += self._bazel_pin.notes(self._plan)
        if not self._rc_import.is_imported:
            line = import_line(self._workspace.root, self._rc_file)
            notes.append(f".bazelrc is tracked, so it is left alone; for a plain `bazel build`, add to it: {line}")
        if labels := unknown_tf_labels(self._workspace):
            notes.append(f"the project keeps its own @local_config_tf, since it uses {labels[0]}")
        return notes

    def _warnings(self) -> list[str]:
        warnings = []
        version = self._plan.selected["tensorflow"].version
        supported = supported_tensorflow(self._profile, self._workspace.root)
        if supported and version not in supported.versions:
            versions = supported.versions.in_words()
            warnings.append(
                f"this {self._profile.name} supports TensorFlow {versions}, not {version} ({supported.source})"
            )
        if self._context.purpose != "build":  # A build's preflight fails on them instead.
            warnings += [line.message for line in self._unported if line.is_certain]
        return warnings
