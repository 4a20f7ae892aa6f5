"""One library of an op project: its settings, its sources and what they include."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kitlock.config.settings import EXT_SUFFIX, LibrarySettings
from kitlock.knowledge.system_headers import BUNDLED_TOOLKIT_PREFIX, provider_of
from kitlock.model.errors import InputError
from kitlock.model.install import Kind
from kitlock.projects.op.sources import is_gpu_source, listed_sources, matching
from kitlock.projects.op.tree import Skip
from kitlock.projects.support.macros import device_macros, macro_name, with_defines
from kitlock.projects.support.plain_paths import is_plain
from kitlock.sources.conditions import Macros
from kitlock.sources.includes import IncludeGraph, Reach, SourceCache

#: The entries of `libraries` that are installs in their own right, which the solver chooses.
LIBRARY_KINDS: dict[str, Kind] = {"cudnn": "cudnn", "nccl": "nccl", "nvinfer": "tensorrt", "mpi": "mpi"}
_LONGEST_DEFINE_FLAG = 1000


@dataclass(frozen=True)
class OpLibrary:
    """A shared library of ops. The paths in its settings are relative to `directory`."""

    name: str
    directory: Path
    settings: LibrarySettings
    sources: tuple[Path, ...]
    #: The Python package that the library will be in.
    package: Path | None = None
    #: The folders that were passed over in the search for its sources.
    skipped: Mapping[Path, Skip] = field(default_factory=dict, compare=False)

    @classmethod
    def listed(cls, directory: Path, settings: LibrarySettings, name: str, package: Path | None = None) -> OpLibrary:
        """Return the library whose settings list its sources."""
        sources, skipped = listed_sources(directory, settings)
        return cls(settings.name or name, directory, settings, sources, package, skipped)

    @cached_property
    def include_dirs(self) -> Sequence[Path]:
        folders = [Path(os.path.normpath(self.directory / folder)) for folder in self.settings.include_dirs]
        return list(dict.fromkeys([*folders, self.directory]))

    @property
    def library_dirs(self) -> list[Path]:
        return [self.directory / folder for folder in self.settings.library_dirs]

    @cached_property
    def cuda_sources(self) -> set[Path]:
        """The sources that nvcc compiles in a GPU build."""
        by_suffix = {source for source in self.sources if is_gpu_source(source)}
        return by_suffix | matching(self.directory, self.sources, self.settings.cuda_sources)

    def sources_for(self, on_gpu: bool) -> list[Path]:
        """Return the sources of a GPU build, or of a CPU build."""
        if not on_gpu:
            return [source for source in self.sources if not is_gpu_source(source)]
        excluded = matching(self.directory, self.sources, self.settings.gpu_exclude)
        return [source for source in self.sources if source not in excluded]

    def defines_for(self, on_gpu: bool) -> tuple[str, ...]:
        """Return the defines of a GPU build, or of a CPU build."""
        if on_gpu:
            return (*self.settings.defines, *self.settings.gpu_defines)
        return self.settings.defines

    def resolve(self, cache: SourceCache, macros: Macros, on_gpu: bool) -> ResolvedLibrary:
        """Follow the includes of the sources that a GPU build, or a CPU build, compiles."""
        sources = self.sources_for(on_gpu)
        graph = self._include_graph(cache, macros, on_gpu)
        return ResolvedLibrary(self, sources, self.defines_for(on_gpu), graph, graph.reach(sources))

    def _include_graph(self, cache: SourceCache, macros: Macros, on_gpu: bool) -> IncludeGraph:
        own_macros = with_defines(macros, self.defines_for(on_gpu), undefined=self.settings.gpu_defines)
        return IncludeGraph(cache, own_macros, self.include_dirs)

    def why_cuda_is_needed(self, cache: SourceCache) -> str | None:
        """Return why a build without the toolkit is certain to fail, if it is."""
        if not self.sources_for(on_gpu=False):
            return f"{self.name} has only GPU sources"
        # Flags may bring include folders that are not seen here.
        if any(flag.startswith(("-I", "-i")) for flag in self.settings.cxx_flags):
            return None
        for include in self.resolve(cache, device_macros(on_gpu=False), on_gpu=False).reach.external:
            if include.is_certain and _comes_only_with_cuda(include.name):
                return f"{include.file.name} includes {include.name}"
        return None

    def uses_system_headers(self, cache: SourceCache) -> bool:
        """Whether the sources include a library that comes from the system's package manager."""
        reach = self._include_graph(cache, device_macros(on_gpu=True), on_gpu=True).reach(self.sources)
        return any(include.is_certain and provider_of(include.name) == "system" for include in reach.external)

    def check_paths(self) -> None:
        """Raise InputError if a source, or a folder or library file that the settings name, is not there."""
        directory = self.directory
        settings = self.settings
        for source in self.sources:
            if not os.path.isfile(source):
                hint = "if it is a broken link, mend or remove it, or add it to 'exclude'"
                raise InputError(f"the source {source} is not a file", hint=hint)
        for key, names in (("include-dirs", settings.include_dirs), ("library-dirs", settings.library_dirs)):
            for name in names:
                if not (directory / name).is_dir():
                    raise InputError(f"'{key}' has {name!r}, but {directory / name} is not a folder")
        for name in settings.libraries:
            if name.startswith("-"):
                raise InputError(
                    f"'libraries' has {name!r}", hint="write the bare name, as in \"m\"; flags go in 'link-flags'"
                )
            if "/" in name and not (directory / name).is_file():
                raise InputError(f"'libraries' has {name!r}, but {directory / name} is not a file")


class ResolvedLibrary(NamedTuple):
    """A library as one build compiles it, for the GPU or for the CPU."""

    library: OpLibrary
    sources: Sequence[Path]
    defines: tuple[str, ...]
    graph: IncludeGraph
    #: All that the sources include, directly or not.
    reach: Reach

    @property
    def defines_in_a_header(self) -> list[str]:
        """The defines that nvcc would split at commas or let a shell expand, or that are too long for a command."""
        return [
            text for text in self.defines if len(text) > _LONGEST_DEFINE_FLAG or not is_plain(text.replace("=", ""))
        ]


def _comes_only_with_cuda(header: str) -> bool:
    if provider_of(header) not in ("toolkit", "nvidia"):
        return False
    return not header.startswith(BUNDLED_TOOLKIT_PREFIX) and not Path("/usr/include", header).exists()


def default_name(folder: Path) -> str:
    """Return the name for a library that is named after its folder."""
    return re.sub(r"\W+", "_", folder.name).strip("_") or "ops"


def names_a_file(output: str) -> bool:
    """Whether an `output` is the library's own path, and not that of its folder."""
    return output.endswith(EXT_SUFFIX) or re.search(r"\.(so|dylib)(\.[0-9.]+)?$", output) is not None


def merge_settings(given: LibrarySettings, inferred: LibrarySettings) -> LibrarySettings:
    """Return inferred settings with the user's on top. Lists are joined, and the user's value of a macro wins."""
    given_macros = {macro_name(define) for define in (*given.defines, *given.gpu_defines)}

    def not_given(defines: Sequence[str]) -> list[str]:
        return [define for define in defines if macro_name(define) not in given_macros]

    return inferred._replace(
        name=given.name or inferred.name,
        standard=given.standard,
        output=given.output or inferred.output,
        defines=(*given.defines, *not_given(inferred.defines)),
        gpu_defines=(*given.gpu_defines, *not_given(inferred.gpu_defines)),
        gpu_exclude=(*given.gpu_exclude, *inferred.gpu_exclude),
        cuda_sources=(*given.cuda_sources, *inferred.cuda_sources),
        include_dirs=(*given.include_dirs, *inferred.include_dirs),
        library_dirs=(*given.library_dirs, *inferred.library_dirs),
        libraries=tuple(dict.fromkeys((*given.libraries, *inferred.libraries))),
        # Of two flags the later counts.
        cxx_flags=(*inferred.cxx_flags, *given.cxx_flags),
        nvcc_flags=(*inferred.nvcc_flags, *given.nvcc_flags),
        link_flags=(*inferred.link_flags, *given.link_flags),
    )
