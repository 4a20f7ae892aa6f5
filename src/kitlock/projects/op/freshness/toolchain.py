"""Digests that change when the toolchain does, or the environment in a way that the toolchain heeds."""

from __future__ import annotations

import os
from collections.abc import Mapping

from kitlock.model.install import COMPILERS, Cuda
from kitlock.model.plan import Plan
from kitlock.projects.op.library import LIBRARY_KINDS
from kitlock.projects.support.op_toolchain import fingerprint
from kitlock.util.fs import stamps
from kitlock.util.hashing import digest

#: The variables that change what gcc, clang, the linkers and Xcode's tools make.
_COMPILER_VARIABLES = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("SOURCE_DATE_EPOCH", "CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG", "LD_RUN_PATH", "LDEMULATION"),
    *("GNUTARGET", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
)
#: nvcc adds these to the commands that it runs.
_NVCC_VARIABLES = ("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS", "PTXAS_FLAGS")
#: gcc looks for the first two on PATH, and a wrapper such as ccache for the others.
_PROGRAMS_ON_PATH = ("as", "ld", "gcc", "g++")
#: What nvcc runs or reads, relative to its own folder. pip's packages update these one by one.
_NVCC_PARTS = (
    *("nvcc.profile", "cudafe++", "ptxas", "fatbinary"),
    *("../nvvm/bin/cicc", "../nvvm/libdevice/libdevice.10.bc"),
)


def toolchain_stamps(plan: Plan, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the text of the files that every object depends on, by their names in the work folder."""
    host = [fingerprint(plan, "tensorflow", "mpi", *COMPILERS), *(environ.get(name) for name in _COMPILER_VARIABLES)]
    if plan.cpu_target and plan.cpu_target.native_id:  # A cluster's nodes share a build folder, but not a processor.
        host.append(plan.cpu_target.native_id)
    texts = {"toolchain.id": digest(*host, *(_stamp_on_path(name, environ) for name in _PROGRAMS_ON_PATH))}
    if plan.uses_gpu:
        nvcc = plan.require("cuda", Cuda).main_file
        folder = os.path.dirname(os.path.realpath(nvcc)) if nvcc else ""
        parts = stamps(os.path.join(folder, name) for name in _NVCC_PARTS)
        variables = [environ.get(name) for name in _NVCC_VARIABLES]
        texts["gpu-toolchain.id"] = digest(fingerprint(plan, "cuda", *LIBRARY_KINDS.values()), parts, variables)
    return texts


def _stamp_on_path(program: str, environ: Mapping[str, str]) -> object:
    """Return the stamp of the program that PATH leads to. PATH itself differs too often, as in each of pip's builds."""
    candidates = [os.path.join(folder, program) for folder in os.get_exec_path(environ) if os.path.isabs(folder)]
    return next(filter(None, stamps(candidates)), None)
