"""A library's include folders, defines, libraries and flags: those of its build files that still apply.

TensorFlow's and the toolkit's paths, the C++ standard, the ABI and the architectures come from the plan instead.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from kitlock.config.settings import DEFINE, LibrarySettings
from kitlock.knowledge.system_headers import (
    BUNDLED_TOOLKIT_PREFIX,
    SystemHeader,
    provider_of,
    system_header,
    system_headers,
)
from kitlock.projects.op.infer.roles import ProjectSources
from kitlock.projects.op.infer.targets import DeclaredTarget
from kitlock.sources.includes import Include
from kitlock.util.log import Logger

log = Logger(__name__)

Item = TypeVar("Item")

DEFINES_OF_THE_PLAN = re.compile(r"_GLIBCXX_USE_CXX11_ABI|GOOGLE_CUDA|NDEBUG|EIGEN_MAX_ALIGN_BYTES|__CUDA\w*")
#: A switch such as HAVE_CUDA or GPU_ENABLED follows the device, whatever condition a build file puts it under.
_GPU_SWITCH = re.compile(r"\w*(CUDA|GPU)(_?(ENABLED?|SUPPORT|AVAILABLE|FOUND|MODE|BUILD|ON))?_*(=[01])?")
_NO_GPU_SWITCH = re.compile(r"(^|_)(NO|DISABLE|WITHOUT|SKIP)_?(CUDA|GPU)")
#: The libraries that the plan supplies, or that would clash with TensorFlow's own copies.
LIBRARIES_OF_THE_PLAN = re.compile(
    r":?_?(lib)?(py(wrap_)?)?tensorflow.*|cudart\w*|cuda|culibos|stdc\+\+|c\+\+|gcc\w*|c|m|dl|rt|pthread|gomp"
    r"|protobuf.*|nsync\w*|absl\w*|python.*"
)
#: A project's own copy of one of these headers would disagree with the one in the installed TensorFlow.
_HEADERS_OF_THE_PLAN = ("Eigen/Core", "tensorflow/core/framework/op.h", "absl/base/config.h")
#: The flags that change what code means or what a compiler accepts.
_KEPT_CXX_FLAGS = ("-fpermissive", "-ffast-math", "-fcx-limited-range", "-fno-strict-aliasing", "-fms-extensions")
_KEPT_NVCC_FLAGS = {
    "--use_fast_math": "--use_fast_math", "-use_fast_math": "--use_fast_math",
    "--expt-extended-lambda": "--expt-extended-lambda", "-expt-extended-lambda": "--expt-extended-lambda",
    "--extended-lambda": "--expt-extended-lambda",
}  # fmt: skip
_INSTRUCTION_SET_FLAG = re.compile(r"-m(avx|sse|ssse|fma|f16c|bmi|popcnt)[\w.]*|-march=native")


def infer_options(
    name: str, paths: Sequence[Path], target: DeclaredTarget | None, sources: ProjectSources
) -> LibrarySettings:
    """Return the options of the library `name`, which has these sources, and which a build file may have described."""
    root = sources.tree.root
    return _OptionChooser(name, paths, target or DeclaredTarget(root, root), sources).settings()


def undecided_macros(targets: Iterable[DeclaredTarget]) -> set[str]:
    """Return the macros that build files define only under conditions that could not be worked out."""
    decided = set()
    undecided = set()
    for target in targets:
        for define, is_certain in target.defines.items():
            macro = define.partition("=")[0]
            if is_certain or _problem_with_define(define, is_certain) is None:
                decided.add(macro)
            elif macro.isidentifier() and not DEFINES_OF_THE_PLAN.fullmatch(macro):
                undecided.add(macro)
    return undecided - decided


def _problem_with_define(define: str, is_certain: bool) -> str | None:
    """Return why a build file's define is never passed on, or None if it may be."""
    macro = define.partition("=")[0]
    if not DEFINE.fullmatch(define) or not define.isprintable():
        return "it is not a valid define"
    if DEFINES_OF_THE_PLAN.fullmatch(macro):
        return "it depends on the toolchain"
    is_gpu_switch = _GPU_SWITCH.fullmatch(define) is not None
    if _NO_GPU_SWITCH.search(macro) or (is_gpu_switch and define.endswith("=0")):
        return "it would turn the GPU code off"
    if not is_certain and not is_gpu_switch:
        return "it is under a condition that could not be worked out"
    return None


class _OptionChooser:
    """Compares one library's build file with what its sources and headers use."""

    def __init__(self, name: str, paths: Sequence[Path], target: DeclaredTarget, sources: ProjectSources) -> None:
        self._name = name
        self._target = target
        self._sources = sources
        self._root = sources.tree.root
        self._declared_dirs = self._usable_include_dirs()
        graph = sources.graph_with([*self._declared_dirs, self._root]) if self._declared_dirs else sources.graph
        self._reach = graph.reach(paths)

    def settings(self) -> LibrarySettings:
        defines, gpu_defines = self._defines()
        library_dirs, prebuilt = self._prebuilt_libraries()
        libraries = _unique([*prebuilt, *self._archives(), *self._system_libraries()])
        self._log_unlinked(libraries)
        cxx_flags, nvcc_flags = self._flags()
        link_flags = []
        if self._uses_openmp():
            log.debug("%s gets -fopenmp: its sources use OpenMP", self._name)
            cxx_flags.insert(0, "-fopenmp")
            nvcc_flags.insert(0, "-Xcompiler=-fopenmp")
            link_flags.append("-fopenmp")
        return LibrarySettings(
            include_dirs=self._relative(self._include_dirs()),
            defines=defines,
            gpu_defines=gpu_defines,
            library_dirs=self._relative(library_dirs),
            libraries=libraries,
            cxx_flags=(*cxx_flags, *self._forced_include_flags()),
            nvcc_flags=_unique(nvcc_flags),
            link_flags=tuple(link_flags),
        )

    def _log_kept(self, kind: str, option: str | Path) -> None:
        log.debug("%s gets the %s %s from %s", self._name, kind, option, self._target.origin_of(option))

    def _log_dropped(self, kind: str, option: str | Path, reason: str) -> None:
        origin = self._target.origin_of(option)
        log.debug("%s does not get the %s %s from %s: %s", self._name, kind, option, origin, reason)

    def _relative(self, paths: Iterable[Path]) -> tuple[str, ...]:
        return _unique(map(self._sources.tree.shown, paths))

    def _usable_include_dirs(self) -> list[Path]:
        """Return the build files' include folders that are inside the project, or in the repository around it."""
        top = _repository_around(self._root)
        usable = []
        for folder in dict.fromkeys(self._target.include_dirs):
            if not folder.is_relative_to(top):
                self._log_dropped("include folder", folder, "it is outside the project")
            elif not os.path.isdir(folder):
                self._log_dropped("include folder", folder, "it does not exist")
            elif any(os.path.exists(folder / header) for header in _HEADERS_OF_THE_PLAN):
                self._log_dropped("include folder", folder, "its headers would hide the installed TensorFlow's")
            else:
                usable.append(folder)
        return usable

    def _include_dirs(self) -> list[Path]:
        """Return the folders through which an include is found: the build files' first, in their order."""
        folders = []
        for folder in dict.fromkeys([*self._declared_dirs, *self._reach.folders]):
            if folder == self._root:
                continue
            if folder not in self._reach.folders:
                self._log_dropped("include folder", folder, "no include is found through it")
                continue
            if folder in self._declared_dirs:
                self._log_kept("include folder", folder)
            else:
                log.debug("%s gets the include folder %s: it has a header that is included", self._name, folder)
            folders.append(folder)
        return folders

    def _defines(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the defines for every build, and those for a GPU build alone. A macro's first value counts."""
        always: dict[str, str] = {}
        on_gpu: dict[str, str] = {}
        for define, is_certain in self._target.defines.items():
            macro = define.partition("=")[0]
            chosen = on_gpu if _GPU_SWITCH.fullmatch(define) else always
            problem = _problem_with_define(define, is_certain)
            if problem:
                self._log_dropped("define", define, problem)
            # It is Eigen's headers that test EIGEN_USE_THREADS.
            elif macro != "EIGEN_USE_THREADS" and not self._contains_text(macro):
                self._log_dropped("define", define, "no source or header mentions it")
            elif macro in chosen:
                self._log_dropped("define", define, "it has an earlier value")
            else:
                self._log_kept("define", define)
                chosen[macro] = define
        return tuple(always.values()), tuple(on_gpu.values())

    def _flags(self) -> tuple[list[str], list[str]]:
        """Return the build files' flags that are kept for the C++ compiler, and those for nvcc."""
        flags = _unique(self._target.flags)
        cxx_flags = [flag for flag in flags if flag in _KEPT_CXX_FLAGS]
        if self._includes_header(r"\w*intrin\.h"):
            cxx_flags += [flag for flag in flags if _INSTRUCTION_SET_FLAG.fullmatch(flag)]
        nvcc_flags = [flag for flag in flags if flag in _KEPT_NVCC_FLAGS]
        for flag in (*cxx_flags, *nvcc_flags):
            self._log_kept("flag", flag)
        return cxx_flags, [_KEPT_NVCC_FLAGS[flag] for flag in nvcc_flags]

    def _uses_openmp(self) -> bool:
        if self._includes_header(r"omp\.h"):
            return True
        return "-fopenmp" in self._target.flags and self._uses_name("omp")

    def _forced_include_flags(self) -> list[str]:
        flags = []
        for path in dict.fromkeys(self._target.forced_includes):
            if path.is_relative_to(self._root) and os.path.isfile(path):
                self._log_kept("forced include", path)
                flags += ["-include", self._sources.tree.shown(path)]
            else:
                self._log_dropped("forced include", path, "it is not a file of the project's")
        return flags

    def _prebuilt_libraries(self) -> tuple[list[Path], list[str]]:
        """Return the folders and the names of the linked libraries that the project carries as files."""
        own_folders = [folder for folder in _unique(self._target.library_dirs) if folder.is_relative_to(self._root)]
        folders = []
        names = []
        for name in _unique(self._target.libraries):
            if LIBRARIES_OF_THE_PLAN.fullmatch(name):
                continue
            for folder in own_folders:
                if os.path.isfile(folder / f"lib{name}.so") or os.path.isfile(folder / f"lib{name}.a"):
                    self._log_kept("library folder", folder)
                    self._log_kept("library", name)
                    folders.append(folder)
                    names.append(name)
        return folders, names

    def _archives(self) -> tuple[str, ...]:
        archives = self._relative(path for path in self._target.inputs if path.is_relative_to(self._root))
        for archive in archives:
            self._log_kept("archive", archive)
        return archives

    def _system_libraries(self) -> list[str]:
        """Return each library whose header is included, under the names that the build files give it."""
        declared = [name for name in _unique(self._target.libraries) if _is_system_library_name(name)]
        # For each library, the header that calls for it.
        headers: dict[str, str] = {}
        unknown_header = None
        for include in (*self._reach.external, *self._vendored_includes()):
            row = system_header(include.name)
            if row:
                for library in self._libraries_for(include, row, declared):
                    headers.setdefault(library, include.name)
            elif include.is_certain and not include.name.startswith(("third_party/", "cuda/")):
                unknown_header = include.name
        # A library that the table lacks may well be the one with a header that the table lacks.
        if unknown_header:
            for library in declared:
                if not any(row.is_linked_as(library) for row in system_headers()):
                    headers.setdefault(library, unknown_header)
        for library, header in headers.items():
            if library in declared:
                self._log_kept("library", library)
            else:
                log.debug("%s gets the library %s: it includes %s", self._name, library, header)
        return list(headers)

    def _libraries_for(self, include: Include, row: SystemHeader, declared: Sequence[str]) -> Sequence[str]:
        """Return what has to be linked for one include of a known library's header."""
        declared_names = [name for name in declared if row.is_linked_as(name)]
        if not include.is_certain and not declared_names:
            return ()
        # Linking a part of the toolkit also makes the solver look for a toolkit that has its header.
        is_toolkit_component = row.provider == "toolkit" and not include.name.startswith(BUNDLED_TOOLKIT_PREFIX)
        if row.calls and not is_toolkit_component and not self._uses_name(row.calls):
            return ()
        if declared_names:
            return declared_names
        is_header_only_copy = include.target is not None and not self._target.libraries
        return () if is_header_only_copy else row.libraries

    def _vendored_includes(self) -> list[Include]:
        """Return the includes of a system library's headers that the project carries. It may still link the library."""
        found = []
        for file, is_certain in self._reach.files.items():
            for include in self._sources.graph.includes(file):
                if include.folder and provider_of(include.name) == "system":
                    found.append(include._replace(is_certain=include.is_certain and is_certain))
        return found

    def _log_unlinked(self, linked: Sequence[str]) -> None:
        for name in _unique(self._target.libraries):
            if LIBRARIES_OF_THE_PLAN.fullmatch(name):
                self._log_dropped("library", name, "TensorFlow or the toolchain supplies it")
            elif name not in linked:
                self._log_dropped("library", name, "no header from outside the project calls for it")

    def _uses_name(self, pattern: str) -> bool:
        """Whether the code of a source or header, outside its comments, has a name that matches."""
        expression = re.compile(rf"\b(?:{pattern})\b")
        for file in self._reach.files:
            may_have_name = expression.search(self._sources.cache[file].text)
            if may_have_name and any(map(expression.fullmatch, self._sources.outline(file).name_counts)):
                return True
        return False

    def _contains_text(self, text: str) -> bool:
        return any(text in self._sources.cache[file].text for file in self._reach.files)

    def _includes_header(self, pattern: str) -> bool:
        return any(include.is_certain and re.fullmatch(pattern, include.name) for include in self._reach.external)


def _is_system_library_name(name: str) -> bool:
    return re.fullmatch(r"[\w+.-]+", name) is not None and not LIBRARIES_OF_THE_PLAN.fullmatch(name)


def _repository_around(root: Path) -> Path:
    """Return the top of the git repository that holds a project, or else the project's own folder."""
    for folder in (root, *root.parents):
        if os.path.exists(folder / ".git"):
            return folder
    return root


def _unique(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))
