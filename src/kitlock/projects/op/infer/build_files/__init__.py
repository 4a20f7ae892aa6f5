"""Reading what a project's own build files would make, without running them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kitlock.projects.op.infer.files import UNKNOWN, read_project_file
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.infer.targets import DeclaredTarget
from kitlock.projects.op.tree import Tree
from kitlock.util.log import Logger

if TYPE_CHECKING:
    from kitlock.projects.op.infer.build_files.cmake import CMakeProject

log = Logger(__name__)


class BuildFiles(NamedTuple):
    """What a project's build files say."""

    targets: Sequence[DeclaredTarget]
    cmake_projects: Sequence[CMakeProject]


def read_build_files(tree: Tree, modules: PythonModules) -> BuildFiles:
    """Read all the build files. A reader is imported only for a project that has its kind of file."""
    scripts = [path for path in tree.build_files if _is_script(path)]
    makefiles = [path for path in tree.build_files if path.name.lower().startswith(("makefile", "gnumakefile"))]
    cmake_lists = [path for path in tree.build_files if path.name.lower() == "cmakelists.txt"]
    setup_files = [path for path in tree.python if path.name == "setup.py"]
    bazel_files = [path for path in tree.build_files if path.name in ("BUILD", "BUILD.bazel")]

    targets: list[DeclaredTarget] = []
    # For each folder, the variables that its scripts pass to `cmake`.
    cmake_variables: dict[Path, dict[str, str]] = {}
    for path in scripts:
        from kitlock.projects.op.infer.build_files.shell import read_script

        script = read_script(path, tree)
        targets += script.targets
        cmake_variables.setdefault(path.parent, {}).update(script.cmake_variables)
    for path in makefiles:
        from kitlock.projects.op.infer.build_files.make import read_makefile

        targets += read_makefile(path, tree)
    cmake_projects = []
    if cmake_lists:
        from kitlock.projects.op.infer.build_files.cmake import read_cmake

        cmake_projects = read_cmake(cmake_lists, tree, cmake_variables)
        targets += [target for project in cmake_projects for target in project.targets]
    for path in setup_files:
        from kitlock.projects.op.infer.build_files.setup_py import read_setup

        targets += read_setup(path, tree, modules)
    for path in bazel_files:
        from kitlock.projects.op.infer.build_files.bazel import read_package

        targets += read_package(path, tree, modules)

    _log_libraries([*scripts, *makefiles, *cmake_lists, *setup_files, *bazel_files], targets)
    return BuildFiles(targets, cmake_projects)


def _is_script(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() in (".sh", ".bash")
    return read_project_file(path).startswith("#!")


def _log_libraries(build_files: list[Path], targets: list[DeclaredTarget]) -> None:
    libraries: dict[Path, set[str]] = {path: set() for path in build_files}
    for target in targets:
        if target.is_shared:
            libraries.setdefault(target.build_file, set()).add(target.output.name.replace(UNKNOWN, "*"))
    for path, names in libraries.items():
        log.debug("%s makes %s", path, ", ".join(sorted(names)) or "no shared library")
