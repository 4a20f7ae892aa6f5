"""What the solver answers: a Plan or a Conflict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from kitlock.model.gpu import GpuArch
from kitlock.model.install import COMPILERS, Compiler, Host, Install, Kind, Level
from kitlock.model.profile import CpuTarget, CudaCompiler

AnInstall = TypeVar("AnInstall", bound=Install)

ConflictCode = Literal[
    "no-tensorflow",  # The Python has no TensorFlow, which kitlock never installs.
    "not-found",  # There is no install of a kind that the project needs.
    "no-match",  # No install matches a pin.
    "offline",  # Only a download would fit.
    "incompatible",  # The installs do not go together, or do not suit the machine.
]


def is_offer(install: Install | None) -> bool:
    """Whether a candidate is one that `kitlock install` would have to fetch."""
    return install is not None and install.availability == "installable"


@dataclass(frozen=True)
class Finding:
    """A rule's verdict on a set of versions, with the source of the rule."""

    rule: str
    message: str
    source: str
    #: `curable` is a known break that kitlock cures, which counts against no verdict.
    level: Level | Literal["curable"] = "hard"
    #: The message without its reason, if it gives one.
    brief: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A set of installs that fit together, and why each was chosen."""

    host: Host
    selected: Mapping[Kind, Install]
    #: Keyed by kind, and by `device` and `gpu_arch`.
    reasons: Mapping[str, str]
    gpu_archs: tuple[GpuArch, ...] = ()
    warnings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    #: What prevented a GPU build, where this is a CPU build for that reason alone.
    gpu_fallback: Conflict | None = None
    #: The optional parts of the CUDA toolkit that the build uses, such as cuBLAS.
    cuda_components: tuple[str, ...] = ()
    #: What compiles an op's kernels.
    cuda_compiler: CudaCompiler = "nvcc"
    #: The name for `-march`. None leaves that to the compiler.
    cpu_arch: str | None = None
    #: What that name means to the compiler.
    cpu_target: CpuTarget | None = None

    @property
    def uses_gpu(self) -> bool:
        return "cuda" in self.selected

    @property
    def runs_here(self) -> bool:
        """False where this machine's processor is known to lack instructions that the result may have."""
        return not (self.cpu_target and self.cpu_target.lacking)

    @property
    def compiler(self) -> Compiler:
        """The selected host compiler."""
        kinds = [kind for kind in COMPILERS if kind in self.selected]
        return self.require(kinds[0], Compiler)

    def require(self, kind: Kind, shape: type[AnInstall]) -> AnInstall:
        """The selected install of a kind, as the subclass that holds its details."""
        install = self.selected[kind]
        assert isinstance(install, shape)
        return install

    the = require  # The released name.


@dataclass(frozen=True)
class ConflictParty:
    """One install's part in a conflict: why it is involved, and what it demands or lacks."""

    install: Install
    why: str
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A change of options. The solver has succeeded with each one that a `Conflict` lists."""

    why: str
    pins: Mapping[Kind, str] = field(default_factory=dict)
    gpu_arch: str | None = None
    cpu: bool = False
    #: True where the changed options are for `install`, after which the command that failed works.
    install: bool = False
    cuda_compiler: CudaCompiler | None = None


@dataclass(frozen=True)
class OptionHint:
    """A note that ends by naming an option, which a front end other than the command line spells in its own way."""

    lead: str
    option: str
    metavar: str = ""

    def __str__(self) -> str:
        return f"{self.lead} --{self.option} {self.metavar}".rstrip()


@dataclass(frozen=True, kw_only=True)
class Conflict:
    """Constraints that cannot all be met. Without any one of `demands`, the rest could be."""

    summary: str
    demands: tuple[str, ...]
    sides: tuple[ConflictParty, ...] = ()
    fixes: tuple[Fix, ...] = ()
    notes: tuple[str, ...] = ()
    code: ConflictCode = "incompatible"
    #: One of the `notes`, in parts.
    option_hint: OptionHint | None = None
