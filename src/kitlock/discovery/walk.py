"""Finding the prefixes below a folder without walking all of it: only folders with likely names are entered."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.util.log import Logger

log = Logger(__name__)

#: How the folders of the tools themselves begin.
_PRODUCT_DIRS = (
    r"cuda|(lib)?cudnn|(lib)?nccl|tensorrt|gcc|gnu|llvm|clang|bazel|cmake|python|java|(open)?jdk|(apache-)?maven"
    r"|(open-?|i|intel-(oneapi-)?)?mpi|mvapich|hpcx|ompi|(dev|gcc-)toolset|xcode|(py-)?tensorflow(-|$)"
)
#: How the folders that hold them begin: package managers, site trees, vendors, platforms and version numbers.
_CONTAINER_DIRS = (
    r"(ana|mini|bio)?conda|(mini|mamba)forge|(micro)?mamba|\.conda$|\.?v?envs?$|\.virtualenvs$"
    r"|soft|apps?$|applications$|sw$|opt$|tools$|packages$|spack|easybuild|eb([-_]|$)|core$|compilers?$|libs$"
    r"|linux[-_]|darwin-|nvidia|(nv)?hpc|comm_libs$|intel|oneapi$|ohpc$|pub$|rh$|cray$|snos$|arch$|v?[0-9]"
    r"|(rhel|el|centos|co|rocky|alma(linux)?|sles?|ubuntu|debian)[-_]?[0-9]"
)
#: For names in lower case. With IGNORECASE, it would take several times as long to reject each name.
_LIKELY_NAME = re.compile(f"{_PRODUCT_DIRS}|{_CONTAINER_DIRS}")
#: Parts of an install, and caches whose unpacked packages would pass for installs.
_NEVER_ENTERED = frozenset(
    ["bin", "sbin", "include", "lib", "lib64", "libexec", "share", "man", "etc", "src", "doc", "targets",
     "pkgs", "conda-meta", "sources", "build", "modulefiles", "ebfiles_repo", "node_modules"]
)  # fmt: skip
#: A folder is searched if one of its entries begins like this.
_INSTALL_MARKERS = ("bin", "include", "lib", "targets", "Contents", "intel64", "bazel", "gcc", "clang", "python")
#: A folder with one of these is a prefix itself, and not a container of prefixes.
_PREFIX_MARKERS = ("bin", "include", "lib")
#: A source tree is full of folders named `python`, `tools` and `bazel-*`.
_SOURCE_TREE_MARKERS = ("WORKSPACE", "MODULE.bazel")

_MAX_DEPTH = 8
#: In a folder with more entries than this, only those with likely names are entered.
_MAX_UNKNOWN_CHILDREN = 64
#: However deep the HPC SDK lies, its platform folder is followed by 24.1/comm_libs/12.3/hpcx/hpcx-2.17.1/ompi.
_HPC_SDK_PLATFORMS = ("Linux_x86_64", "Linux_aarch64", "Linux_ppc64le")
_HPC_SDK_DEPTH = 6


def is_likely_name(name: str) -> bool:
    """Whether a folder is named like an install, or like a folder that holds installs."""
    return _LIKELY_NAME.match(name.lower()) is not None


def walk(machine: Machine, top: Path, found_by: str, unknown_levels: int = 0) -> Iterator[SearchLocation]:
    """Yield `top` and the prefixes below it. On the way to each, `unknown_levels` folders may have any name."""
    for folder in _visit(machine, str(top), unknown_levels, (), _MAX_DEPTH):
        yield SearchLocation(Path(folder), found_by)


def _visit(
    machine: Machine, folder: str, unknown_levels: int, ancestors: tuple[str, ...], max_depth: int
) -> Iterator[str]:
    names = machine.listdir(folder)
    if not names:
        return
    depth = len(ancestors)
    is_top = depth == 0
    if is_top or any(name.startswith(_INSTALL_MARKERS) for name in names):
        yield folder

    if folder.endswith(_HPC_SDK_PLATFORMS) and depth <= _MAX_DEPTH:
        max_depth = max(max_depth, depth + _HPC_SDK_DEPTH)
    if depth >= max_depth:
        log.debug("not looking below %s: it is %d levels deep", folder, depth)
        return
    real = machine.realpath_str(folder)
    if real in ancestors:
        log.debug("not looking below %s: it links back to %s", folder, real)
        return
    # A top folder that may hold anything, such as that of --search, is entered even if it is a source tree.
    may_hold_anything = is_top and unknown_levels > 0
    if not may_hold_anything and not names.isdisjoint(_SOURCE_TREE_MARKERS):
        log.debug("not looking below %s: it is a Bazel source tree", folder)
        return

    is_prefix = not is_top and not names.isdisjoint(_PREFIX_MARKERS)
    is_crowded = not is_top and len(names) > _MAX_UNKNOWN_CHILDREN
    enters_unknown = unknown_levels > 0 and not is_prefix and not is_crowded
    holds_environments = folder.endswith("envs")
    ancestors = (*ancestors, real)
    skipped = []
    for name in sorted(names):
        if name in _NEVER_ENTERED and not holds_environments:
            continue
        if holds_environments or is_likely_name(name):
            yield from _visit(machine, f"{folder}/{name}", unknown_levels, ancestors, max_depth)
        elif enters_unknown and not name.startswith("."):
            yield from _visit(machine, f"{folder}/{name}", unknown_levels - 1, ancestors, max_depth)
        else:
            skipped.append(name)
    if not is_prefix:
        log_skipped(machine, folder, skipped)


def log_skipped(machine: Machine, folder: Path | str, names: Iterable[str]) -> None:
    """Log which subfolders are left out for their names. Hidden ones are not worth a mention."""
    if not log.enabled:
        return
    subfolders = [name for name in names if not name.startswith(".") and machine.is_dir(f"{folder}/{name}")]
    if subfolders:
        listed = ", ".join(sorted(subfolders))
        log.debug("in %s, skipping folders that are not named like a toolchain (see --search): %s", folder, listed)
