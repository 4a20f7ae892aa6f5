"""What the conditions of the known breaks ask about a plan. Some of it is in no install's version."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kitlock.knowledge.known_breaks import Toolchain
from kitlock.model.install import Python
from kitlock.model.plan import Plan
from kitlock.model.version import Version
from kitlock.util.fs import read_text

_GLIBC_MINOR = re.compile(r"^#\s*define\s+__GLIBC_MINOR__\s+([0-9]{1,3})\b", re.MULTILINE)


def toolchain_of(plan: Plan) -> Toolchain:
    versions: dict[str, Sequence[Version]] = {"python": []}  # `env` can do without one, but the build cannot.
    for kind, install in plan.selected.items():
        versions[kind] = [install.version] if install.version else []
    python = plan.selected.get("python")
    versions["numpy"] = _numpy(python) if isinstance(python, Python) else []
    if plan.host.os == "linux":
        prefix = Path(os.path.realpath(plan.compiler.cc)).parent.parent
        versions["libstdcxx"] = versions["gcc"] if "gcc" in versions else _clangs_libstdcxx(prefix, plan)
        if glibc := _sysroot_glibc(prefix / plan.compiler.target) or plan.host.glibc:
            versions["glibc"] = [glibc]
    return Toolchain(versions, tags={plan.host.os, plan.host.machine, *plan.selected})


def _numpy(python: Python) -> list[Version]:
    """Return the version of the NumPy that comes first on a Python's path, if it has one."""
    for folder in python.site_dirs:
        if found := _newest(path.name for path in folder.glob("numpy-[0-9]*-info")):
            return found
    return []


def _clangs_libstdcxx(prefix: Path, plan: Plan) -> list[Version]:
    """Return the gcc whose library a clang takes: the newest in its own prefix, or else the system's newest."""
    system = plan.host.libstdcxx.parents[:3] if plan.host.libstdcxx else ()
    # clang passes over cross compilers, and over a folder that only a runtime package has made.
    processor = glob.escape(plan.compiler.target.partition("-")[0])
    for folder in (prefix, *system):
        if found := _newest(path.parent.name for path in folder.glob(f"lib*/gcc/{processor}*-linux*/*/crtbegin.o")):
            return found
    return []


def _sysroot_glibc(target_dir: Path) -> Version | None:
    """Return the glibc of a compiler that brings its own headers, as conda's do."""
    minor = _GLIBC_MINOR.search(read_text(target_dir / "sysroot/usr/include/features.h"))
    return Version.of(2, int(minor[1])) if minor else None


def _newest(names: Iterable[str]) -> list[Version]:
    versions = [version for name in names if (version := Version.find(name))]
    return [max(versions)] if versions else []
