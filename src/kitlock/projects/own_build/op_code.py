"""What an op's sources ask of their build: the headers that they include, and the macros that they use."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.system_headers import provider_of
from kitlock.projects.op.infer.files import Place, read_project_file
from kitlock.projects.op.infer.libraries import Inference
from kitlock.projects.op.infer.options import DEFINES_OF_THE_PLAN, LIBRARIES_OF_THE_PLAN
from kitlock.projects.op.project import OpProject
from kitlock.projects.op.tree import Tree
from kitlock.projects.support.macros import device_macros, macro_name
from kitlock.sources.includes import Reach

#: The names of switches for what the plan decides: the device, the tools, their places and their flags.
_SWITCH_OF_THE_PLAN = re.compile(
    r"(\w+_)?(CUDA|GPU|ROCM|HIP|CPU)(_?(ONLY|SUPPORT|ENABLED?|AVAILABLE|FOUND|BUILD|MODE|OPS?|KERNELS?))?"
    r"|(\w+_)?(HOME|PATH|DIRS?|ROOT|PREFIX|ABI|ARCH(S|ITECTURES?|_LIST)?|CC|CXX|NVCC)|\w*FLAGS\w*|CMAKE_\w+",
    re.IGNORECASE,
)
#: A developer's aid, which leaves the op's results as they are.
_DEBUGGING_SWITCH = re.compile(r"DEBUG|VERBOSE|PROFIL|SANITI[SZ]E|COVERAGE", re.IGNORECASE)
_DIRECTIVES_WITH_MACROS = ("if", "ifdef", "ifndef", "elif", "define")


def is_real_option(name: str) -> bool:
    """Whether a build's variable may choose a feature of the op, and not just the toolchain or debugging."""
    return not _SWITCH_OF_THE_PLAN.fullmatch(name) and not _DEBUGGING_SWITCH.search(name)


def is_library_of_the_plan(name: str) -> bool:
    """Whether TensorFlow or the toolchain supplies a library, or a CMake target such as `Threads::Threads`."""
    package = name.lower().partition("::")[0]
    return package in ("threads", "openmp") or LIBRARIES_OF_THE_PLAN.fullmatch(package) is not None


def shown(place: Place, tree: Tree) -> str:
    return f"{tree.shown(place.file)}:{place.line}"


def first_mention(word: str, files: Iterable[Path]) -> Place | None:
    """Return the first line of these build files that has a word, or defines it with `-D`, outside a comment."""
    pattern = re.compile(rf"[^#]*(\b|-D){re.escape(word)}\b")
    for file in files:
        for number, line in enumerate(read_project_file(file).split("\n"), 1):
            if word in line and pattern.match(line):
                return Place(file, number)
    return None


class OpCode:
    """The sources of a project's inferred libraries. Each question is answered only when it is asked."""

    def __init__(self, project: OpProject, inference: Inference) -> None:
        self.tree = inference.tree
        self.modules = inference.modules
        self.libraries = project.libraries
        self.sources = {source for library in project.libraries for source in library.sources}
        #: The sources that register an op or a kernel.
        self.registering = self.sources.intersection(inference.sources.registering)
        self._inference = inference
        self._cache = project.cache

    @cached_property
    def _reaches(self) -> list[Reach]:
        macros = device_macros(on_gpu=True)
        return [library.resolve(self._cache, macros, on_gpu=True).reach for library in self.libraries]

    @cached_property
    def files(self) -> set[Path]:
        """The sources, and the project's headers that they include."""
        return self.sources.union(*(reach.files for reach in self._reaches))

    @cached_property
    def missing_headers(self) -> list[str]:
        """The headers that are certain to be included, and that neither the project nor the toolchain has."""
        names = {include.name for reach in self._reaches for include in reach.external if include.is_certain}
        return sorted(name for name in names if provider_of(name) in (None, "system"))

    @cached_property
    def _given_macros(self) -> set[str]:
        """The macros that the user's settings define."""
        given: set[str] = set()
        for library, inferred in zip(self.libraries, self._inference.libraries, strict=True):
            inferred_defines = {*inferred.settings.defines, *inferred.settings.gpu_defines}
            given.update(macro_name(define) for define in set(library.defines_for(on_gpu=True)) - inferred_defines)
        return given

    def uses(self, macro: str) -> bool:
        """Whether the code depends on a macro that neither the plan nor the settings decide."""
        if DEFINES_OF_THE_PLAN.fullmatch(macro) or _SWITCH_OF_THE_PLAN.fullmatch(macro) or macro in self._given_macros:
            return False
        if self._is_in_a_directive(macro):
            return True
        return any(self._inference.sources.outline(file).name_counts[macro] for file in self._files_with(macro))

    def needs(self, macro: str) -> bool:
        """Whether the code uses a macro, and has no way to do without it."""
        is_guarded = re.compile(rf"#\s*(ifn?def|define)\s+{macro}\b|\bdefined[\s(]+{macro}\b").search
        return self.uses(macro) and not any(is_guarded(self._cache[file].text) for file in self._files_with(macro))

    def _files_with(self, text: str) -> list[Path]:
        return [file for file in self.files if text in self._cache[file].text]

    def _is_in_a_directive(self, macro: str) -> bool:
        for file in self._files_with(macro):
            for directive in self._cache[file].directives:
                if directive.name in _DIRECTIVES_WITH_MACROS and macro in re.findall(r"\w+", directive.argument):
                    return True
        return False
