"""What a folder tells about the toolchain that its own build needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kitlock.config.settings import Settings
from kitlock.knowledge.own_builds import KnownBuild
from kitlock.model.errors import InputError
from kitlock.model.install import GPU_KINDS, Kind, components_named_in
from kitlock.model.request import BuildVariant
from kitlock.projects.base import PlanContext
from kitlock.projects.op.project import OpProject
from kitlock.projects.op.sources import is_gpu_source
from kitlock.projects.op.tree import Tree
from kitlock.projects.own_build.choice import default_file
from kitlock.projects.support.cmake_versions import CMakeNeeds, cmake_needs
from kitlock.projects.support.variants import op_variants
from kitlock.util.log import Logger

log = Logger(__name__)

_ANY_BUILD = BuildVariant(
    builds="ops",
    kinds=("python", "tensorflow", "cuda", "gcc"),
    on_request=("cudnn", "nccl", "tensorrt", "mpi"),
    prefers_system_compiler=True,
)


@dataclass(frozen=True)
class Survey:
    """A folder, with its op libraries where they could be inferred, and its row where kitlock knows the project."""

    directory: Path
    settings: Settings
    ops: OpProject | None = None
    known: KnownBuild | None = None

    @cached_property
    def tree(self) -> Tree:
        """The folder's files. A folder that is far too large to be a project counts as empty."""
        if self.ops and self.ops.inference:
            return self.ops.inference.tree
        with log.ignoring(InputError, doing=f"listing {self.directory}"):
            return Tree.walk(self.directory)
        return Tree(self.directory)

    @cached_property
    def cmake_files(self) -> list[Path]:
        files = self.tree.build_files
        return [file for file in files if file.name.lower() == "cmakelists.txt" or file.suffix == ".cmake"]

    @cached_property
    def cmake(self) -> CMakeNeeds:
        top_file = default_file(self.tree, "cmake")
        return cmake_needs(self.cmake_files, top_file.parent if top_file else self.directory)

    def variants(self, context: PlanContext, needs: Sequence[Kind] = ()) -> list[BuildVariant]:
        """Return the variants of the folder's own build. `needs` are the tools that it is certain to start."""
        variants = self.ops.variants(context) if self.ops and not self._is_described else self._any_variants(context)
        if "cuda" in needs:
            variants = _on_gpu_by_default(variants, "asked for by the command")
        return [self._with_tools(variant, context, needs) for variant in variants]

    @property
    def _is_described(self) -> bool:
        """Whether the project's row says what it needs, which is better than what inference makes of it."""
        return self.known is not None and bool(self.known.needs)

    def _any_variants(self, context: PlanContext) -> list[BuildVariant]:
        gpu_source = next(filter(is_gpu_source, self.tree.sources), None)
        kinds = (*_ANY_BUILD.kinds, *(self.known.gpu_needs if self.known else ()))
        components = components_named_in(" ".join(self.settings.libraries[0].libraries))
        on_gpu = replace(_ANY_BUILD, kinds=kinds, cuda_components=tuple(sorted(components)))
        variants = op_variants(context.inventory.host, on_gpu, gpu_source)
        if self.tree.sources:
            return variants
        return _on_gpu_by_default(variants, "the folder has no sources to go by, and a toolkit fits")

    def _with_tools(self, variant: BuildVariant, context: PlanContext, needs: Sequence[Kind]) -> BuildVariant:
        needed = [*(kind for kind in needs if kind not in GPU_KINDS), *(self.known.needs if self.known else ())]
        wanted = list(self.known.uses if self.known else ())
        if self.cmake_files:
            wanted.append("cmake")
        # A variable such as USE_BAZEL_VERSION is often set for every project, and so is no request.
        pinned = [
            pin.kind for pin in context.pins if pin.kind in ("cmake", "bazel") and pin.origin.source != "variable"
        ]
        required = [*variant.kinds, *needed, *pinned]
        optional = [kind for kind in wanted if kind not in required and context.may_add(kind)]
        return replace(
            variant,
            kinds=tuple(dict.fromkeys([*required, *optional])),
            if_available=variant.if_available.union(optional),
            rules=(*variant.rules, *self.cmake.rules, *(self.known.rules if self.known else ())),
        )


def _on_gpu_by_default(variants: Sequence[BuildVariant], why: str) -> list[BuildVariant]:
    for_gpu = [variant for variant in variants if variant.device == "gpu"]
    for_cpu = [variant for variant in variants if variant.device == "cpu"]
    return [
        variant if variant.by_default else replace(variant, by_default=True, why=why) for variant in for_gpu
    ] + for_cpu
