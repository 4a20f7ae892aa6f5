"""What a build of TensorFlow will need from the machine, so that it can be checked before the build starts."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from kitlock.formats import bazelrc
from kitlock.knowledge.jobs import BYTES_PER_JOB
from kitlock.knowledge.release_features import Product, ReleaseFeatures, feature_table
from kitlock.model.diagnostic import Diagnostic
from kitlock.model.install import Cuda
from kitlock.model.plan import Plan
from kitlock.model.preflight import Preflight
from kitlock.projects.support.bazel.arguments import split_arguments
from kitlock.projects.support.bazel.launch import Shims, output_root
from kitlock.projects.tensorflow.configure_inputs import ConfigureInputs

#: Below this no build is worth starting. It is not an estimate: a GPU build can take several times as much.
_MIN_DISK_BYTES = 8 << 30
#: Flags that refer to files or tools that only the real build has.
_NEEDS_REAL_BUILD = re.compile(r"-(I|include|isystem|iquote|L|l|Wl,|nvcc_options|fprofile|-cuda|x)")
#: The C and C++ libraries, which have the whole runtime in them.
_RUNTIME_TARGET = re.compile(r"(//)?tensorflow:(lib)?tensorflow(_cc)?(\.[\w.]+)?")
_ANY_STANDARD = re.compile(r"-?-std=")
_CXX_STANDARD = re.compile(r"-?-std=(?:c|gnu)\+\+([0-9]{2})")


def make_preflight(
    inputs: ConfigureInputs,
    plan: Plan,
    environ: Mapping[str, str],
    shims: Shims,
    rc_lines: Sequence[bazelrc.Line],
    arguments: Sequence[str] = (),
    products: Sequence[Product] = (),
) -> Preflight:
    """Describe the checks for a `bazel build` with these arguments, in a workspace whose rc files have these lines."""
    standard = None
    packages: dict[str, str] = {}
    for row in inputs.features.with_tags(products).select(feature_table().needs):
        standard = row.standard or standard
        packages.update(row.packages)
    programs = needed_programs(inputs.features, products)

    obstacles = find_missing_headers(inputs, plan)
    makes_runtime = any(_RUNTIME_TARGET.fullmatch(target) for target in split_arguments(arguments).targets)
    obstacles += inputs.breaks.obstacles(makes_wheel=bool(products), makes_runtime=makes_runtime)
    if not inputs.features.has("wheel-has-path"):
        obstacles += _find_unreachable_programs(programs)
        programs = {}

    flags = {}
    for flag, origin in _compiler_flags(bazelrc.resolve_options(rc_lines, plan.host.os, arguments)).items():
        if match := _CXX_STANDARD.fullmatch(flag):
            standard = int(match[1])
        elif not _ANY_STANDARD.match(flag):
            flags[flag] = origin

    startup_options: list[str] = []
    for line in rc_lines:
        if line.command == "startup":
            startup_options += line.words

    return Preflight(
        environ=environ,
        standard=standard,
        flags=flags,
        kernel_compiler=_kernel_compiler(inputs, plan),
        cuda_root=inputs.roots.get("cuda"),
        bazel=True,
        bazel_launcher=shims.folder / "bazel",
        python_headers=not inputs.features.has("hermetic-python"),
        python_packages=packages,
        programs=programs,
        disk={output_root(plan, environ, startup_options): _MIN_DISK_BYTES},
        memory_bytes=BYTES_PER_JOB,
        obstacles=tuple(obstacles),
    )


def needed_programs(features: ReleaseFeatures, products: Sequence[Product]) -> dict[str, str]:
    """Return the programs that a build needs besides the toolchain, each with the reason."""
    programs: dict[str, str] = {}
    for row in features.with_tags(products).select(feature_table().needs):
        programs.update(row.programs)
    return programs


def find_missing_headers(inputs: ConfigureInputs, plan: Plan) -> list[Diagnostic]:
    """Report the headers that the release needs, and that a toolkit assembled from packages lacks."""
    if "cuda" not in inputs.roots:
        return []
    cuda = plan.require("cuda", Cuda)
    diagnostics = []
    for row in inputs.features.select(feature_table().needs):
        for header, package in row.headers.items():
            if not any((folder / header).exists() for folder in cuda.include_dirs):
                summary = f"{cuda.label} at {cuda.path} has no {header}, which this release's rules need"
                advice = f"add {package} to it, or download a toolkit with --cuda hermetic"
                diagnostics.append(Diagnostic.advising("cuda-component-missing", summary, "", advice))
    return diagnostics


def _find_unreachable_programs(programs: Mapping[str, str]) -> list[Diagnostic]:
    """Report the programs that a wheel action without a PATH will not find. Python then looks only in `os.defpath`."""
    diagnostics = []
    for program, needed_by in programs.items():
        if not shutil.which(program, path=os.defpath):
            folders = " or ".join(os.defpath.split(os.pathsep))
            summary = f"{program} is not in {folders}, and this release's wheel rule looks nowhere else"
            advice = (
                "install it there, or put it on PATH and add `use_default_shell_env = True` "
                "to the action in tensorflow/tools/pip_package/utils/tf_wheel.bzl"
            )
            diagnostics.append(
                Diagnostic.advising("build-dependency-missing", summary, f"needed by: {needed_by}", advice)
            )
    return diagnostics


def _compiler_flags(options: Iterable[bazelrc.Option]) -> dict[str, str]:
    """Return the compiler flags that can be tried outside the build, each with the place that sets it."""
    flags = {}
    for option in options:
        flag = option.value
        is_for_compiler = option.name in ("--copt", "--cxxopt")
        chooses_linker = option.name == "--linkopt" and flag.startswith("-fuse-ld")
        if (is_for_compiler or chooses_linker) and flag.startswith("-") and not _NEEDS_REAL_BUILD.match(flag):
            flags[flag] = option.where or "kitlock"
    return flags


def _kernel_compiler(inputs: ConfigureInputs, plan: Plan) -> Literal["nvcc", "clang"] | None:
    if plan.uses_gpu and "clang" in plan.selected:
        return "clang"
    # An nvcc that has yet to be downloaded cannot be tried.
    return "nvcc" if "cuda" in inputs.roots else None
