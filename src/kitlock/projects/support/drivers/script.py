"""What the drivers for Bazel and for a project's own build have in common: their settings, and their shared code."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

from kitlock.knowledge.op_flags import OpFlags, dependency_include_dirs
from kitlock.model.install import Cuda, TensorFlow
from kitlock.model.plan import Plan
from kitlock.projects.support import op_toolchain
from kitlock.projects.support.bazel.library_dirs import gpu_library_dirs
from kitlock.projects.support.xcode import sdk_variables

#: A driver's variables and arrays, by their names in the script.
DriverSettings = dict[str, str | list[str]]


def read_template(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8")


def driver_prologue(settings: DriverSettings, environ: Mapping[str, str]) -> str:
    """Return the Bash that starts every driver: its settings, and then the shared functions."""
    lines = []
    for name, value in settings.items():
        if isinstance(value, list):
            lines.append(f"{name}=({shlex.join(value)})")
        else:
            lines.append(f"{name}={shlex.quote(value)}")
    # A module's compiler may need its libraries to start.
    if environ.get("LOADEDMODULES") and environ.get("LD_LIBRARY_PATH"):
        lines.append(f"export LD_LIBRARY_PATH={shlex.quote(environ['LD_LIBRARY_PATH'])}")
    return "\n".join([*lines, "", read_template("shared.sh")])


def common_settings(plan: Plan, flags: OpFlags) -> DriverSettings:
    """Return the programs and the flags that every driver uses."""
    compiler = plan.compiler
    assert compiler.cxx
    cuda = plan.require("cuda", Cuda) if plan.uses_gpu else None
    return {
        "cc": op_toolchain.compiler_command(plan, compiler.cc),
        "cxx": op_toolchain.compiler_command(plan, compiler.cxx),
        "host_compiler": str(compiler.cxx),
        "host_variables": [f"{name}={value}" for name, value in sdk_variables(compiler).items()],
        "standard": str(flags.standard),
        "defines": [f"-D{define}" for define in ("NDEBUG", *flags.defines)],
        "nvcc": str(cuda.main_file) if cuda else "",
        "architectures": op_toolchain.gencode_flags(plan.gpu_archs),
    }


def dependency_include_flags(plan: Plan) -> list[str]:
    """Return the flags for the headers that TensorFlow's own need: NVIDIA's, and a conda environment's."""
    flags = []
    dependency_dirs = dependency_include_dirs(plan.require("tensorflow", TensorFlow))
    for folder in op_toolchain.vendor_include_dirs(plan) + dependency_dirs:
        # Ahead of libstdc++'s own folders, /usr/include would break their #include_next.
        if not folder.is_relative_to("/usr/include"):
            flags += ["-isystem", str(folder)]
    return flags


def gpu_library_flags(plan: Plan) -> list[str]:
    """Return the flags that find NVIDIA's shared libraries, when linking and when loading."""
    flags = []
    for folder in gpu_library_dirs(plan) if plan.uses_gpu else ():
        flags += [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", str(folder), f"-L{folder / 'stubs'}"]
    return flags


def runtime_link_flags(plan: Plan) -> list[str]:
    """Return the link flags for the CUDA and C++ runtimes."""
    flags = []
    if plan.uses_gpu and (runtime := op_toolchain.cuda_library(plan, "cudart_static")):
        flags.append(str(runtime))
    if plan.host.os == "macos":
        cuda_flags = op_toolchain.cuda_runtime_flags(plan) if plan.uses_gpu else []
        return [*flags, "-undefined", "dynamic_lookup", *cuda_flags]
    return [
        *flags,
        # The runtimes stay hidden, so that they cannot clash with TensorFlow's.
        "-Wl,--exclude-libs,libcudart_static.a:libstdc++.a",
        # A conda compiler links programs against an older glibc than the system's libraries were built for.
        "-Wl,--allow-shlib-undefined",
        "-ldl",
        "-lrt",
        "-lpthread",
        *op_toolchain.standard_library_arguments(plan),
    ]
