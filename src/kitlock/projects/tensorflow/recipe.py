"""The recipe for building TensorFlow with one plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.knowledge.bazel import action_path_lines
from kitlock.knowledge.jobs import BYTES_PER_JOB, BYTES_PER_KERNEL_JOB
from kitlock.knowledge.release_features import Product
from kitlock.knowledge.releases import known_releases
from kitlock.model.downloads import Fetch
from kitlock.model.plan import Plan
from kitlock.model.work import GeneratedFiles, Recipe, Step, Wheel
from kitlock.projects.base import BuildContext
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.bazel.arguments import job_options, reaches_package, split_arguments
from kitlock.projects.support.bazel.downloads import Downloads, offline_options
from kitlock.projects.support.bazel.launch import Shims, bazel_version, is_first_on_path
from kitlock.projects.support.bazel.remote_cache import shared_lines, toolchain_identity
from kitlock.projects.support.bazel.resume import LastBuild
from kitlock.projects.support.bazel.shell_command import ShellCode, shell_command
from kitlock.projects.support.remote_strategy import remote_strategy_lines
from kitlock.projects.tensorflow.configure_inputs import ConfigureInputs
from kitlock.projects.tensorflow.configure_script import (
    configure_script,
    configure_step,
    predict_rc_lines,
    tracked_file_notes,
)
from kitlock.projects.tensorflow.cpu_arch import with_cpu_arch
from kitlock.projects.tensorflow.environment import ignored_requests, inherited_environ, stale_variables
from kitlock.projects.tensorflow.libraries import LibraryGoal
from kitlock.projects.tensorflow.preflight import find_missing_headers, make_preflight, needed_programs
from kitlock.projects.tensorflow.release import Release

#: Where a wheel script is told to put the wheel.
_WHEEL_DIR = f"{WORK_DIR}/wheel_house"
#: The `where` of options that come from kitlock, or from the release's own rc files.
_NOT_FROM_THE_USER = ("", ".bazelrc", "bazel.rc")


def tensorflow_job_options(plan: Plan, sharing: Mapping[str, str]) -> list[str]:
    """Return the `--jobs` option for compiling TensorFlow."""
    return job_options(plan.host, sharing, BYTES_PER_KERNEL_JOB if plan.uses_gpu else BYTES_PER_JOB)


class TensorFlowBuild:
    """One build of a release: its configure script, then Bazel, then the wheel script if it has one."""

    def __init__(self, release: Release, settings: Settings, plan: Plan, context: BuildContext) -> None:
        self._release = release
        self._settings = settings
        self._plan = plan
        self._context = context
        self._user_targets = split_arguments(context.arguments).targets
        self._library = LibraryGoal.of(release, plan, context)
        self._shims = Shims.of(plan)

        self._downloads = Downloads(release.root, "tensorflow", plan, context)
        self._last_build = LastBuild(release.checkout, plan)

        self._from_shell = self._shims.build_environ(inherited_environ(context.environ, plan))
        programs = needed_programs(release.features.for_plan(plan), self._products())
        inherited = self._shims.build_environ(self._last_build.restore_paths(self._from_shell, programs))
        inputs = ConfigureInputs.for_plan(release, plan, context.environ, inherited)
        inputs = with_cpu_arch(inputs, release, settings, plan, context)
        self._environ = {**inherited, **inputs.variables, **self._downloads.variables}

        lines = [*inputs.rc_lines, *shared_lines(plan, settings, toolchain_identity(plan)), *self._downloads.rc_lines]
        lines += remote_strategy_lines(plan, settings, predict_rc_lines(release, inputs, plan))
        if release.checkout and not context.is_for_another_machine:
            lines += action_path_lines(bazel_version(plan), inherited["PATH"])
        self._inputs = replace(inputs, rc_lines=tuple(lines))

    def recipe(self) -> Recipe:
        inputs = self._inputs
        arguments = [*self._bazel_options(), *self._context.arguments]
        rc_lines = predict_rc_lines(self._release, inputs, self._plan)
        all_lines = [*rc_lines, *bazelrc.read_home(self._context.environ)] if self._release.checkout else []
        all_options = bazelrc.resolve_options(all_lines, self._plan.host.os, arguments)
        next_build = self._last_build.next(self._environ, all_options)
        labels = self._library.labels if self._library else ()
        script = None
        if self._context.purpose != "env":
            script = configure_script(self._release, inputs, self._environ)
        return Recipe(
            variables=self._exported_variables(),
            unset=stale_variables(self._context.environ, inputs.variables),
            command=self._shell_command(arguments),
            support=GeneratedFiles(files={self._release.root / WORK_DIR / ".gitignore": "*\n"}),
            cached=GeneratedFiles.joined([inputs.link_trees, self._shims.generated_files(), self._downloads.cached]),
            script=script,
            byproducts=(self._release.root / "bazel-*",),
            preflight=make_preflight(
                inputs, self._plan, self._environ, self._shims, rc_lines, [*arguments, *labels], self._products()
            ),
            steps=self._steps(arguments),
            fetch=self._fetch(arguments, all_options),
            incremental=next_build,
            artifacts=() if self._user_targets else (self._library.artifact if self._library else self._wheel(),),
            notes=tuple(self._notes()),
            warnings=(*self._warnings(all_options), *next_build.warnings()),
        )

    def _products(self) -> list[Product]:
        """Return what the build makes besides compiled code. The user's own targets may include the wheel's."""
        wheel_target = self._release.wheel_target
        if not self._user_targets and not self._library:
            return ["python-api", "wheel"]
        if not reaches_package(self._user_targets, wheel_target.package):
            return []
        return ["python-api"] if wheel_target.is_script else ["python-api", "wheel"]

    def _exported_variables(self) -> dict[str, str]:
        """Return the variables for the user's shell. PATH changes only if it would start another Bazel."""
        variables = dict(self._inputs.variables)
        bazel = self._plan.selected.get("bazel")
        if bazel and not is_first_on_path(bazel, self._context.environ):
            variables["PATH"] = self._from_shell["PATH"]
        return variables

    def _bazel_options(self) -> list[str]:
        options = tensorflow_job_options(self._plan, self._settings.sharing)
        if not self._user_targets:  # The result is found through bazel-bin, whatever an rc file says.
            options.append("--symlink_prefix=bazel-")
        options += offline_options(self._plan, self._context)
        if self._inputs.has_user_opt_flags:
            options.append("--config=opt")
        if self._library:  # The rest are the wheel's.
            return [*options, *self._library.options]
        if self._plan.uses_gpu and self._inputs.features.has("cuda-wheel"):
            options += ["--config=cuda", "--config=cuda_wheel"]
        if not self._release.wheel_target.is_script:
            options.append(f"--repo_env=WHEEL_NAME={self._wheel_name()}")
        return options

    def _steps(self, arguments: Sequence[str], startup_options: Sequence[str] = ()) -> tuple[Step, ...]:
        bazel_build = (str(self._shims.folder / "bazel"), *startup_options, "build", *arguments)
        if self._user_targets:
            return (self._step("building", *bazel_build),)
        if self._library:
            return (self._step("building", *bazel_build, *self._library.labels),)

        target = self._release.wheel_target
        build = self._step("building", *bazel_build, target.label)
        if not target.is_script:
            return (build,)

        # The wheel script changes its folder, so it is given an absolute path.
        checkout = self._release.checkout
        wheel_dir = str(checkout / _WHEEL_DIR) if checkout else ShellCode(f'"$PWD/{_WHEEL_DIR}"')
        wheel_script = self._release.root / "bazel-bin" / target.package / target.name
        return build, self._step("making the wheel", str(wheel_script), wheel_dir)

    def _fetch(self, arguments: Sequence[str], all_options: Sequence[bazelrc.Option]) -> Fetch:
        bazel, _, *words = self._steps(arguments)[0].argv
        return self._downloads.fetch([bazel], split_arguments(words), self._environ, all_options)

    def _step(self, title: str, *argv: str) -> Step:
        return Step(title=title, argv=argv, cwd=self._release.root, environ=self._environ)

    def _shell_command(self, arguments: Sequence[str]) -> str:
        # Without kitlock, nothing appends the rc lines to the script's file, so they become options.
        rc_options: list[str] = []
        startup_options = []
        for line in self._inputs.rc_lines:
            if line.command in ("common", "build"):
                rc_options += line.words
            elif imported := line.imported_file(workspace=Path()):
                startup_options.append(f"--bazelrc={imported}")
        return shell_command(
            self._steps([*arguments, *rc_options], startup_options),
            configure=configure_step(self._release, self._environ),
            variables=self._inputs.variables,
            user_environ=self._context.environ,
            shims=self._shims,
        )

    def _wheel(self) -> Wheel:
        target = self._release.wheel_target
        folder = _WHEEL_DIR if target.is_script else f"bazel-bin/{target.package}/wheel_house"
        return Wheel(
            folder=self._release.root / folder,
            name=self._wheel_name(),
            module="tensorflow",
            is_remade=target.is_script,
            with_cuda=self._plan.uses_gpu,
        )

    def _wheel_name(self) -> str:
        if name := self._context.environ.get("WHEEL_NAME"):
            return name
        has_cpu_name = not self._release.wheel_target.is_script and self._plan.host.os != "macos"
        return "tensorflow_cpu" if has_cpu_name and not self._plan.uses_gpu else "tensorflow"

    def _notes(self) -> list[str]:
        release = self._release
        notes = [*self._inputs.notes, *(self._library.notes if self._library else ())]
        newest = known_releases()["tensorflow"][-1]
        if release.version.truncate(2) > newest:
            basis = "its own files" if release.checkout else f"what {newest} needs"
            notes.append(f"TensorFlow {release.version} is newer than kitlock's tables, so this goes by {basis}")
        if release.bazel_pin:
            notes += release.bazel_pin.notes(self._plan)
        notes += self._last_build.notes(self._from_shell, self._environ)
        notes += tracked_file_notes(release, self._inputs)
        if ignored := ignored_requests(self._context.environ, self._inputs.variables):
            notes.append(f"set in the environment, but left out of this build: {', '.join(ignored)}")
        if self._user_targets:
            notes.append("Bazel is given targets of your own, so no wheel is made or verified")
        return notes

    def _warnings(self, options: Sequence[bazelrc.Option]) -> list[str]:
        warnings = []
        for name, option in bazelrc.variables(options).items():
            planned = self._inputs.variables.get(name)
            if planned is not None and planned != option.value and option.where not in _NOT_FROM_THE_USER:
                warnings.append(f"{option.where} sets {name} to {option.value}, which overrides {planned}")
        if self._context.purpose != "build":  # A build's preflight fails on them instead.
            warnings += [diagnostic.summary for diagnostic in find_missing_headers(self._inputs, self._plan)]
        return warnings
