"""One row of version knowledge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kitlock.model.install import KINDS, BuildTarget, Kind, Level
from kitlock.model.profile import CudaCompiler
from kitlock.model.version import VersionRange

#: What a row can speak of: the kinds, and facts that are fixed before solving.
SUBJECTS: tuple[str, ...] = (*KINDS, "gpu_arch", "glibc", "driver", "macos")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Where every `when` range holds, each `needs` range should too. With no `needs`, `when` is the fault."""

    id: str
    level: Level
    when: Mapping[str, VersionRange]
    source: str
    needs: Mapping[str, VersionRange] = field(default_factory=dict)
    why: str = ""
    builds: BuildTarget | None = None
    os: str | None = None
    machine: str | None = None
    #: The row gives way to an install that has this trait.
    waived_by: str | None = None
    #: The row is only for builds in which this compiles the kernels.
    cuda_compiler: CudaCompiler | None = None


class Lift(NamedTuple):
    """Versions of a kind that the rules with this id call a risk, and that a cure makes safe."""

    rule: str
    kind: Kind
    versions: VersionRange
