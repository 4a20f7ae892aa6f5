"""How the C, C++ and Lite libraries are built, and what a wheel has of them: the rows of `data/libraries.toml`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from kitlock.knowledge.schema import Condition, FileSign, Vocabulary, load_table
from kitlock.model.libraries import LibraryTarget
from kitlock.model.version import Version

VOCABULARY = Vocabulary(versions=("tensorflow",))

#: Returns the text of a checkout's file, or nothing.
FileReader = Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class ProbedRow:
    """A fact about some releases."""

    when: Condition
    probe: FileSign
    source: str

    def applies(self, version: Version, read_file: FileReader | None) -> bool:
        """A checkout's files decide. Without a checkout, the version does."""
        if read_file is None:
            return self.when.holds({"tensorflow": version})
        return re.search(self.probe.pattern, read_file(self.probe.file)) is not None


@dataclass(frozen=True, kw_only=True)
class LibraryBuild(ProbedRow):
    """How Bazel builds one target."""

    target: LibraryTarget
    labels: tuple[str, ...]
    #: Relative to bazel-bin, as is `include`.
    library: str
    #: The folder in which the build gathers the C++ headers.
    include: str = ""
    #: Patterns for folders inside it that have to be searched too, where they exist.
    include_dirs: tuple[str, ...] = ()
    #: Empty for those of TensorFlow's C API.
    headers: tuple[str, ...] = ()
    #: Headers that are installed only if the library exports a symbol.
    headers_by_symbol: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LibraryOption(ProbedRow):
    """Options that Bazel needs for some targets."""

    targets: tuple[LibraryTarget, ...]
    options: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CApi:
    """The headers of TensorFlow's C API, the main one first."""

    headers: tuple[str, ...]
    source_roots: tuple[str, ...]
    source: str


@dataclass(frozen=True, kw_only=True)
class WheelContents:
    """What the wheels that have the C++ library hold. Names are glob patterns."""

    when: Condition
    library: str
    gpu_packages: tuple[str, ...]
    gpu_leftovers: tuple[str, ...]
    dependency_headers: tuple[str, ...]
    licenses: tuple[str, ...]
    source: str


@dataclass(frozen=True, kw_only=True)
class Linking:
    """Patterns for the libraries that a C and a C++ program link to, beside the main one."""

    c: tuple[str, ...]
    cc: tuple[str, ...]
    source: str


@dataclass(frozen=True, kw_only=True)
class LibraryTable:
    """The whole of `libraries.toml`."""

    build: tuple[LibraryBuild, ...]
    option: tuple[LibraryOption, ...]
    c_api: CApi
    wheel: WheelContents
    linking: Linking


@cache
def library_table() -> LibraryTable:
    return load_table("libraries", LibraryTable, VOCABULARY)


def library_builds(target: LibraryTarget) -> list[LibraryBuild]:
    """Return the ways in which a target has been built, the newest first."""
    return [row for row in library_table().build if row.target == target]


def bazel_options(target: LibraryTarget, version: Version, read_file: FileReader | None) -> list[str]:
    """Return the options without which a release does not build a target."""
    rows = [row for row in library_table().option if target in row.targets and row.applies(version, read_file)]
    return [option for row in rows for option in row.options]
