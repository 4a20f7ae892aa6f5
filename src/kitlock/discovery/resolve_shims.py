"""Tracing kitlock's own symlink farms and shim folders back to the installs that they stand for.

`kitlock env` prints their paths, so they come back as variables and pins. They are recognised by their shape and not
by the cache's path, which may differ between the two runs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.prefix import prefix_of
from kitlock.model.install import Kind
from kitlock.util.cache import Area, entry_pattern
from kitlock.util.log import Logger

log = Logger(__name__)

#: What may follow the folder of a farm, and that of the shims.
_INSIDE_FARM = r"(/.*)?"
_INSIDE_SHIMS = r"(/(?P<program>bazel|cmake|mvn|python)[0-9]?)?"
#: The library whose link leads from a farm back to the install. For CUDA, nvcc does.
_LIBRARY_STEMS: dict[Kind, str] = {"cudnn": "cudnn", "nccl": "nccl", "tensorrt": "nvinfer", "mpi": "mpi"}
_FARM_KINDS: tuple[Kind, ...] = ("cuda", *_LIBRARY_STEMS)
_SHIM_KINDS: tuple[Kind, ...] = ("bazel", "cmake", "python")


def resolve_shims(machine: Machine, locations: Iterable[SearchLocation]) -> Iterator[SearchLocation]:
    """Yield the locations, with each farm or shim replaced by what it stands for."""
    for location in locations:
        originals = _find_originals(machine, location)
        if originals is None:
            yield location
            continue
        paths = ", ".join(str(path) for path in originals.values())
        log.debug("%s is kitlock's own, and stands for %s", location.path, paths or "nothing that is wanted here")
        for kind, path in originals.items():
            yield location._replace(path=path, kinds=(kind,))


def _find_originals(machine: Machine, location: SearchLocation) -> dict[Kind, Path] | None:
    """Return the installs behind a location, or None if kitlock did not make it."""
    path = str(location.path)
    is_in_cache = any(_match_cache_entry(path, area, _INSIDE_FARM) for area in ("trees", "bin"))
    if location.is_explicit and not is_in_cache:
        path = machine.realpath_str(path)

    farm = _match_cache_entry(path, "trees", _INSIDE_FARM)
    if farm:
        return _behind_farm(machine, location, Path(farm["folder"]))
    drivers = _match_cache_entry(path, "bin", _INSIDE_FARM)
    if drivers and Path(drivers["folder"]).name.startswith(("drivers-", "programs-")):
        return _behind_drivers(machine, location, Path(drivers["folder"]))
    shim = _match_cache_entry(path, "bin", _INSIDE_SHIMS)
    if shim:
        return _behind_shims(machine, location, Path(shim["folder"]), shim["program"])
    return None


def _match_cache_entry(path: str, area: Area, rest: str) -> re.Match[str] | None:
    # Most scans meet no such path, and need not compile the pattern.
    if f"/{area}/" not in path:
        return None
    return re.fullmatch(rf"(?P<folder>.*{entry_pattern(area)}){rest}", path)


def _behind_farm(machine: Machine, location: SearchLocation, farm: Path) -> dict[Kind, Path] | None:
    for kind in _FARM_KINDS:
        # A farm is named KIND-VERSION-DIGEST.
        if farm.match(f"{kind}-*-*"):
            root = _toolkit_root(machine, farm) if kind == "cuda" else _library_root(machine, farm, kind)
            return {kind: root} if root and kind in location.kinds else {}
    return None


def _behind_shims(
    machine: Machine, location: SearchLocation, folder: Path, named_program: str | None
) -> dict[Kind, Path] | None:
    # A shim folder is named by its digest alone, unlike a user's own `bin/bazel-COMMIT`.
    if "-" in folder.name:
        return None
    originals = {}
    for kind in _SHIM_KINDS:
        program = machine.wrapper_target(folder / kind, allow_options=True)
        if program and kind in location.kinds and named_program in (None, kind):
            originals[kind] = program if location.is_explicit else program.parent
    return originals


def _behind_drivers(machine: Machine, location: SearchLocation, folder: Path) -> dict[Kind, Path]:
    """A folder of compiler drivers has a link for each install that it stands for. PATH leads to those anyway."""
    kinds = location.kinds if location.is_explicit else ()
    links = {kind: _link_target(machine, folder / "originals" / kind) for kind in kinds}
    return {kind: path for kind, path in links.items() if path}


def _toolkit_root(machine: Machine, farm: Path) -> Path | None:
    nvcc = _link_target(machine, farm / "bin/nvcc") or machine.wrapper_target(farm / "bin/nvcc")
    return nvcc.parent.parent if nvcc else None


def _library_root(machine: Machine, farm: Path, kind: Kind) -> Path | None:
    link = machine.find_file([farm / "lib"], f"lib{_LIBRARY_STEMS[kind]}.*")
    library = _link_target(machine, link) if link else None
    if library is None:
        return None
    folder = library.parent
    if folder.name == "release":  # Intel's MPI is in lib/release.
        folder = folder.parent
    return prefix_of(folder)


def _link_target(machine: Machine, link: Path) -> Path | None:
    """Follow a link by one step only, because the install may itself be made of links."""
    return machine.under_root(os.readlink(link)) if os.path.islink(link) else None
