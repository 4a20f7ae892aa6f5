"""What a toolkit itself says that it accepts."""

from __future__ import annotations

import re
from pathlib import Path

from kitlock.discovery.machine import Machine
from kitlock.model.install import Level, Limit
from kitlock.model.version import Version, VersionRange

_FIRST_NVCC_THAT_LISTS = Version.of(11, 1)
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
#: An `#if` on the compiler's version, and the directive that follows it.
_CHECK = r"#[ \t]*if[^\n]*?{}[ \t]*(>=?)[ \t]*([0-9]{{1,3}})([^\n]*)\s*(#[ \t]*error)?"
_MINOR = r"__GNUC_MINOR__[ \t]*>[ \t]*([0-9]{1,3})"


def compiler_limits(machine: Machine, includes: list[Path]) -> tuple[Limit, ...]:
    file = machine.find_file(includes, "crt/host_config.h") or machine.find_file(includes, "host_config.h")
    if not file:
        return ()
    code = _COMMENT.sub("", machine.read(file))
    source = "include/crt/host_config.h" if file.parent.name == "crt" else "include/host_config.h"
    limits = []
    for subject, name in (("gcc", "__GNUC__"), ("clang", "__clang_major__")):
        checks = re.findall(_CHECK.format(name), code)
        # Checks for special clangs come before the general one, and other tests of __GNUC__ stop nothing.
        stopping = [check for check in checks if check[3]]
        disarmed = [check for check in checks if subject == "gcc" and check[0] == ">"]
        if not stopping and not disarmed:
            continue
        sign, major, rest, _ = stopping[-1] if stopping else disarmed[0]
        newest = str(int(major) - (sign == ">="))
        if minor := re.search(_MINOR, rest):
            newest += f".{minor[1]}"
        level: Level = "hard" if stopping else "risk"
        # Only under nvcc is clang a host. TensorFlow's own build has clang compile the CUDA itself.
        limits.append(
            Limit(
                subject,
                VersionRange.parse(f"<={newest}"),
                source if stopping else f"{source}, where the check has been switched off",
                level,
                "ops" if subject == "clang" else None,
            )
        )
    return tuple(limits)


def architecture_limit(machine: Machine, nvcc: Path, version: Version) -> tuple[Limit, ...]:
    if version < _FIRST_NVCC_THAT_LISTS:
        return ()
    listed = re.findall(r"^compute_([0-9]{1,2})([0-9])\b", machine.ask(nvcc, "--list-gpu-arch").text, re.MULTILINE)
    archs = sorted({Version.of(int(major), int(minor)) for major, minor in listed})
    if not archs:
        return ()
    return (Limit("gpu_arch", VersionRange.parse("|".join(map(str, archs))), "nvcc --list-gpu-arch"),)


def header_traits(machine: Machine, includes: list[Path]) -> frozenset[str]:
    """Which declarations have the exception specifier that newer glibc needs, by a patch or by release."""
    file = machine.find_file(includes, "crt/math_functions.h")
    return frozenset(
        f"{function}-noexcept"
        for function in ("sinpi", "rsqrt")
        if file and (machine.text_after(file, f" {function}(double x)".encode(), 1) or ";") != ";"
    )
