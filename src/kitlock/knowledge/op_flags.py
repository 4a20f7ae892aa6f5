"""The compile flags that a TensorFlow release gives its ops, and what a release of nvcc or TensorFlow can do."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kitlock.knowledge.schema import Condition, Vocabulary, load_table
from kitlock.model.install import LIBCXX, Install, TensorFlow

VOCABULARY = Vocabulary(versions=("tensorflow", "cuda"))


@dataclass(frozen=True)
class ReleaseFlags:
    """The compile flags of a range of TensorFlow releases."""

    when: Condition
    standard: int
    cxx11_abi: int
    source: str
    defines: tuple[str, ...] = ()
    #: Patterns for folders inside the package's include folder that have to be searched too, where they exist.
    include_dirs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Capability:
    """The releases that can do one thing."""

    when: Condition
    source: str


@dataclass(frozen=True)
class CcclStandard:
    """The oldest C++ standard for Thrust, CUB and libcu++ in a range of toolkits."""

    when: Condition
    standard: int
    source: str


@dataclass(frozen=True)
class OpFlagsTable:
    """The contents of `op_flags.toml`."""

    #: Oldest first.
    release: tuple[ReleaseFlags, ...]
    depfile: Capability
    cccl: tuple[CcclStandard, ...]
    core_import: Capability


class OpFlags(NamedTuple):
    """What an op has to be compiled with, to load in one TensorFlow."""

    standard: int
    cxx11_abi: int
    defines: tuple[str, ...]
    #: For compiling C++ on the host, and for linking.
    stdlib_flags: tuple[str, ...] = ()


@cache
def op_flags_table() -> OpFlagsTable:
    return load_table("op_flags", OpFlagsTable, VOCABULARY)


def op_flags(tensorflow: TensorFlow) -> OpFlags:
    """Return the flags for an installed TensorFlow, whose files outrank the table. An unknown version is the newest."""
    row = _release_flags(tensorflow)
    abi = row.cxx11_abi if tensorflow.cxx11_abi is None else tensorflow.cxx11_abi
    standard = max(row.standard, tensorflow.oldest_standard or 0)
    if LIBCXX in tensorflow.traits:
        return OpFlags(standard, abi, row.defines, stdlib_flags=("-stdlib=libc++",))
    return OpFlags(standard, abi, (f"_GLIBCXX_USE_CXX11_ABI={abi}", *row.defines))


def dependency_include_dirs(tensorflow: TensorFlow) -> list[Path]:
    """Return the folders that TensorFlow's headers need, beside its own include folder.

    They go after all others: a conda environment's may hold another TensorFlow, CUDA or cuDNN.
    """
    folders = []
    if tensorflow.include_dir:
        for pattern in _release_flags(tensorflow).include_dirs:
            folders += sorted(tensorflow.include_dir.glob(pattern))
    if tensorflow.dependency_prefix:
        folders.append(tensorflow.dependency_prefix / "include")
    return folders


def _release_flags(tensorflow: TensorFlow) -> ReleaseFlags:
    rows = op_flags_table().release
    matching = [row for row in rows if row.when.holds({"tensorflow": tensorflow.version})]
    return matching[0] if matching else rows[-1]


def loads_ops_without_its_api(tensorflow: Install) -> bool:
    """Whether `load_op_library` can be imported without the rest of TensorFlow's Python API."""
    return op_flags_table().core_import.when.holds({"tensorflow": tensorflow.version})


def nvcc_lists_headers_while_compiling(cuda: Install) -> bool:
    """Whether nvcc takes `-MD`. An older one needs a second run to write the dependency file."""
    return op_flags_table().depfile.when.holds({"cuda": cuda.version})


def cccl_standard(cuda: Install) -> int | None:
    """Return the oldest C++ standard that a toolkit's Thrust, CUB and libcu++ accept, if they refuse any."""
    return next((row.standard for row in op_flags_table().cccl if row.when.holds({"cuda": cuda.version})), None)
