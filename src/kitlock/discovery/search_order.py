"""Every location that a scan searches, in order. A new standard location is an entry in one of these tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from kitlock.discovery import bazel
from kitlock.discovery.location import PREFIXES, UNFINISHED, SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.prefix import prefix_of
from kitlock.discovery.variables import locations_from_variables
from kitlock.discovery.walk import is_likely_name, log_skipped, walk
from kitlock.util.fs import find_data_dir
from kitlock.util.log import Logger

log = Logger(__name__)

_SYSTEM_PREFIXES = (
    "usr", "usr/lib/llvm-*", "usr/lib/jvm/*", "usr/java/*", "usr/share/maven", "usr/mpi/*/*",
    "usr/lib/*-linux-gnu/openmpi", "usr/lib/*-linux-gnu/mpich", "usr/lib64/openmpi*", "usr/lib64/mpich*",
    "usr/lib64/mvapich*", "usr/lib/openmpi", "opt/rh/*/root/usr", "Applications/Xcode*.app",
    "Library/Developer/CommandLineTools", "Library/Java/JavaVirtualMachines/*/Contents/Home",
    "Library/Frameworks/Python.framework/Versions/*", "Applications/CMake*.app", "snap/cmake/current",
)  # fmt: skip
_HOMEBREW_CELLARS = ("usr/local/Cellar", "opt/homebrew/Cellar", "home/linuxbrew/.linuxbrew/Cellar")
#: Folders under which a site chooses the names, so two levels of any name are entered.
_SITE_FOLDERS = (
    "opt", "usr/local", "apps", "sw", "software", "easybuild", "spack", "share/apps", "shared/apps",
    "cluster/apps", "cluster/software", "cm/shared/apps", "cm/local/apps", "appl", "Developer/NVIDIA",
)  # fmt: skip
#: Patterns below a home folder, each with its `found_by`.
_HOME_PREFIXES = {
    ".local": "home folder",
    ".bazel": "home folder",
    "Applications/Xcode*.app": "home folder",
    "Applications/CMake*.app": "home folder",
    ".pyenv/versions/*": "pyenv",
    ".pyenv/versions/*/envs/*": "pyenv",
    ".local/share/uv/python/*": "uv",
    ".local/share/mamba/envs/*": "conda environment",
    ".sdkman/candidates/*/*": "SDKMAN",
}
_BAZELISK_CACHES = (".cache/bazelisk", "Library/Caches/bazelisk")


def all_locations(machine: Machine, search_dirs: Iterable[Path]) -> list[SearchLocation]:
    """Return the locations to search. `search_dirs` are the folders of `--search`."""
    locations = [*_private_prefixes(machine), *locations_from_variables(machine), *_loader_prefixes(machine)]
    for folder in search_dirs:
        locations += walk(machine, folder, "--search", unknown_levels=1)
    locations += _system_locations(machine)
    for home in machine.homes():
        locations += _home_locations(machine, home)

    finished = []
    for location in locations:
        if UNFINISHED in str(location.path):
            log.debug("skipping %s: `kitlock install` has not finished it", location.path)
        else:
            finished.append(location)
    return finished


def _private_prefixes(machine: Machine) -> Iterator[SearchLocation]:
    """Yield the prefixes that `kitlock install` made."""
    data_dirs = [home / ".local/share/kitlock" for home in machine.homes()] if machine.root else [find_data_dir()]
    for folder in filter(None, data_dirs):
        for path in machine.glob(folder, f"{PREFIXES}/*"):
            yield SearchLocation(path, "kitlock install")


def _loader_prefixes(machine: Machine) -> Iterator[SearchLocation]:
    """Yield the prefix of each folder in the dynamic loader's configuration."""
    for file in machine.glob_all(machine.at("etc"), ("ld.so.conf", "ld.so.conf.d/*.conf")):
        for line in machine.read_text(file).splitlines():
            if line.startswith("/"):
                folder = machine.at(line.partition("#")[0].strip())
                yield SearchLocation(prefix_of(machine.realpath(folder)), "the loader's path")


def _system_locations(machine: Machine) -> Iterator[SearchLocation]:
    top = machine.at("/")
    for path in machine.glob_all(top, _SYSTEM_PREFIXES):
        yield SearchLocation(path, "standard location")
    for cellar in machine.glob_all(top, _HOMEBREW_CELLARS):
        formulae = [path for path in machine.glob(cellar, "*") if is_likely_name(path.name)]
        for formula in formulae:
            for keg in machine.glob(formula, "*"):
                yield SearchLocation(keg, "Homebrew")
    for folder in machine.glob_all(top, _SITE_FOLDERS):
        yield from walk(machine, folder, f"under {machine.without_root(folder)}", unknown_levels=2)


def _home_locations(machine: Machine, home: Path) -> Iterator[SearchLocation]:
    yield SearchLocation(home, "home folder")
    for folder in (home, home / ".local"):
        for name in sorted(machine.listdir(folder)):
            if is_likely_name(name):
                yield from walk(machine, folder / name, "home folder")
    log_skipped(machine, home, (name for name in machine.listdir(home) if not is_likely_name(name)))

    for pattern, found_by in _HOME_PREFIXES.items():
        for path in machine.glob(home, pattern):
            yield SearchLocation(path, found_by)
    for line in machine.read_text(home / ".conda/environments.txt").splitlines():
        if line.startswith("/"):
            yield SearchLocation(machine.at(line.strip()), "conda environment")
    for cache in _BAZELISK_CACHES:
        yield from bazel.bazelisk_downloads(machine, home / cache)
