"""The compile flags that a TensorFlow release gives its ops, and what an nvcc can do."""

from __future__ import annotations

from typing import NamedTuple

from kitlock.knowledge.builtin import builtin, rows_for
from kitlock.model.install import Install, TensorFlow
from kitlock.model.version import VersionRange


class OpFlags(NamedTuple):
    standard: int
    cxx11_abi: int
    defines: tuple[str, ...]


def op_flags(tensorflow: TensorFlow) -> OpFlags:
    row = rows_for(builtin("op_flags").values["release"], "tensorflow", tensorflow.version)[0]
    abi = row["cxx11_abi"] if tensorflow.cxx11_abi is None else tensorflow.cxx11_abi
    return OpFlags(row["standard"], abi, (f"_GLIBCXX_USE_CXX11_ABI={abi}", *row["defines"]))


def loads_ops_without_its_api(tensorflow: Install) -> bool:
    return tensorflow.version in VersionRange.parse(builtin("op_flags").values["core_import"]["tensorflow"])


def nvcc_lists_headers_while_compiling(cuda: Install) -> bool:
    return cuda.version in VersionRange.parse(builtin("op_flags").values["depfile"]["cuda"])
