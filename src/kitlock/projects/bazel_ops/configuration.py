"""A plan as a workspace's configuration: variables, rc lines, and the repositories that those lines name."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.knowledge.bazel import op_workspace_lines, rc_line, repository_variable_line
from kitlock.knowledge.op_flags import OpFlags, op_flags
from kitlock.knowledge.op_projects import KnownProject, OpFacts
from kitlock.model.install import TensorFlow
from kitlock.model.plan import Plan
from kitlock.projects.base import BuildContext
from kitlock.projects.bazel_ops.repository import Repository
from kitlock.projects.bazel_ops.repository_overrides import links_cuda_libraries, override_repositories
from kitlock.projects.bazel_ops.stub_repositories import stub_repositories
from kitlock.projects.bazel_ops.toolchain import toolchain_repository
from kitlock.projects.bazel_ops.workspace_info import WorkspaceInfo
from kitlock.projects.support import op_toolchain
from kitlock.projects.support.bazel.launch import bazel_version
from kitlock.projects.support.bazel.remote_cache import shared_lines, toolchain_identity, uses_remote_executor
from kitlock.projects.support.bazel.resume import LastBuild
from kitlock.projects.support.cpu_arch import cpu_arch_lines
from kitlock.projects.support.remote_strategy import remote_strategy_lines
from kitlock.util.fs import read_text
from kitlock.util.log import Logger

log = Logger(__name__)

#: The programs that actions must still find on their fixed PATH.
_ACTION_TOOLS = ("as", "bash", "cmake", "make")
_TEST_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_VISIBLE_DEVICES")
#: Only repository rules get these variables. In the keys of actions, their paths would stop two machines sharing.
_REPOSITORY_VARIABLE_PREFIXES = ("TF_", "CUDA_TOOLKIT_PATH", "CUDNN_", "GCC_", "PYTHON_", "FOR_")


@dataclass(frozen=True)
class Configuration:
    """What makes a workspace build with a plan."""

    variables: Mapping[str, str]
    rc_lines: tuple[bazelrc.Line, ...]
    repositories: tuple[Repository, ...]
    #: The lines of the workspace's own rc files.
    workspace_lines: tuple[bazelrc.Line, ...]
    notes: tuple[str, ...] = ()


def configure_workspace(
    workspace: WorkspaceInfo,
    profile: KnownProject,
    settings: Settings,
    plan: Plan,
    context: BuildContext,
    action_path: str,
) -> Configuration:
    """Work out the configuration. Nothing is written."""
    tensorflow = plan.require("tensorflow", TensorFlow)
    flags = op_flags(tensorflow)
    if standard := settings.libraries[0].standard:
        flags = flags._replace(standard=standard)
    facts = _op_facts(tensorflow, flags)

    variables = op_toolchain.variables(plan)
    for name, template in profile.variables.items():
        variables[name] = template.fill(facts)

    # A cuDNN that is chosen only for the project's scripts must not change the keys of its actions.
    compiled_with = plan if workspace.uses_cudnn() else _without_cudnn(plan)
    identity = toolchain_identity(compiled_with)
    repositories = (
        toolchain_repository(compiled_with, flags, identity, context.environ, links_cuda_libraries(workspace)),
        *override_repositories(workspace, compiled_with, facts),
        *stub_repositories(workspace, plan, context.offline, context.bundle),
    )

    lines = []
    for repository in repositories:
        log.debug("@%s is %s", repository.name, repository.folder)
        lines.append(bazelrc.Line("common", (f"--override_repository={repository.name}={repository.folder}",)))
    lines += op_workspace_lines(bazel_version(plan), workspace.tags())
    lines += _action_lines(workspace, plan, settings, action_path)
    lines += _cuda_define_lines(plan)
    lines += _repository_variable_lines(plan, variables)
    lines += [rc_line(template.fill(facts)) for template in profile.lines]
    lines += shared_lines(plan, settings, identity)
    # kitlock's own file is left out, since it has the choices of the last run.
    own_lines = bazelrc.read(workspace.root / ".bazelrc", workspace.root, {"bazelrc": ()})
    lines += remote_strategy_lines(plan, settings, own_lines)
    cpu = cpu_arch_lines(plan, settings, context, own_lines)
    return Configuration(variables, (*lines, *cpu.lines), repositories, tuple(own_lines), cpu.notes)


def _op_facts(tensorflow: TensorFlow, flags: OpFlags) -> OpFacts:
    assert tensorflow.version
    major, minor, patch, *_ = (*tensorflow.version.parts, 0, 0)
    return OpFacts(standard=flags.standard, abi=flags.cxx11_abi, version_integer=major * 1000 + minor * 10 + patch)


def _without_cudnn(plan: Plan) -> Plan:
    return replace(plan, selected={kind: install for kind, install in plan.selected.items() if kind != "cudnn"})


def _action_lines(workspace: WorkspaceInfo, plan: Plan, settings: Settings, action_path: str) -> list[bazelrc.Line]:
    """Return the lines that say how actions and tests run. The workspace's own mode and strategy are kept."""
    python = plan.selected["python"].path
    options = [
        f"--python_path={python}",
        "--force_pic",
        f"--action_env=PATH={action_path}",
    ]
    options += [f"--test_env={name}" for name in _TEST_VARIABLES]

    workspace_lines = bazelrc.parse(read_text(workspace.root / ".bazelrc"))
    already_set = {option.name for option in bazelrc.resolve_options(workspace_lines, plan.host.os)}
    if already_set.isdisjoint(("-c", "--compilation_mode")):
        options.append("--compilation_mode=opt")
    # A sandbox would link TensorFlow's ten thousand headers anew for each file.
    if "--spawn_strategy" not in already_set and not uses_remote_executor(settings.sharing):
        options.append("--spawn_strategy=standalone")
    return [bazelrc.Line("build", (option,)) for option in options]


def action_environ(plan: Plan, environ: Mapping[str, str], last_build: LastBuild) -> dict[str, str]:
    """Return the environment of actions: a short PATH. With the shell's own, no two runs would share a result."""
    folders = [str(plan.selected["python"].path.parent)]
    for name in _ACTION_TOOLS:
        if tool := shutil.which(name, path=environ.get("PATH")):
            folders.append(str(Path(tool).parent))
    folders += ["/usr/local/bin", "/usr/bin", "/bin"]
    return last_build.restore_paths({"PATH": os.pathsep.join(dict.fromkeys(folders))}, _ACTION_TOOLS)


def _cuda_define_lines(plan: Plan) -> list[bazelrc.Line]:
    uses_nvcc = "true" if plan.uses_gpu else "false"
    lines = []
    for define in (f"using_cuda={uses_nvcc}", f"using_cuda_nvcc={uses_nvcc}", "using_cuda_clang=false"):
        # Under `cuda` too: the projects' guides pass that config, and their scripts leave one behind.
        for command in ("build", "build:cuda"):
            lines.append(bazelrc.Line(command, (f"--define={define}",)))
    return lines


def _repository_variable_lines(plan: Plan, variables: Mapping[str, str]) -> list[bazelrc.Line]:
    bazel = bazel_version(plan)
    lines = []
    for name, value in variables.items():
        if name.startswith(_REPOSITORY_VARIABLE_PREFIXES) and not name.endswith("FLAGS"):
            lines.append(repository_variable_line(bazel, name, value))
    lines.append(repository_variable_line(bazel, "BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN", "1"))
    return lines
