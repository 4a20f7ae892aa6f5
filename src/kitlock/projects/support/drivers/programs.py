"""Scripts that start the chosen programs which need no driver, under the names that build files use."""

from __future__ import annotations

import shlex
from pathlib import Path

from kitlock.model.install import COMPILERS
from kitlock.model.plan import Plan
from kitlock.projects.support.op_toolchain import compiler_command

_MPI_PROGRAMS = ("mpicc", "mpicxx", "mpic++", "mpiCC", "mpiexec", "mpirun")


def other_programs(plan: Plan) -> dict[str, str]:
    """Return the text of each script by its name. `Shims` has those for `python`, Bazel, Maven and CMake."""
    scripts = {}
    python = plan.selected.get("python")
    if python and python.version:
        scripts[f"python{python.version.truncate(2)}"] = _starting(python.path)
        # Another environment's pip would install there.
        for name in ("pip", f"pip{python.version.major}"):
            scripts[name] = _starting(python.path, "-m", "pip")
    if mpi := plan.selected.get("mpi"):
        for name in _MPI_PROGRAMS:
            if (mpi.path / "bin" / name).exists():
                scripts[name] = _starting(mpi.path / "bin" / name)
    return scripts


def plain_compilers(plan: Plan) -> dict[str, str]:
    """Return scripts for the compilers, for a build of TensorFlow itself, which needs no driver."""
    scripts: dict[str, str] = {}
    if any(kind in plan.selected for kind in COMPILERS) and plan.compiler.availability == "installed":
        compiler = plan.compiler
        c_name, cxx_name = ("gcc", "g++") if compiler.kind == "gcc" else ("clang", "clang++")
        scripts |= dict.fromkeys((c_name, "cc"), _starting(*compiler_command(plan, compiler.cc)))
        if compiler.cxx:
            scripts |= dict.fromkeys((cxx_name, "c++"), _starting(*compiler_command(plan, compiler.cxx)))
    cuda = plan.selected.get("cuda")
    if cuda and cuda.main_file:
        scripts["nvcc"] = _starting(cuda.main_file)
    return scripts


def _starting(*words: str | Path) -> str:
    return f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'
