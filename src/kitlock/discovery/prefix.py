"""The headers, libraries and programs of a prefix, in every layout that vendors and packagers use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.model.install import Defect
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

_INCLUDE_DIRS = ("targets/*/include", "include", "include/*-linux-gnu")
_LIBRARY_DIRS = ("targets/*/lib", "lib64", "lib", "lib/*-linux-gnu")
_FOLDER_INSIDE_A_PREFIX = re.compile(r"(/targets/[^/]+)?/(bin|include|lib|lib64)(/stubs|/\w+-linux-gnu)?$")


def prefix_of(folder: Path) -> Path:
    """Return the prefix that a `bin`, `include` or `lib` folder belongs to. Any other folder is returned as it is."""
    return Path(_FOLDER_INSIDE_A_PREFIX.sub("", str(folder)) or "/")


def root_of(machine: Machine, location: SearchLocation) -> Path:
    """Return the prefix that a location stands for. Users often name a file or a folder inside it."""
    if not location.is_explicit:
        return location.path
    folder = location.path.parent if machine.is_file(location.path) else location.path
    return prefix_of(folder)


def include_dirs(machine: Machine, root: Path) -> list[Path]:
    return _cross_targets_last(machine.glob_all(root, _INCLUDE_DIRS))


def library_dirs(machine: Machine, root: Path) -> list[Path]:
    return _cross_targets_last(machine.glob_all(root, _LIBRARY_DIRS))


def _cross_targets_last(folders: list[Path]) -> list[Path]:
    """Move the `targets/` folders of other processors to the end. A toolkit has those for cross-compiling."""
    has_several_targets = len(folders) > 1 and _is_in_targets(folders[1])
    if not has_several_targets:
        return folders
    processor = os.uname().machine
    native_targets = ("sbsa", "aarch64") if processor == "aarch64" else (processor,)

    def is_cross_target(folder: Path) -> bool:
        return _is_in_targets(folder) and not folder.parent.name.startswith(native_targets)

    return sorted(folders, key=is_cross_target)


def _is_in_targets(folder: Path) -> bool:
    return folder.parts[-3:-2] == ("targets",)


def has_file_starting_with(machine: Machine, root: Path, *starts: str) -> bool:
    """Whether the name of any header or library begins like this. It is a quick way to rule out most prefixes."""
    for folder in (root, *machine.glob_all(root, _INCLUDE_DIRS), *machine.glob_all(root, _LIBRARY_DIRS)):
        for start in starts:
            if machine.names_starting_with(folder, start):
                return True
    return False


def shared_libraries(machine: Machine, folders: Iterable[Path], stem: str) -> list[Path]:
    """Return every `libSTEM.so*` and `libSTEM.*dylib` in these folders, except dead links."""
    libraries = []
    for folder in folders:
        for name in machine.names_starting_with(folder, f"lib{stem}."):
            if ".so" not in name and not name.endswith(".dylib"):
                continue
            path = folder / name
            if machine.is_file(path):
                libraries.append(path)
            else:
                log.debug("ignoring %s: it does not lead to a file", path)
    return libraries


def library_version(machine: Machine, library: Path) -> Version | None:
    """Return the version in the name of the file that a library's link leads to."""
    return Version.find(machine.realpath(library).name.partition(".")[2])


def library_versions(machine: Machine, libraries: Iterable[Path]) -> list[Version]:
    """Return the version of each library that has one in its name."""
    versions = [library_version(machine, library) for library in libraries]
    return [version for version in versions if version]


def other_major_defects(stem: str, own_version: Version | None, present: Iterable[Version]) -> list[Defect]:
    """Return a note for each other major of a library in the prefix. Programs may load it, but no build can use it."""
    if own_version is None:
        return []
    newest_by_major = {version.major: version for version in sorted(present)}
    newest_by_major.pop(own_version.major, None)
    return [
        Defect(f"lib{stem} {version} is here too, as a runtime only", fatal=False)
        for version in newest_by_major.values()
    ]


def programs(machine: Machine, location: SearchLocation, word: str, name_pattern: re.Pattern[str]) -> list[Path]:
    """Return the programs at a location whose names match, or the location itself if the user named a file.

    Every matching name must contain `word`, which is much quicker to test than the pattern.
    """
    entries = machine.listdir(location.path)
    if not entries:
        is_named_file = location.is_explicit and machine.is_file(location.path)
        return [location.path] if is_named_file else []

    top = str(location.path)
    folders = [f"{top}/bin", top] if "bin" in entries else [top]
    matches = []
    for folder in folders:
        for name in machine.names_containing(folder, word):
            if name_pattern.fullmatch(name):
                matches.append(f"{folder}/{name}")

    executables = []
    for path in sorted(matches):
        if machine.is_program(path):
            executables.append(Path(path))
        elif not machine.is_dir(path):
            log.debug("ignoring %s: it is not executable, or is a dead link", path)
    return executables


def versions_in_name(root: Path, version: Version | None, agreeing_parts: int) -> tuple[Version, ...]:
    """Return the other numbers that a module tree's folder name gives the same release: `12.2.2` for nvcc 12.2.140."""
    if version is None:
        return ()
    release = version.truncate(agreeing_parts)
    named = [Version.parse(text) for text in re.findall(r"[0-9]{1,9}(?:\.[0-9]{1,9}){2,3}", root.name)]
    return tuple(other for other in named if other != version and other.agrees_with(release))
