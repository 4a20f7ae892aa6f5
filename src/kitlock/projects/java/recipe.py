"""The recipe for building TensorFlow Java with one plan."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.model.plan import Plan
from kitlock.model.preflight import Preflight
from kitlock.model.work import GeneratedFiles, Glob, Recipe, Step
from kitlock.projects.base import BuildContext
from kitlock.projects.java.tree import JavaTree
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.bazel.bazelrc_import import GENERATED_HEADER, generated_rc_text
from kitlock.projects.support.bazel.downloads import offline_variables
from kitlock.projects.support.bazel.launch import Shims
from kitlock.projects.support.bazel.remote_cache import shared_lines, toolchain_identity
from kitlock.projects.support.bazel.resume import LastBuild
from kitlock.projects.support.bazel.shell_command import shell_command
from kitlock.projects.support.cpu_arch import cpu_arch_lines
from kitlock.projects.support.remote_strategy import remote_strategy_lines
from kitlock.projects.tensorflow.configure_inputs import ConfigureInputs
from kitlock.projects.tensorflow.configure_script import RC_FILE, cuda_config_line
from kitlock.projects.tensorflow.environment import inherited_environ, stale_variables
from kitlock.projects.tensorflow.preflight import make_preflight
from kitlock.projects.tensorflow.recipe import tensorflow_job_options
from kitlock.projects.tensorflow.release import Release
from kitlock.projects.tensorflow.variants import preferred_bazel
from kitlock.util.fs import read_text

#: Only TensorFlow's configure script reads these variables, and this build does not run it.
_CONFIGURE_ONLY = re.compile(
    r"CC_OPT_FLAGS|USE_DEFAULT_\w+|TF_(SET_ANDROID_WORKSPACE|DOWNLOAD_CLANG|ENABLE_XLA|CONFIGURE_IOS)"
    r"|TF_NEED_(ROCM|OPENCL_SYCL|CLANG)"
)
_NOT_FOR_ACTIONS = ("CC", "CXX", "USE_BAZEL_VERSION")
#: The tree's build scripts overwrite these just before they start Bazel.
_OVERWRITTEN_BY_SCRIPTS = ("TF_CUDA_COMPUTE_CAPABILITIES", "PYTHON_BIN_PATH")
#: The build scripts expand Maven's property without quotes, so only such options get through.
_NEEDS_NO_QUOTES = re.compile(r"[\w@%+=:,./-]+")


class JavaBuild:
    """One build of TensorFlow Java: kitlock writes TensorFlow's rc file itself, and Maven starts Bazel."""

    def __init__(self, tree: JavaTree, release: Release, settings: Settings, plan: Plan, context: BuildContext) -> None:
        self._tree = tree
        self._release = release
        self._settings = settings
        self._plan = plan
        self._context = context

        self._last_build = LastBuild(tree.module_dir, plan)
        self._from_shell = inherited_environ(context.environ, plan)
        self._inherited = inherited = self._last_build.restore_paths(self._from_shell)
        self._inputs = ConfigureInputs.for_plan(release, plan, context.environ, inherited)
        self._variables = self._build_variables()
        restored = {name: self._variables[name] for name in _OVERWRITTEN_BY_SCRIPTS if name in self._variables}
        self._shims = Shims.of(plan, restored)
        self._environ = self._shims.build_environ({**inherited, **self._variables, **offline_variables(context)})
        # The context's arguments are Maven's, and not Bazel's.
        self._cpu = cpu_arch_lines(
            plan, settings, replace(context, arguments=()), self._tree_lines(()), tree.script_options()
        )

    def recipe(self) -> Recipe:
        work_dir = self._tree.module_dir / WORK_DIR
        rc_file = self._tree.module_dir / RC_FILE
        rc_lines = self._rc_lines()
        rc_text = generated_rc_text(rc_lines)
        support = {work_dir / ".gitignore": "*\n"}
        notes = self._notes()
        warnings = []

        old_text = read_text(rc_file)
        is_env = self._context.purpose == "env"
        if old_text and is_env and old_text != rc_text:
            # `env` writes nothing, and Bazel prefers the file's values to the environment's.
            warnings.append(f"{rc_file} holds other choices, which win: run `kitlock configure` with these options")
        if is_env and self._cpu.lines and not old_text:
            warnings.append(f"cpu-arch needs {rc_file}: run `kitlock configure` with these options")
        if old_text and not is_env and not old_text.startswith(GENERATED_HEADER):
            backup = work_dir / f"earlier{RC_FILE}"
            support[backup] = old_text
            notes.append(f"the {RC_FILE} that was there is kept as {backup}")

        all_lines = [*self._tree_lines(rc_lines), *bazelrc.read_home(self._context.environ)]
        all_options = bazelrc.resolve_options(all_lines, self._plan.host.os)
        next_build = self._last_build.next(self._inherited, all_options)
        maven_options = self._maven_options(rc_lines)
        platform = "macosx" if self._plan.host.os == "macos" else "linux"
        return Recipe(
            variables=self._exported_variables(),
            unset=stale_variables(self._context.environ, self._variables),
            command=shell_command(
                [self._maven_step(maven_options)],
                variables=self._variables,
                user_environ=self._context.environ,
                shims=self._shims,
            ),
            layout=GeneratedFiles(files={rc_file: rc_text}),
            support=GeneratedFiles(files=support),
            cached=GeneratedFiles.joined([self._inputs.link_trees, self._shims.generated_files()]),
            byproducts=(self._tree.module_dir / "bazel-*",),
            preflight=self._preflight(rc_lines),
            steps=(self._maven_step([*maven_options, "--batch-mode", *self._context.arguments]),),
            artifacts=(Glob(self._tree.module_dir / "target", f"*-{platform}-*.jar"),),
            notes=tuple(notes),
            warnings=(*warnings, *next_build.warnings()),
            incremental=next_build,
        )

    def _tensorflow_variables(self) -> dict[str, str]:
        return {name: value for name, value in self._inputs.variables.items() if not _CONFIGURE_ONLY.fullmatch(name)}

    def _build_variables(self) -> dict[str, str]:
        variables = self._tensorflow_variables()
        if bazel_version := preferred_bazel(self._release):
            variables.setdefault("USE_BAZEL_VERSION", str(bazel_version))
        if jdk := self._plan.selected.get("jdk"):
            variables["JAVA_HOME"] = str(jdk.path.parent.parent)
        # TensorFlow's CUDA rule reads TMP.
        environ = self._context.environ
        variables["TMP"] = environ.get("TMP") or environ.get("TMPDIR") or "/tmp"
        return variables

    def _exported_variables(self) -> dict[str, str]:
        """Return the variables for the user's shell."""
        variables = dict(self._variables)
        if self._shims.files:
            variables["PATH"] = self._shims.search_path(self._from_shell)
        return variables

    def _rc_lines(self) -> list[bazelrc.Line]:
        """Return what TensorFlow's configure script would have written, followed by kitlock's own lines."""
        plan = self._plan
        lines = []
        if plan.uses_gpu and self._tree.module.flags_property:
            lines.append(cuda_config_line(plan))
        for name, value in self._tensorflow_variables().items():
            if name.startswith(("HERMETIC_CUD", "LOCAL_")):
                # `--config=cuda` has versions of its own, which win wherever it comes later.
                lines.append(bazelrc.Line("build", (f"--repo_env={name}={value}",)))
                lines.append(bazelrc.Line("build:cuda", (f"--repo_env={name}={value}",)))
            elif name not in _NOT_FOR_ACTIONS:
                lines.append(bazelrc.Line("build", (f"--action_env={name}={value}",)))
        if capabilities := self._variables.get("TF_CUDA_COMPUTE_CAPABILITIES"):
            lines.append(bazelrc.Line("build", (f"--repo_env=TF_CUDA_COMPUTE_CAPABILITIES={capabilities}",)))
        lines += self._inputs.rc_lines
        lines += self._cpu.lines
        lines += shared_lines(plan, self._settings, toolchain_identity(plan))
        lines += remote_strategy_lines(plan, self._settings, self._tree_lines(()))
        lines += [bazelrc.Line("build", (option,)) for option in tensorflow_job_options(plan, self._settings.sharing)]
        return lines

    def _maven_options(self, rc_lines: Sequence[bazelrc.Line]) -> list[str]:
        module = self._tree.module
        options = list(module.maven_options)
        if self._plan.uses_gpu:
            options.append("-Djavacpp.platform.extension=-gpu")
        if module.flags_property:
            options.append(f"-D{module.flags_property}={' '.join(_options_for_property(rc_lines))}")
        if self._context.offline:
            options.append("--offline")
        return options

    def _maven_step(self, arguments: Sequence[str]) -> Step:
        argv = (str(self._shims.folder / "mvn"), "install", *arguments)
        return Step(title="building with Maven", argv=argv, cwd=self._tree.directory, environ=self._environ)

    def _tree_lines(self, rc_lines: Sequence[bazelrc.Line]) -> list[bazelrc.Line]:
        """Return the lines that Bazel reads, if kitlock's file has `rc_lines`."""
        all_lines = []
        for file in self._tree.rc_files:
            all_lines += bazelrc.read(file, self._tree.module_dir, {RC_FILE: rc_lines})
        return all_lines

    def _preflight(self, rc_lines: Sequence[bazelrc.Line]) -> Preflight:
        return make_preflight(self._inputs, self._plan, self._environ, self._shims, self._tree_lines(rc_lines))

    def _notes(self) -> list[str]:
        notes = [*self._inputs.notes, *self._cpu.notes, *self._last_build.notes(self._from_shell, self._inherited)]
        if not self._plan.runs_here:
            notes.append("Maven runs the library in its tests, and up to 0.5 to generate code, so it may fail here")
        if self._release.bazel_pin:
            notes += self._release.bazel_pin.notes(self._plan)
        if self._plan.uses_gpu and self._tree.overwrites_capabilities():
            routes = f"the {RC_FILE} that `kitlock configure` writes"
            if "bazel" in self._plan.selected:
                routes += " and the `bazel` that kitlock puts first on PATH"
            notes.append(
                f"build.sh overwrites TF_CUDA_COMPUTE_CAPABILITIES, so yours reach Bazel only through {routes}"
            )
        return notes


def _options_for_property(rc_lines: Sequence[bazelrc.Line]) -> list[str]:
    """Return the configs and repository variables, to be repeated on Bazel's command line, where they win."""
    options = []
    for line in rc_lines:
        if line.command != "build":
            continue
        for word in line.words:
            if word.startswith(("--config", "--repo_env")) and _NEEDS_NO_QUOTES.fullmatch(word) and word not in options:
                options.append(word)
    return options
