"""Which of a project's build variants to try, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kitlock.model.install import COMPILERS, GPU_KINDS, Inventory, Kind
from kitlock.model.request import BuildVariant, Request


class _Rank(NamedTuple):
    """The sort key of a variant. The lowest is tried first."""

    is_cpu: bool
    compiler_is_not_locked: bool
    #: The rank of the strongest Preference for a compiler of the variant's kind.
    compiler_preference: float
    compiler_is_missing: bool


def rank_variants(inventory: Inventory, variants: Sequence[BuildVariant], request: Request) -> list[list[BuildVariant]]:
    """Return the variants that the request allows, best first, in groups within which the user has no preference."""
    allowed = _for_requested_device(variants, request)
    with_pinned_compiler = [variant for variant in allowed if _has_pinned_compiler(variant, request)]

    groups: dict[_Rank, list[BuildVariant]] = {}
    for variant in with_pinned_compiler or allowed:
        groups.setdefault(_rank(variant, inventory, request), []).append(variant)
    return [groups[rank] for rank in sorted(groups)]


def describe_variant(variant: BuildVariant) -> str:
    """Return a variant in words, as in "a GPU build with gcc"."""
    build = f"a {variant.device.upper()} build"
    compiler = _compiler_kind(variant)
    return f"{build} with {compiler}" if compiler else build


def _for_requested_device(variants: Sequence[BuildVariant], request: Request) -> list[BuildVariant]:
    if request.device:
        return [variant for variant in variants if variant.device == request.device]
    if "cuda" in request.locked and any(variant.device == "gpu" for variant in variants):
        # It may have been asked for in a project that shows no GPU code.
        return [variant for variant in variants if variant.device == "gpu"]
    defaults = [variant for variant in variants if variant.by_default]
    gpu_defaults = [variant for variant in defaults if variant.device == "gpu"]
    return gpu_defaults if any(_is_asked_for(variant, request) for variant in gpu_defaults) else defaults


def _is_asked_for(gpu_variant: BuildVariant, request: Request) -> bool:
    """Whether a pin names a part of a GPU build, which a fallback to the CPU would silently drop."""
    gpu_kinds = [kind for kind in (*gpu_variant.kinds, *gpu_variant.on_request) if kind in GPU_KINDS]
    return any(request.pinned(kind) for kind in gpu_kinds)


def _compiler_kind(variant: BuildVariant) -> Kind | None:
    for kind in variant.kinds:
        if kind in COMPILERS:
            return kind
    return None


def _has_pinned_compiler(variant: BuildVariant, request: Request) -> bool:
    compiler = _compiler_kind(variant)
    return compiler is not None and request.pinned(compiler)


def _rank(variant: BuildVariant, inventory: Inventory, request: Request) -> _Rank:
    compiler = _compiler_kind(variant)
    installs = inventory.of(compiler) if compiler else ()
    preference_ranks = [install.favour.rank for install in installs if install.favour]
    return _Rank(
        is_cpu=variant.device == "cpu",
        compiler_is_not_locked=compiler not in request.locked,
        compiler_preference=min(preference_ranks, default=float("inf")),
        compiler_is_missing=not installs,
    )
