"""GPU architectures: which one a card has, which CUDA knows a suffix, and which to use when none is named."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from kitlock.knowledge.rules import builtin_rules
from kitlock.knowledge.schema import Regex, load_table
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Install, Kind
from kitlock.model.version import Version, VersionRange


@dataclass(frozen=True)
class CardNames:
    """For each architecture, a pattern for whole words of the names that nvidia-smi prints."""

    patterns: Mapping[Version, Regex]
    source: str


@dataclass(frozen=True)
class SuffixRefusal:
    """The releases of a tool in TensorFlow's own build that cannot parse a suffix."""

    kind: Kind
    versions: VersionRange
    source: str


@dataclass(frozen=True)
class ArchSuffix:
    """The letter in `90a` or `100f`, with the first CUDA and the first architecture that have it."""

    letter: Literal["a", "f"]
    first_cuda: Version
    first_arch: Version
    source: str
    refused_by: tuple[SuffixRefusal, ...] = ()


@dataclass(frozen=True)
class ArchList:
    """Architectures that kitlock chooses from."""

    archs: tuple[Version, ...]
    source: str


@dataclass(frozen=True)
class GpuTable:
    """The contents of `gpus.toml`."""

    names: CardNames
    suffixes: tuple[ArchSuffix, ...]
    common: ArchList
    ptx_fallbacks: ArchList


@cache
def gpu_table() -> GpuTable:
    return load_table("gpus", GpuTable)


def architecture_of(card_name: str) -> GpuArch | None:
    """Return the architecture of a card, for drivers that are too old to report it."""
    for arch, pattern in gpu_table().names.patterns.items():
        if re.search(rf"\b({pattern})\b", card_name, re.IGNORECASE):
            return GpuArch.parse(arch.text)
    return None


def arch_suffix(letter: str) -> ArchSuffix:
    """Return the row for the suffix of an architecture."""
    return next(row for row in gpu_table().suffixes if row.letter == letter)


def known_architectures(cuda: Install) -> list[GpuArch]:
    """Return the architectures that a toolkit compiles for, by its own list or else by the rules."""
    ranges = [limit.accepts for limit in cuda.limits if limit.subject == "gpu_arch"]
    if not ranges:
        rules = [rule for rule in builtin_rules() if rule.id == "cuda-gpu-arch"]
        ranges = [rule.needs["gpu_arch"] for rule in rules if cuda.version in rule.when["cuda"]]
    return [GpuArch.parse(str(version)) for accepted in ranges for version in accepted.bounds]


def common_archs() -> list[GpuArch]:
    """Return the architectures to build for when neither the user, the machine nor TensorFlow names any."""
    return [GpuArch.parse(arch.text) for arch in gpu_table().common.archs]


def ptx_fallbacks() -> list[GpuArch]:
    """Return the PTX targets to suggest for a GPU that is newer than the toolkit, best first."""
    return [GpuArch.parse(f"compute_{arch}") for arch in gpu_table().ptx_fallbacks.archs]
