"""The places that get a library or the compilation database, and whether kitlock may write there."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kitlock.config.settings import EXT_SUFFIX
from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.model.work import GeneratedFiles, SharedLibrary
from kitlock.projects.op.commands import Edge
from kitlock.projects.op.library import OpLibrary, names_a_file
from kitlock.util.fs import read_text
from kitlock.util.git import is_tracked
from kitlock.util.log import Logger

log = Logger(__name__)

#: Lists the libraries and links that kitlock has made, so that it can remove those that are no longer wanted.
_RECORD = "outputs.txt"
_LIBRARY_IN_A_WORK_DIR = re.compile(r"(.*/)?((build/kitlock|\.kitlock/build)(-\w+)*/[^/]+|\.kitlock/cmake/.+)\.so")
#: The parts of the work folder that hold nothing but what a recipe names.
_OWN_FOLDERS = ("objects", "stub", "include", "links", "headers")
_OWN_FILES = ("defines-*.h", "*.so.new", "*toolchain.id", "ported.ok", "*.marker")
_ANY_WORK_DIR = r"kitlock(-\w+)*(/.*)?$"


class Placement(NamedTuple):
    """What putting a build's libraries in their places takes, beyond the links of their `output` settings."""

    #: The links in the Python package, and the record of all that is made.
    generated: GeneratedFiles
    #: The libraries and links of earlier builds that this one does not make.
    obsolete: tuple[Path, ...]


def output_paths(library: OpLibrary, plan: Plan) -> list[Path]:
    """Return the paths that a library's `output` setting names."""
    paths = []
    for output in library.settings.output:
        expanded = output.replace(EXT_SUFFIX, _extension_suffix(plan)) if EXT_SUFFIX in output else output
        path = library.directory / os.path.expanduser(expanded)
        if not names_a_file(output):
            path /= f"{library.name}.so"
        paths.append(Path(os.path.normpath(path)))
    return list(dict.fromkeys(paths))


def _extension_suffix(plan: Plan) -> str:
    """Return Python's EXT_SUFFIX (PEP 3149), without starting the interpreter."""
    from kitlock.knowledge.python_features import abi_flags

    python = plan.selected["python"]
    if python.version is None or python.version.major < 3:
        return ".so"
    major, minor, *_ = (*python.version.parts, 0)
    platform = "darwin" if plan.host.os == "macos" else f"{plan.host.machine}-linux-gnu"
    return f".cpython-{major}{minor}{abi_flags(python)}-{platform}.so"


def with_outputs(library: SharedLibrary, places: Sequence[Path], replaces: bool) -> SharedLibrary:
    """Return a library with the places that get a link to it. Only `replaces` takes a place from another's file."""
    outputs = []
    replaced = set()
    warnings = []
    for place in places:
        if place == library.path:
            continue
        reason = _why_taken(place, library.path)
        if reason is None:
            outputs.append(place)
        elif replaces:
            outputs.append(place)
            replaced.add(place)
        else:
            warnings.append(
                f"{place} {reason}, so it was left as it is, and whatever loads it does not get this build; "
                "`kitlock build --replace` replaces it"
            )
    return replace(library, outputs=tuple(outputs), replaces=frozenset(replaced), warnings=tuple(warnings))


def _why_taken(place: Path, library: Path) -> str | None:
    """Return why a place has to stay as it is, or None if it is free for a link to the library."""
    target = _own_link_target(place)
    if target == library:
        return None
    if is_tracked(place):
        return "is tracked by git"
    if os.path.lexists(place) and target is None:
        return "was not made by kitlock"
    return None


def _own_link_target(place: Path) -> Path | None:
    """Return the library that a link made by kitlock leads to, or None for any other file."""
    if not place.is_symlink():
        return None
    target = os.path.normpath(place.parent / os.readlink(place))
    return Path(target) if _LIBRARY_IN_A_WORK_DIR.fullmatch(target) else None


def place_libraries(
    libraries: Sequence[SharedLibrary], linked: Sequence[Path], work_dir: Path, package: Path | None
) -> Placement:
    """Check the libraries' places, and find what earlier builds left. `linked` are all that the linker will write."""
    package_links = _package_links(libraries, package) if package else {}
    places: list[Path] = []
    for library in libraries:
        places += library.outputs
    places += package_links
    for place in places:
        if places.count(place) > 1:
            raise InputError(f"two libraries would be put at {place}", hint="give each its own 'output'")
        if place.parent == work_dir:
            raise InputError(f"'output' is {place}, in kitlock's own folder", hint="set the library's 'name' instead")
    wanted = [*places, *linked]
    obsolete = _obsolete_outputs(work_dir, wanted)
    if package:
        obsolete += [link for link in _links_of_other_builds(package, work_dir, wanted) if link not in obsolete]
    # What is obsolete stays in the record, since only a build that succeeds removes it.
    record = "".join(f"{os.path.relpath(path, work_dir)}\n" for path in sorted([*wanted, *obsolete]))
    return Placement(GeneratedFiles(files={work_dir / _RECORD: record}, links=package_links), tuple(obsolete))


def _package_links(libraries: Sequence[SharedLibrary], package: Path) -> dict[Path, Path]:
    links = {}
    for library in libraries:
        place = package / library.path.name
        if place in library.outputs:
            continue
        if place.exists() and not place.is_symlink():
            raise InputError(f"{place} is in the way of the library that kitlock builds", hint="remove it")
        links[place] = Path(os.path.relpath(library.path, package))
    return links


def _obsolete_outputs(work_dir: Path, wanted: Sequence[Path]) -> list[Path]:
    recorded = {Path(os.path.normpath(work_dir / line)) for line in read_text(work_dir / _RECORD).splitlines()}
    obsolete = []
    for path in sorted(recorded.difference(wanted)):
        library = _own_link_target(path) or path
        if os.path.lexists(path) and library.parent == work_dir and not is_tracked(path):
            log.debug("%s is left from an earlier build, and goes once this one has succeeded", path)
            obsolete.append(path)
    return obsolete


def _links_of_other_builds(package: Path, work_dir: Path, wanted: Sequence[Path]) -> list[Path]:
    """Return the package's links to libraries that are gone from the settings, whichever build made them."""
    wanted_names = {path.name for path in wanted}
    links = []
    for path in sorted(package.glob("*.so")):
        library = _own_link_target(path)
        is_this_projects = library and library.parents[1] == work_dir.parent and library.name == path.name
        if is_this_projects and path.name not in wanted_names and not is_tracked(path):
            links.append(path)
    return links


def leftovers(work_dir: Path, edges: Sequence[Edge], inputs: GeneratedFiles) -> list[Path]:
    """Return the objects and generated files in the work folder that only earlier builds had a use for."""
    names = [name for edge in edges for name in (edge.output, edge.depfile, edge.trace) if name]
    wanted = {*(f"{work_dir}/{name}" for name in names), *map(str, inputs.files), *map(str, inputs.links)}
    for header in (edge.precompiled for edge in edges if edge.precompiled):
        wanted.update([str(header.link), f"{work_dir}/{header.ready}", f"{work_dir}/{header.script}"])
    found = [str(path) for pattern in _OWN_FILES for path in work_dir.glob(pattern)]
    for name in _OWN_FOLDERS:
        for folder, children, files in os.walk(work_dir / name):
            paths = [f"{folder}/{child}" for child in children]
            found += [*filter(os.path.islink, paths), *(f"{folder}/{file}" for file in files)]
    return [Path(path) for path in sorted(set(found) - wanted)]


def may_write_database(path: Path, text: str) -> bool:
    """Whether the compilation database at a path is missing, or is kitlock's own and not tracked."""
    if not os.path.lexists(path):
        return not is_tracked(path)
    if path.is_symlink() or not path.is_file():
        return False
    existing = os.fsdecode(path.read_bytes())
    if existing == text:
        return True
    return _is_own_database(existing) and not is_tracked(path)


def _is_own_database(text: str) -> bool:
    with log.ignoring(ValueError, LookupError, TypeError, AttributeError, doing="reading compile_commands.json"):
        entries = json.loads(text)
        for entry in entries:
            if not re.search(_ANY_WORK_DIR, entry["directory"]) or not entry["output"].startswith("objects/"):
                return False
        return bool(entries)
    return False
