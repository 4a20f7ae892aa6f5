"""Building the C, C++ or Lite library instead of the wheel: what Bazel is asked for, and what it leaves behind."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.builder.prefix.companions import read_library
from kitlock.builder.prefix.destination import check_destination, prefix_path
from kitlock.builder.prefix.manifest import Manifest
from kitlock.builder.prefix.package_files import package_file_paths
from kitlock.discovery import tensorflow as installed
from kitlock.discovery.machine import Machine
from kitlock.discovery.probes import ProbeCache
from kitlock.formats import bazelrc
from kitlock.formats.elf import Symbol
from kitlock.knowledge.libraries import FileReader, LibraryBuild, bazel_options, library_builds, library_table
from kitlock.knowledge.op_flags import op_flags
from kitlock.model.errors import BuildError, InputError
from kitlock.model.install import TensorFlow
from kitlock.model.libraries import CxxInterface, LibraryPackage, LibraryPrefix, LibraryTarget
from kitlock.model.plan import Plan
from kitlock.projects.base import BuildContext
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.bazel.arguments import split_arguments
from kitlock.projects.tensorflow.release import Release
from kitlock.sources.header_sets import files_under, header_closure
from kitlock.util.cache import probe_file
from kitlock.util.fs import read_text

_DEFAULT_PREFIX = f"{WORK_DIR}/prefix"
#: With one of these, the bazel-bin link does not lead to a new library.
_LEAVE_OLD_OUTPUT = ("--nobuild", "--symlink_prefix", "--experimental_convenience_symlinks")
#: This function takes a std::string, whose mangled name tells the ABI.
_ABI_FUNCTION = "_ZN10tensorflow12OpDefBuilder5InputE"


@dataclass(frozen=True)
class LibraryGoal:
    """One library of one release, and the prefix that it is for."""

    release: Release
    build: LibraryBuild
    prefix: Path
    notes: tuple[str, ...]

    @classmethod
    def of(cls, release: Release, plan: Plan, context: BuildContext) -> LibraryGoal | None:
        """Return what `--target` asks for, or None for the wheel. Raises InputError for what would fail hours later."""
        target = context.library
        if target is None:
            return None
        if own := split_arguments(context.arguments).targets:
            raise InputError(
                f"--target {target} chooses Bazel's targets, and {own[0]} is another",
                hint="leave out one of them, or join an option to its value with `=`",
            )
        for option in bazelrc.resolve_options([], plan.host.os, context.arguments):
            if option.name in _LEAVE_OLD_OUTPUT:
                raise InputError(f"with {option.name}, --target {target} would install what an earlier build has left")
        if plan.host.os != "linux":
            raise InputError(f"--target {target} works only on Linux", hint="name Bazel's own target after `--`")

        prefix = context.prefix or release.root / _DEFAULT_PREFIX
        notes = []
        if target == "lite" and plan.uses_gpu:
            notes.append("TensorFlow Lite has no use for CUDA; --cpu leaves it out")
        goal = cls(release, _find_build(release, target), prefix_path(prefix), tuple(notes))
        if context.purpose == "build" and not context.is_for_another_machine:
            paths = [*package_file_paths(target), f"lib/{Path(goal.build.library).name}"]
            paths += [f"include/{name}" for name in goal._find_headers(goal._header_names)]
            check_destination(goal.prefix, paths, Manifest.read(goal.prefix))
        return goal

    @property
    def labels(self) -> tuple[str, ...]:
        return self.build.labels

    @property
    def options(self) -> list[str]:
        """The options without which this release does not have the labels."""
        return bazel_options(self.build.target, self.release.version, _file_reader(self.release))

    @property
    def artifact(self) -> LibraryPrefix:
        return LibraryPrefix(self.prefix, self._find_package)

    @property
    def _header_names(self) -> list[str]:
        return list(self.build.headers or library_table().c_api.headers)

    def _find_headers(self, names: list[str]) -> dict[str, Path]:
        root = self.release.root
        headers = header_closure(names, [root, *(root / name for name in library_table().c_api.source_roots)])
        if names[0] not in headers:
            raise InputError(f"{root} has no {names[0]}, which --target {self.build.target} installs")
        return headers

    def _find_package(self) -> LibraryPackage:
        library = self._output(self.build.library)
        names = self._header_names
        if elf := read_library(library):
            names += [name for symbol, name in self.build.headers_by_symbol.items() if elf.exports(Symbol(symbol))]
        license_file = self.release.root / "LICENSE"
        return LibraryPackage(
            target=self.build.target,
            version=self.release.version,
            library=library,
            headers=self._find_headers(names),
            main_header=names[0],
            cxx=self._cxx_interface(library) if self.build.include else None,
            licenses=(license_file,) if license_file.is_file() else (),
        )

    def _cxx_interface(self, library: Path) -> CxxInterface:
        include = self._output(self.build.include)
        flags = op_flags(self._as_install(library))
        folders = [folder for pattern in self.build.include_dirs for folder in sorted(include.glob(pattern))]
        return CxxInterface(
            headers=files_under(include, include),
            include_dirs=tuple(folder.relative_to(include).as_posix() for folder in folders),
            standard=flags.standard,
            defines=("NDEBUG", *flags.defines) if _is_optimised(library) else flags.defines,
            stdlib_flags=flags.stdlib_flags,
        )

    def _as_install(self, library: Path) -> TensorFlow:
        """Read the ABI and the standard from what was built, whose folder looks like an installed package's."""
        built = installed.probe(Machine(None, {}, ProbeCache(probe_file())), library.parent)
        abi = built.cxx11_abi
        # A monolithic build has no framework to tell it.
        if abi is None and (elf := read_library(library)):
            abi = next((int("__cxx11" in name) for name in elf.names_containing(_ABI_FUNCTION)), None)
        return replace(built, version=self.release.version, cxx11_abi=abi)

    def _output(self, name: str) -> Path:
        # Before 0.25, Bazel kept what a genrule makes in a folder of its own.
        paths = [self.release.root / folder / name for folder in ("bazel-bin", "bazel-genfiles")]
        for path in paths:
            if path.exists():
                return path
        raise BuildError(f"the build succeeded, but left no {paths[0]}")


def _is_optimised(library: Path) -> bool:
    """Whether a library was compiled with NDEBUG, on which its ABI depends. Bazel names its folder after the mode."""
    return any(part.endswith("-opt") for part in library.resolve().parts)


def _file_reader(release: Release) -> FileReader | None:
    checkout = release.checkout
    return (lambda name: read_text(checkout / name)) if checkout else None


def _find_build(release: Release, target: LibraryTarget) -> LibraryBuild:
    builds = library_builds(target)
    for build in builds:
        if build.applies(release.version, _file_reader(release)):
            return build
    usual = next((build for build in builds if build.applies(release.version, None)), None)
    if usual:
        raise InputError(
            f"this TensorFlow {release.version} has no --target {target}: "
            f"{usual.probe.file} does not define {usual.labels[-1]}",
            hint="name Bazel's own target after `--`",
        )
    having = " and ".join(str(build.when.range_of("tensorflow")) for build in reversed(builds))
    raise InputError(
        f"TensorFlow {release.version} has no --target {target}",
        hint=f"these releases have Bazel's rules for it: {having}",
    )
