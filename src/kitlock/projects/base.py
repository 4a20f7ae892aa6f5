"""What every kind of project provides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from kitlock.model.install import Inventory, Kind
from kitlock.model.libraries import LibraryTarget
from kitlock.model.pin import Device, Pin
from kitlock.model.plan import Plan
from kitlock.model.profile import RELEASE, CudaCompiler, Profile
from kitlock.model.request import BuildVariant
from kitlock.model.work import Recipe

if TYPE_CHECKING:
    from kitlock.model.downloads import Bundle

Purpose = Literal["env", "configure", "build"]


class PlanContext(NamedTuple):
    """The machine and the user's choices, from which a project derives its build variants."""

    inventory: Inventory
    pins: tuple[Pin, ...]
    purpose: Purpose
    #: The device that the user has asked for, now or when the lock was written.
    device: Device | None = None
    #: Under `--locked`, the kinds that the lock has. None where the lock may change.
    frozen_kinds: frozenset[Kind] | None = None
    cuda_compiler: CudaCompiler = "nvcc"

    def may_add(self, kind: Kind) -> bool:
        """Whether a tool that the build could do without may join the plan."""
        return self.frozen_kinds is None or kind in self.frozen_kinds


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    """What a recipe needs to know beyond the plan."""

    purpose: Purpose
    #: The user's variables, from which a step's are derived.
    environ: Mapping[str, str]
    #: Extra arguments for the project's build tool.
    arguments: tuple[str, ...] = ()
    offline: bool = False
    #: Where a Bazel build looks for its downloads first.
    bundle: Bundle | None = None
    #: True to put a library in its place even over a file that is tracked, or that kitlock did not make.
    replaces: bool = False
    #: True under `--root`, where the chosen programs cannot be started.
    is_for_another_machine: bool = False
    profile: Profile = RELEASE
    #: The library of TensorFlow's to build instead of its wheel, and the folder that the user has named for it.
    library: LibraryTarget | None = None
    prefix: Path | None = None


class Project(Protocol):
    """A recognised project. Its adapter only returns data: `builder` writes the files and runs the programs."""

    @property
    def kind(self) -> str:
        """The name of the project's kind in messages and JSON, such as `op`."""

    @property
    def trusts_lock(self) -> bool:
        """Whether planning may look only at the locked installs for as long as they fit, which makes it quicker."""

    @property
    def work_dir(self) -> Path:
        """The folder for the build log, and for the file lock that keeps two runs apart."""

    def variants(self, context: PlanContext) -> Sequence[BuildVariant]:
        """Return the variants in which the project can be built, the best first."""

    def recipe(self, plan: Plan, context: BuildContext) -> Recipe:
        """Return the files to write and the steps to run, to build the project with a plan's toolchain."""
