"""Making a workspace that asks for local execution use the remote executor that the settings name."""

from __future__ import annotations

from collections.abc import Sequence

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.knowledge.bazel import takes_strategy_lists
from kitlock.model.plan import Plan
from kitlock.projects.support.bazel.launch import bazel_version
from kitlock.projects.support.bazel.remote_cache import uses_remote_executor

_OPTION = "--spawn_strategy"


def remote_strategy_lines(plan: Plan, settings: Settings, rc_lines: Sequence[bazelrc.Line]) -> list[bazelrc.Line]:
    """Return what goes after a workspace's `rc_lines`.

    TensorFlow and Addons set `--spawn_strategy=standalone`, with which Bazel takes the executor for a mere cache.
    """
    if not uses_remote_executor(settings.sharing):
        return []
    given = [option.value for option in bazelrc.resolve_options(rc_lines, plan.host.os) if option.name == _OPTION]
    if not given or "remote" in given[-1].split(","):
        return []
    # The workspace's own strategy stays for the actions that cannot leave this machine.
    strategy = f"remote,{given[-1] or 'local'}" if takes_strategy_lists(bazel_version(plan)) else "remote"
    return [bazelrc.Line("build", (f"{_OPTION}={strategy}",))]
