"""The locations that environment variables name."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from kitlock.discovery import bazel
from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.modules import easybuild_module, loaded_modules, module_providing
from kitlock.discovery.prefix import prefix_of
from kitlock.discovery.walk import walk
from kitlock.model.install import GPU_KINDS, Kind, Preference
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

# The ranks of a Preference. The lowest is the strongest.
_RANK_VARIABLE = 0
_RANK_MODULE = 1
_RANK_ACTIVE_ENVIRONMENT = 2
_RANK_FIRST_ON_PATH = 3

#: Variables that name one install, with the kinds to look for there.
_TOOL_VARIABLES: dict[str, tuple[Kind, ...]] = {
    "CUDA_HOME": GPU_KINDS,
    "CUDA_PATH": GPU_KINDS,
    "CUDA_ROOT": GPU_KINDS,
    "CUDAToolkit_ROOT": GPU_KINDS,
    "CUDACXX": GPU_KINDS,
    "CUDNN_HOME": ("cudnn",),
    "CUDNN_ROOT": ("cudnn",),
    "CUDNN_PATH": ("cudnn",),
    "NCCL_HOME": ("nccl",),
    "NCCL_ROOT": ("nccl",),
    "TENSORRT_HOME": ("tensorrt",),
    "TENSORRT_ROOT": ("tensorrt",),
    "MPI_HOME": ("mpi",),
    "MPI_ROOT": ("mpi",),
    "I_MPI_ROOT": ("mpi",),
    "CC": ("gcc", "clang"),
    "CXX": ("gcc", "clang"),
    "CUDAHOSTCXX": ("gcc", "clang"),
    "MAVEN_HOME": ("maven",),
    "M2_HOME": ("maven",),
    "JAVA_HOME": ("jdk",),
    "DEVELOPER_DIR": ("xcode",),
}
#: The programs of which the first on PATH is weakly preferred.
_PROGRAMS_ON_PATH: dict[str, Kind] = {"java": "jdk", "cmake": "cmake"}
_SEARCH_PATH_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CMAKE_PREFIX_PATH")
#: Variables that name a package manager's tree, with the subfolder that holds its installs.
_TREE_VARIABLES = {
    "EASYBUILD_PREFIX": "software",
    "EASYBUILD_INSTALLPATH": "software",
    "SPACK_ROOT": "opt",
    "MAMBA_ROOT_PREFIX": "",
    "CONDA_ENVS_PATH": "",
    "NVHPC_ROOT": "",
    "PYENV_ROOT": "versions",
}


def on_path(name: str, environ: Mapping[str, str]) -> Iterator[Path]:
    """Yield every program of this name on PATH, in order. An absolute name stands for itself."""
    folders = ["/"] if name.startswith("/") else environ.get("PATH", "").split(os.pathsep)
    for folder in folders:
        path = os.path.join(folder, name)
        if folder and os.path.isfile(path) and os.access(path, os.X_OK):
            yield Path(path).absolute()


def python_path(environ: Mapping[str, str]) -> list[Path]:
    """Return the folders of PYTHONPATH. A relative or empty entry starts from the working folder."""
    if not environ.get("PYTHONPATH"):
        return []
    try:
        return [Path(os.path.abspath(entry)) for entry in environ["PYTHONPATH"].split(os.pathsep)]
    except OSError as error:
        log.debug("ignoring the relative entries of PYTHONPATH, as the working folder is gone: %s", error)
        return _absolute_paths(environ, "PYTHONPATH")


def locations_from_variables(machine: Machine) -> Iterator[SearchLocation]:
    """Yield the locations that the environment names, those that the user is likeliest to mean first."""
    environ = machine.environ
    yield from _from_tool_variables(environ)
    yield from _from_easybuild_modules(environ)
    yield from _from_active_environment(environ)
    yield from _from_search_paths(machine)
    yield from _first_on_path(environ)

    for variable, subfolder in _TREE_VARIABLES.items():
        for path in _absolute_paths(environ, variable):
            yield from walk(machine, path / subfolder, variable, unknown_levels=1)
    for path in python_path(environ):
        yield SearchLocation(path, "PYTHONPATH", ("tensorflow",))
    for conda in _absolute_paths(environ, "CONDA_EXE"):
        yield from walk(machine, prefix_of(conda.parent), "CONDA_EXE")
    for path in _absolute_paths(environ, "BAZELISK_HOME"):
        yield from bazel.bazelisk_downloads(machine, path)
    for path in _absolute_paths(environ, "XDG_CACHE_HOME"):
        yield from bazel.bazelisk_downloads(machine, path / "bazelisk")


def _absolute_paths(environ: Mapping[str, str], variable: str) -> list[Path]:
    return [Path(entry) for entry in environ.get(variable, "").split(os.pathsep) if entry.startswith("/")]


def _from_tool_variables(environ: Mapping[str, str]) -> Iterator[SearchLocation]:
    for variable, kinds in _TOOL_VARIABLES.items():
        if not environ.get(variable):
            continue
        paths = [path for path in _absolute_paths(environ, variable) if os.path.exists(path)]
        if not paths:
            # CC may be a command, such as `ccache gcc-12 -m64`.
            for word in environ[variable].split():
                paths += on_path(word, environ)
        if not paths:
            log.debug("ignoring %s: it names no absolute path that exists, and no program on PATH", variable)
        for path in paths:
            yield SearchLocation(path, variable, kinds, Preference(_RANK_VARIABLE, f"{variable} names it"))


def _from_easybuild_modules(environ: Mapping[str, str]) -> Iterator[SearchLocation]:
    """Yield the root of each loaded EasyBuild module, which sets EBROOTNAME and EBVERSIONNAME."""
    modules = loaded_modules(environ)
    for variable in sorted(name for name in environ if name.startswith("EBROOT")):
        version = environ.get("EBVERSION" + variable.removeprefix("EBROOT"), "")
        for path in _absolute_paths(environ, variable):
            yield SearchLocation(
                path,
                variable,
                preference=Preference(_RANK_MODULE, f"its module is loaded ({variable})"),
                module=easybuild_module(variable, path, modules),
                module_version=Version.find(version),
            )


def _from_active_environment(environ: Mapping[str, str]) -> Iterator[SearchLocation]:
    preference = Preference(_RANK_ACTIVE_ENVIRONMENT, "it is in the active environment")
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        for path in _absolute_paths(environ, variable):
            yield SearchLocation(path, variable, preference=preference)


def _first_on_path(environ: Mapping[str, str]) -> Iterator[SearchLocation]:
    """Yield the `java` and the `cmake` that a build would run without kitlock."""
    for name, kind in _PROGRAMS_ON_PATH.items():
        program = next(on_path(name, environ), None)
        if program:
            preference = Preference(_RANK_FIRST_ON_PATH, f"it is the first {name} on PATH", is_weak=True)
            yield SearchLocation(program, "PATH", (kind,), preference)


def _from_search_paths(machine: Machine) -> Iterator[SearchLocation]:
    """Yield the prefix of each folder on PATH and its like. It is preferred only if a module put it there."""
    modules = loaded_modules(machine.environ)
    for variable in _SEARCH_PATH_VARIABLES:
        for folder in _absolute_paths(machine.environ, variable):
            module = module_providing(folder, modules)
            preference = Preference(_RANK_MODULE, f"its module is loaded ({module.name})") if module else None
            yield SearchLocation(prefix_of(machine.realpath(folder)), variable, preference=preference, module=module)
