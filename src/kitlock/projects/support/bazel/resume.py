"""Keeping what Bazel has compiled: the same search paths from any shell, and a warning before everything is redone."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.formats import bazelrc
from kitlock.model.install import Kind, title
from kitlock.model.plan import Plan
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.util import cache
from kitlock.util.log import Logger

log = Logger(__name__)

_RECORD = f"{WORK_DIR}/last-build"
#: Bazel or the configure script puts these into the key of every action.
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
#: The options that are part of every compile's command or environment.
_COMPILE_OPTIONS = ("--copt", "--cxxopt", "--cpu", "--features", "--action_env")
_MODE_OPTIONS = ("-c", "--compilation_mode")
#: These only drive the build, and do not change what is compiled.
_DRIVERS: tuple[Kind, ...] = ("jdk", "maven")
_MAX_LISTED = 4


class LastBuild:
    """What the last build in a workspace was started with."""

    def __init__(self, workspace: Path | None, plan: Plan) -> None:
        self._file = workspace / _RECORD if workspace else None
        self._toolchain = _describe_toolchain(plan)
        self._record = cache.read_json(self._file) if self._file else None
        # The link is gone after `bazel clean`. Bazel 7 makes it only at the end, so a killed build has none either.
        if workspace and self._record and self._record.get("has_ended") and not (workspace / "bazel-out").is_dir():
            self._record = None

    def restore_paths(self, environ: Mapping[str, str], programs: Iterable[str] = ()) -> dict[str, str]:
        """Return the environment with the last build's search paths, unless they lack one of the `programs`."""
        if self._record is None or self._record["toolchain"] != self._toolchain:
            return dict(environ)
        earlier: dict[str, str] = self._record["paths"]
        for program in programs:
            if shutil.which(program, path=environ.get("PATH")) and not shutil.which(program, path=earlier.get("PATH")):
                log.debug("the last build's PATH has no %s, so this shell's is used", program)
                return dict(environ)
        others = {name: value for name, value in environ.items() if name not in _SEARCH_PATHS}
        return {**others, **earlier}

    def notes(self, user_environ: Mapping[str, str], environ: Mapping[str, str]) -> list[str]:
        """Return a note if the build has other search paths than the user's."""
        kept = " and ".join(name for name in _SEARCH_PATHS if user_environ.get(name) != environ.get(name))
        if not kept:
            return []
        return [
            f"keeping the last build's {kept}, so that nothing is compiled again; to use yours, delete {self._file}"
        ]

    def next(self, environ: Mapping[str, str], options: Sequence[bazelrc.Option]) -> NextBuild:
        """Describe a build with this environment and these options."""
        paths = {name: environ[name] for name in _SEARCH_PATHS if name in environ}
        words = [f"{option.name}={option.value}" for option in options if _affects_compiles(option)]
        modes = [option.value for option in options if option.name in _MODE_OPTIONS]
        words += [f"--compilation_mode={mode}" for mode in modes[-1:]]
        record = {"toolchain": self._toolchain, "paths": paths, "options": words}
        changes = []
        if self._record and self._record["toolchain"] != self._toolchain:
            changes = _changed_values(self._record["toolchain"], self._toolchain)
        elif self._record:
            changes = [
                f"{name} differs" for name in _SEARCH_PATHS if self._record["paths"].get(name) != paths.get(name)
            ]
            changes += _changed_options(self._record["options"], words)
        return NextBuild(self._file, record, tuple(changes))


@dataclass(frozen=True)
class NextBuild:
    """A build that is about to start. As a recipe's `incremental`, it leaves the record for the one after it."""

    file: Path | None
    content: Mapping[str, object]
    #: The differences from the last build for which Bazel compiles everything again.
    changes: tuple[str, ...]

    def warnings(self) -> list[str]:
        if not self.changes:
            return []
        listed = list(self.changes[:_MAX_LISTED])
        if len(self.changes) > _MAX_LISTED:
            listed.append(f"and {len(self.changes) - _MAX_LISTED} more")
        return [f"Bazel will compile everything again, because of a change since the last build: {'; '.join(listed)}"]

    def has_work(self) -> bool:
        return True  # Only Bazel knows.

    def start(self) -> None:
        # At the start, since the build that has to be resumed is the one that was killed.
        if self.file:
            cache.write_json(self.file, {**self.content, "has_ended": False})

    def record(self) -> None:
        if self.file:
            cache.write_json(self.file, {**self.content, "has_ended": True})

    def changed_inputs(self) -> list[Path]:
        return []

    def prepare_next_build(self) -> None:
        """There is nothing to prepare."""


def _describe_toolchain(plan: Plan) -> dict[str, str]:
    described = {}
    for kind, install in plan.selected.items():
        if kind not in _DRIVERS:
            described[title(kind)] = f"{install.version} ({install.path})"
    if plan.gpu_archs:
        described["GPU"] = ",".join(map(str, plan.gpu_archs))
    if plan.cpu_arch:
        described["CPU"] = plan.cpu_arch
    return described


def _affects_compiles(option: bazelrc.Option) -> bool:
    is_search_path = option.name == "--action_env" and option.value.partition("=")[0] in _SEARCH_PATHS
    return option.name in _COMPILE_OPTIONS and not is_search_path


def _changed_values(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changes = []
    for name in dict.fromkeys([*before, *now]):
        if before.get(name) != now.get(name):
            changes.append(f"{name} was {before.get(name, 'not set')}, and is {now.get(name, 'not set')}")
    return changes


def _changed_options(before: Sequence[str], now: Sequence[str]) -> list[str]:
    added = [f"{option} is new" for option in dict.fromkeys(now) if option not in before]
    return added + [f"{option} is gone" for option in dict.fromkeys(before) if option not in now]
