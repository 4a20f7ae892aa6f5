"""Finding CMake. Launchers are followed to the real program, which starts sooner and needs no Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from kitlock.discovery import prefix
from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.probes import version_defect
from kitlock.model.install import Install
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

#: EPEL names it `cmake3`, beside the system's CMake 2.
_NAME = re.compile(r"cmake(-?[0-9][0-9.]*)?")
#: Where PyPI's wheel keeps the program, below the prefix of its launcher. Old wheels for macOS hold a bundle.
_IN_WHEEL = (
    "lib*/python*/*-packages/cmake/data/bin/cmake",
    "lib*/python*/*-packages/cmake/data/CMake.app/Contents/bin/cmake",
)
_LAUNCHER_SIZE = 1024
_IN_SNAP = "snap/cmake/current/bin/cmake"


def find(machine: Machine, location: SearchLocation) -> Iterator[Path]:
    """Yield each CMake at a location."""
    if location.path.name.endswith(".app"):
        location = location._replace(path=location.path / "Contents")
    for path in prefix.programs(machine, location, "cmake", _NAME):
        real = machine.realpath(path)
        if path.parent.name == "shims":
            # What a shim of pyenv, asdf or mise starts depends on the working folder.
            if location.named_as:
                yield path
            else:
                log.debug("ignoring %s: it is a version manager's shim", path)
        elif real.name == "snap":
            if machine.is_program(machine.at(_IN_SNAP)):
                yield machine.realpath(machine.at(_IN_SNAP))
        else:
            yield from _behind_launcher(machine, real) or [real]


def probe(machine: Machine, path: Path) -> Install:
    """Describe a CMake. Its own files give only the major and the minor, so it is asked unless conda installed it."""
    defects = []
    version = _conda_version(machine, path)
    if version is None:
        result = machine.run_cached(path, "--version")
        match = re.search(r"^cmake[0-9]* version ([0-9.]+)", result.output, re.MULTILINE)
        version = Version.find(match[1]) if match else None
        if result.failure or version is None:
            defects.append(version_defect(result))
    return Install(kind="cmake", version=version, path=path, problems=tuple(defects), main_file=path)


def _behind_launcher(machine: Machine, script: Path) -> list[Path]:
    """Return the programs that the wheel's launcher may start, or nothing for any other file."""
    text = machine.read_text(script, _LAUNCHER_SIZE)
    if not text.startswith("#!") or "from cmake import" not in text:
        return []
    programs = [path for path in machine.glob_all(script.parent.parent, _IN_WHEEL) if machine.is_program(path)]
    # ~/.local holds the packages of several Pythons, and the first line names the launcher's own.
    interpreter = Path(text.partition("\n")[0]).name
    own = [path for path in programs if interpreter in path.parts]
    return list(dict.fromkeys(machine.realpath(path) for path in own or programs))


def _conda_version(machine: Machine, path: Path) -> Version | None:
    if path.parts[-2:] != ("bin", "cmake"):
        return None
    for name in machine.names_starting_with(path.parent.parent / "conda-meta", "cmake-"):
        if match := re.fullmatch(r"cmake-([0-9.]+)-[^-]+\.json", name):
            return Version.find(match[1])
    return None
