"""The variants that `install` solves for: a project's own, or made from the pins alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kitlock.model.install import COMPILERS, GPU_KINDS, Kind
from kitlock.model.request import BuildVariant


def with_pinned_kinds(variant: BuildVariant, pinned: Sequence[Kind]) -> BuildVariant:
    """Add the pinned kinds to a variant, so that they are installed even where the build has no use for them."""
    added = []
    for kind in pinned:
        if kind not in COMPILERS and (variant.device == "gpu" or kind not in GPU_KINDS):
            added.append(kind)
    return replace(variant, on_request=(*variant.on_request, *added))


def variants_for_pins(pinned: Sequence[Kind], cuda_components: Sequence[str]) -> list[BuildVariant]:
    """A GPU and a CPU variant that need the pinned kinds and nothing else."""
    gpu_variant = BuildVariant(
        builds="tensorflow",
        kinds=("cuda", *(kind for kind in pinned if kind != "cuda")),
        # A library by itself goes with an installed toolkit, and brings none.
        if_available=frozenset() if "cuda" in pinned else frozenset(["cuda"]),
        cuda_components=tuple(cuda_components),
        by_default=any(kind in GPU_KINDS for kind in pinned),
    )
    cpu_variant = BuildVariant(builds="tensorflow", kinds=tuple(kind for kind in pinned if kind not in GPU_KINDS))
    return [gpu_variant, cpu_variant]
