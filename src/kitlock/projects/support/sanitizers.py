"""The flags for a profile, and the sanitizers' runtimes, which a Python that loads the op has to start with."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.model.profile import Profile
from kitlock.util.process import capture

_SECONDS_TO_ANSWER = 60
#: Each runtime's names in gcc, and in clang with and without a folder for each target.
_RUNTIMES = {
    "address": ("libasan.so", "libclang_rt.asan.so", "libclang_rt.asan-{machine}.so"),
    "undefined": ("libubsan.so", "libclang_rt.ubsan_standalone.so", "libclang_rt.ubsan_standalone-{machine}.so"),
}
#: Python and TensorFlow keep memory to the end, and are not instrumented. The CUDA driver maps the shadow gap.
_ASAN_OPTIONS = "detect_leaks=0:detect_container_overflow=0:new_delete_type_mismatch=0:protect_shadow_gap=0"
#: With any of these, gcc does not compile Abseil's hash tables: https://github.com/abseil/abseil-cpp/issues/1634
_CHECKS_THAT_BREAK_ABSEIL = ("null", "nonnull-attribute", "returns-nonnull-attribute")


def compile_flags(plan: Plan, profile: Profile) -> list[str]:
    """Return a profile's flags for the host compiler. NDEBUG stays in each, since TensorFlow's ABI depends on it."""
    flags = ["-O0", "-g"] if profile.debug else ["-O2"]
    if profile.sanitizers:
        flags += [f"-fsanitize={','.join(profile.sanitizers)}", "-g", "-fno-omit-frame-pointer"]
    if "address" in profile.sanitizers:
        # Abseil's and protobuf's classes have other members under the sanitizer, which TensorFlow's own do not have.
        flags += ["-DNDEBUG_SANITIZER", *(["-U__SANITIZE_ADDRESS__"] if "gcc" in plan.selected else [])]
    if "undefined" in profile.sanitizers:
        flags.append("-fno-sanitize=vptr")  # It needs type information that TensorFlow does not export.
        if "gcc" in plan.selected:
            flags += [f"-fno-sanitize={check}" for check in _CHECKS_THAT_BREAK_ABSEIL]
    return flags


def link_flags(plan: Plan, profile: Profile) -> list[str]:
    if not profile.sanitizers:
        return []
    flags = [f"-fsanitize={','.join(profile.sanitizers)}"]
    if "clang" in plan.selected:
        flags.append("-shared-libsan")
    for folder in dict.fromkeys(_runtime(plan, name).parent for name in profile.sanitizers):
        flags += ["-Xlinker", "-rpath", "-Xlinker", str(folder)]
    return flags


def loading_variables(plan: Plan, profile: Profile, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with which a Python can load a library of this profile. The user's own options win."""
    variables = {}
    if "undefined" in profile.sanitizers:
        variables["UBSAN_OPTIONS"] = _before("print_stacktrace=1", environ.get("UBSAN_OPTIONS"))
    if "address" in profile.sanitizers:
        variables["ASAN_OPTIONS"] = _before(_ASAN_OPTIONS, environ.get("ASAN_OPTIONS"))
        # The runtime looks for C++'s exception functions as it starts, and Python itself has none.
        preload = f"{_runtime(plan, 'address')}:libstdc++.so.6"
        variables["LD_PRELOAD"] = _before(preload, environ.get("LD_PRELOAD"))
    return variables


def _before(ours: str, users: str | None) -> str:
    if not users:
        return ours
    return users if users.startswith(ours) else f"{ours}:{users}"


def _runtime(plan: Plan, sanitizer: str) -> Path:
    compiler = plan.compiler
    if plan.host.os != "linux":
        raise InputError("--sanitize works only on Linux")
    names = _RUNTIMES[sanitizer][:1] if compiler.kind == "gcc" else _RUNTIMES[sanitizer][1:]
    for name in names:
        answer = _ask_for_file(compiler.cc, name.format(machine=plan.host.machine))
        if os.path.isabs(answer) and os.path.isfile(answer):
            return Path(os.path.realpath(answer))
    packages = "libclang-rt-N-dev on Debian, and compiler-rt on conda-forge"
    if compiler.kind == "gcc":
        packages = "libasan and libubsan on Red Hat, and libsanitizer on conda-forge"
    raise InputError(
        f"{compiler.label} has no runtime for --sanitize {sanitizer}", hint=f"install it: it is in {packages}"
    )


@cache
def _ask_for_file(compiler: Path, name: str) -> str:
    return capture(
        [compiler, f"-print-file-name={name}"], timeout=_SECONDS_TO_ANSWER, separate_stderr=True
    ).text.strip()
