"""From search locations to an Inventory that has each install once, with every way in which it was found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from kitlock.discovery import bazel, cmake, compilers, cuda, host, java, libraries, mpi, python, tensorflow, xcode
from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.parallel import run_jobs
from kitlock.discovery.probes import ProbeCache
from kitlock.discovery.processor import flag_missing_instructions
from kitlock.discovery.resolve_shims import resolve_shims
from kitlock.discovery.search_order import all_locations
from kitlock.model.install import GPU_KINDS, KINDS, Host, Install, Inventory, Kind, Python, title
from kitlock.model.version import Version
from kitlock.util.cache import probe_file
from kitlock.util.log import Logger

log = Logger(__name__)

AnInstall = TypeVar("AnInstall", bound=Install)
#: Each candidate's kind and path, with the locations that led to it.
Hits = dict[tuple[Kind, Path], list[SearchLocation]]


class Detector(NamedTuple):
    """The two steps that detect the installs of one kind."""

    #: Lists the candidates at a location. It is cheap, and gives one path for all the links to an install.
    find: Callable[[Machine, SearchLocation], Iterable[Path]]
    #: Describes a candidate, and may start programs. Returns None if the candidate is of another kind.
    probe: Callable[[Machine, Path], Install | None]


DETECTORS: dict[Kind, Detector] = {
    "tensorflow": Detector(tensorflow.find, tensorflow.probe),
    "python": Detector(python.find, python.probe),
    "cuda": Detector(cuda.find, cuda.probe),
    "cudnn": Detector(libraries.CUDNN.find, libraries.CUDNN.probe),
    "nccl": Detector(libraries.NCCL.find, libraries.NCCL.probe),
    "tensorrt": Detector(libraries.TENSORRT.find, libraries.TENSORRT.probe),
    "mpi": Detector(mpi.find, mpi.probe),
    "gcc": Detector(compilers.GCC.find, compilers.GCC.probe),
    "clang": Detector(compilers.CLANG.find, compilers.CLANG.probe),
    "xcode": Detector(xcode.find, xcode.probe),
    "bazel": Detector(bazel.find, bazel.probe),
    "cmake": Detector(cmake.find, cmake.probe),
    "jdk": Detector(java.find_jdk, java.probe_jdk),
    "maven": Detector(java.find_maven, java.probe_maven),
}
#: Where NVIDIA's wheels unpack, below site-packages.
_NVIDIA_WHEEL_DIRS = ("nvidia/*", "tensorrt", "tensorrt_libs")


class NamedPath(NamedTuple):
    """A path that a pin or the lock names."""

    kind: Kind
    path: Path
    found_by: str


def discover(
    *,
    root: Path | None,
    environ: Mapping[str, str],
    search: Sequence[Path] = (),
    named: Sequence[NamedPath] = (),
    kinds: Sequence[Kind] = KINDS,
    only_named: bool = False,
) -> Inventory:
    """Find the installs of these kinds, and every Python. With `only_named`, look only at the `named` paths."""
    machine = Machine(root, environ, ProbeCache(probe_file()))
    locations = [SearchLocation(path, found_by, (kind,), named_as=path) for kind, path, found_by in named]
    if only_named:
        log.debug("looking only at the paths that the lock and the pins name")
    else:
        locations += all_locations(machine, search)
    locations = list(resolve_shims(machine, locations))
    _log_locations(locations)

    # Interpreters come first, because their packages are more places to search.
    pythons = _probe_pythons(machine, _collect_hits(machine, locations, ["python"]))
    beside = _locations_beside(machine, locations, pythons)
    _log_locations(beside)

    hits = _collect_hits(machine, [*locations, *beside], [kind for kind in kinds if kind != "python"])
    hits |= _tensorflow_hits(pythons)
    this_host, others = _probe_host_and_hits(machine, hits)
    machine.cache.save()

    others = [flag_missing_instructions(machine, install, this_host) for install in others]
    installs = _sort_installs(compilers.flag_cross_compiler(install, this_host) for install in (*pythons, *others))
    inventory = Inventory(this_host, installs)
    _log_inventory(inventory, kinds)
    return inventory


def _collect_hits(machine: Machine, locations: Iterable[SearchLocation], kinds: Sequence[Kind]) -> Hits:
    """Return the candidates of these kinds. A location that is listed twice is searched once, and credited twice."""
    hits: Hits = {}
    searched: dict[tuple[Path, bool], dict[Kind, list[Path]]] = {}
    for location in locations:
        found = searched.setdefault((location.path, location.is_explicit), {})
        for kind in location.kinds:
            if kind not in kinds:
                continue
            if kind not in found:
                found[kind] = list(DETECTORS[kind].find(machine, location))
            for path in found[kind]:
                hits.setdefault((kind, path), []).append(location)
            # A named TensorFlow package is found later, through its interpreter.
            if location.named_as and not found[kind] and kind != "tensorflow":
                log.debug("%s names %s, but no %s is there", location.found_by, location.path, title(kind))
    return hits


def _probe_pythons(machine: Machine, hits: Hits) -> list[Python]:
    """Describe each interpreter. One that a pin or the lock names is started, and the others are read from files."""
    locations_by_path = {path: locations for (_, path), locations in hits.items()}

    def is_named(path: Path) -> bool:
        return any(location.named_as for location in locations_by_path[path])

    def probe(path: Path) -> Python:
        if is_named(path) and not machine.root:
            return python.query_interpreter(machine, path)
        return python.probe(machine, path)

    # A named shim may turn out to be an interpreter that was found anyway. Then what the interpreter said counts.
    paths = sorted(locations_by_path, key=is_named, reverse=True)
    probed = run_jobs([partial(probe, path) for path in paths])
    interpreters: dict[Path, Python] = {}
    provenance: dict[Path, list[SearchLocation]] = {}
    for path, interpreter in zip(paths, probed, strict=True):
        interpreters.setdefault(interpreter.path, interpreter)
        provenance.setdefault(interpreter.path, []).extend(locations_by_path[path])
    return [_add_provenance(interpreter, provenance[path]) for path, interpreter in interpreters.items()]


def _locations_beside(machine: Machine, locations: list[SearchLocation], pythons: list[Python]) -> list[SearchLocation]:
    """Return what comes with an install: NVIDIA's wheels in a Python, and the rest of a named prefix."""
    beside = []
    for interpreter in pythons:
        found_by = f"beside {interpreter.path} (pip)"
        for site_dir in interpreter.site_dirs:
            for folder in machine.glob_all(site_dir, _NVIDIA_WHEEL_DIRS):
                beside.append(SearchLocation(folder, found_by, GPU_KINDS, interpreter.favour, is_beside=True))

    named_prefixes = [interpreter.prefix for interpreter in pythons if interpreter.aliases]
    named_prefixes += [location.path for location in locations if location.named_as and location.kinds == ("cuda",)]
    for folder in named_prefixes:
        beside.append(SearchLocation(folder, f"beside {folder}", is_beside=True))
    return beside


def _tensorflow_hits(pythons: list[Python]) -> Hits:
    """Return the TensorFlow that each interpreter would import."""
    hits: Hits = {}
    for interpreter in pythons:
        package = interpreter.tensorflow
        if package:
            location = SearchLocation(package, f"packages of {interpreter.path}", preference=interpreter.favour)
            hits.setdefault(("tensorflow", package), []).append(location)
    return hits


def _probe_host_and_hits(machine: Machine, hits: Hits) -> tuple[Host, list[Install]]:
    """Describe the host and every candidate. They share one queue, because nvidia-smi may be slow."""
    jobs: list[Callable[[], Host | Install | None]] = [partial(host.probe, machine)]
    for (kind, path), locations in hits.items():
        jobs.append(partial(_probe_hit, machine, kind, path, locations))
    this_host, *found = run_jobs(jobs)
    assert isinstance(this_host, Host)
    return this_host, [install for install in found if isinstance(install, Install)]


def _probe_hit(machine: Machine, kind: Kind, path: Path, locations: list[SearchLocation]) -> Install | None:
    install = DETECTORS[kind].probe(machine, path)
    return _add_provenance(install, locations) if install else None


def _add_provenance(install: AnInstall, locations: list[SearchLocation]) -> AnInstall:
    """Return the install with what is known from the locations that led to it."""
    # "Beside" is worth a mention only where nothing else led to the install.
    credited = [location for location in locations if not location.is_beside] or locations
    modules = [location.module for location in locations if location.module]
    preferences = [location.preference for location in locations if location.preference]
    return replace(
        install,
        other_versions=tuple(dict.fromkeys([*_module_versions(install, locations), *install.other_versions])),
        module=modules[0] if modules else None,
        found_by=tuple(dict.fromkeys(location.found_by for location in credited)),
        found_indirectly=all(location.named_as or location.is_beside for location in locations),
        aliases=tuple(dict.fromkeys(location.named_as for location in locations if location.named_as)),
        favour=min(preferences, default=None),
    )


def _module_versions(install: Install, locations: list[SearchLocation]) -> list[Version]:
    """Return the modules' versions that say more than the files do: cuDNN's fourth part, or CUDA's update."""
    if install.kind not in GPU_KINDS or install.version is None:
        return []
    release = install.version.truncate(2 if install.kind == "cuda" else 3)
    versions = []
    for location in locations:
        version = location.module_version
        if version and len(version.parts) > 2 and version != install.version and version.agrees_with(release):
            versions.append(version)
    return versions


def _sort_installs(installs: Iterable[Install]) -> tuple[Install, ...]:
    """Sort by kind, then newest first, then by path."""
    ordered = sorted(installs, key=lambda install: str(install.path))
    ordered.sort(key=lambda install: install.version.parts if install.version else (), reverse=True)
    ordered.sort(key=lambda install: KINDS.index(install.kind))
    return tuple(ordered)


def _log_locations(locations: Iterable[SearchLocation]) -> None:
    if not log.enabled:
        return
    sources: dict[Path, list[str]] = {}
    for location in locations:
        sources.setdefault(location.path, []).append(location.found_by)
    for path, found_by in sources.items():
        log.debug("searching %s (%s)", path, ", ".join(dict.fromkeys(found_by)))


def _log_inventory(inventory: Inventory, kinds: Sequence[Kind]) -> None:
    if not log.enabled:
        return
    for install in inventory.installs:
        defects = "; ".join(defect.message for defect in install.problems)
        if not install.usable:
            log.debug("found %s at %s, which cannot be used: %s", install.label, install.path, defects)
        elif defects:
            log.debug("found %s at %s (%s)", install.label, install.path, defects)
        else:
            log.debug("found %s at %s", install.label, install.path)
    missing = [title(kind) for kind in kinds if not inventory.of(kind)]
    if missing:
        log.debug("found no %s", ", ".join(missing))
