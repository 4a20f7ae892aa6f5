"""Whether a project's own CMake or setup.py does so much more than inference can that `build` has to drive it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from kitlock.model.errors import InputError
from kitlock.projects.op.infer.build_files.cmake import CMakeProject, read_cmake
from kitlock.projects.op.infer.files import Place, read_project_file
from kitlock.projects.op.infer.libraries import Inference
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.infer.roles import VENDORED_FOLDER
from kitlock.projects.op.project import OpProject
from kitlock.projects.op.tree import SOURCE_SUFFIXES, Tree
from kitlock.projects.own_build.cmake_reasons import (
    CMakeOp,
    builds_against_tensorflow,
    generated_files,
    with_every_branch,
)
from kitlock.projects.own_build.op_code import OpCode, first_mention, shown
from kitlock.projects.own_build.setup_reasons import SetupScript
from kitlock.util.log import Logger

log = Logger(__name__)

System = Literal["cmake", "setuptools"]

_SIDE_FOLDER = re.compile(r"(examples?|samples?|demos?|docs?|tests?|benchmarks?)")


class OwnBuild(NamedTuple):
    """The build file to drive."""

    system: System
    file: Path
    #: Completes "built with its own CMakeLists.txt, because ...".
    why: str


def choose_own_build(project: OpProject) -> OwnBuild | None:
    """Return the build to drive for a project whose libraries were inferred, or None if inference is enough."""
    inference = project.inference
    if inference is None:
        return None
    cmake_projects = _own_projects(inference.build_files.cmake_projects, inference.tree)
    scripts = _setup_scripts(inference.tree, inference.modules)
    if not cmake_projects and not scripts:
        return None
    code = OpCode(project, inference)
    # Where every op is generated, inference has taken the helpers for the op.
    op_sources = code.registering or code.sources

    has_plain_setup = False
    for script in scripts:
        targets = [
            target
            for target in inference.build_files.targets
            if target.build_file == script.path and not op_sources.isdisjoint(target.inputs)
        ]
        inputs = [path for target in targets for path in target.inputs]
        builds_op = targets or script.compiles_against_tensorflow or script.runs_cmake
        if not builds_op or _omits_an_op(script.path, inputs, code):
            continue
        why = script.why_generated(targets, code) or script.why_bundled(targets, code)
        if why := why or script.why_optional(targets, code):
            return OwnBuild("setuptools", script.path, why)
        has_plain_setup |= bool(targets)

    for cmake in cmake_projects:
        # A setup.py that compiles the op without any options shows that CMake's are not needed.
        if why := _why_cmake(cmake, op_sources, code, counts_options=not has_plain_setup):
            return _through_setup_if_any(cmake, scripts, why, code.tree)
    return None if code.registering else _choose_for_generated_op(inference)


def choose_without_inference(root: Path) -> OwnBuild | None:
    """Return the build to drive where no op sources were found, if one plainly builds against TensorFlow."""
    try:
        tree = Tree.walk(root)
    except InputError as error:
        log.debug("no build file is looked for: %s", error)
        return None
    modules = PythonModules(tree.python)
    scripts = _setup_scripts(tree, modules)
    for script in scripts:
        if script.compiles_against_tensorflow:
            return OwnBuild("setuptools", script.path, _why_unseen([script.path], tree))
    for cmake in _read_own_projects(tree):
        if builds_against_tensorflow(cmake):
            return _through_setup_if_any(cmake, scripts, _why_unseen(cmake.files, tree), tree)
    return None


def default_file(tree: Tree, system: System) -> Path | None:
    """Return the top-most file of a build system that builds the op. None if there is none, or several side by side."""
    if system == "cmake":
        projects = _read_own_projects(tree)
        files = [project.file for project in projects]
        likely = [project.file for project in projects if builds_against_tensorflow(with_every_branch(project, tree))]
    else:
        scripts = _setup_scripts(tree, PythonModules(tree.python))
        files = [script.path for script in scripts]
        likely = [script.path for script in scripts if script.compiles_against_tensorflow or script.runs_cmake]
    files = likely or [file for file in files if tree.root in file.parents[:2]]
    top_most = [file for file in files if len(file.parts) == len(files[0].parts)]
    return top_most[0] if len(top_most) == 1 else None


def _why_cmake(cmake: CMakeProject, op_sources: Collection[Path], code: OpCode, counts_options: bool) -> str | None:
    op = CMakeOp(cmake, op_sources)
    if not op.own:
        op = CMakeOp(with_every_branch(cmake, code.tree), op_sources)
        counts_options = False
    if not op.own or _omits_an_op(cmake.file, op.inputs, code):
        return None
    return op.why_generated(code) or op.why_bundled(code) or (op.why_optional(code) if counts_options else None)


def _choose_for_generated_op(inference: Inference) -> OwnBuild | None:
    """Return the CMake project that generates a library's source, where no source in the tree registers an op."""
    tree = inference.tree
    for cmake in _own_projects(inference.build_files.cmake_projects, tree):
        listed = {path.name for target in cmake.targets for path in target.inputs if not path.exists()}
        for file in generated_files(cmake, inference.modules):
            name = file.path.name
            if name in listed and name.endswith(SOURCE_SUFFIXES) and builds_against_tensorflow(cmake):
                why = f"{shown(file.place, tree)} generates {name}, which is one of the op's sources"
                return _through_setup_if_any(cmake, _setup_scripts(tree, inference.modules), why, tree)
    return None


def _through_setup_if_any(cmake: CMakeProject, scripts: Sequence[SetupScript], why: str, tree: Tree) -> OwnBuild:
    """Prefer a setup.py that runs CMake: it knows the variables to pass, and where the package wants the library."""
    folder = cmake.file.parent
    for script in scripts:
        is_near = folder.is_relative_to(script.path.parent) or script.path.parent.parent in (folder, folder.parent)
        if is_near and script.runs_cmake:
            return OwnBuild("setuptools", script.path, f"it runs CMake, and {why}")
    return OwnBuild("cmake", cmake.file, why)


def _omits_an_op(build_file: Path, inputs: Collection[Path], code: OpCode) -> bool:
    """Whether driving a build file would lose a library: the project has one elsewhere that the file does not build."""
    for library in code.libraries:
        sources = [path for path in library.sources if path in code.registering and _is_own(path, code.tree)]
        if sources and not any(path in inputs or build_file.parent in path.parents for path in sources):
            log.debug("%s is not driven: it does not build %s", build_file, library.name)
            return True
    return False


def _why_unseen(files: Sequence[Path], tree: Tree) -> str:
    spellings = (match[0] for file in files for match in re.finditer(r"(?i)\w*tensorflow\w*", read_project_file(file)))
    place = next(filter(None, (first_mention(word, files) for word in spellings)), Place(files[0], 1))
    return f"no op sources were found without running it, and it builds against TensorFlow ({shown(place, tree)})"


def _setup_scripts(tree: Tree, modules: PythonModules) -> list[SetupScript]:
    """Return the project's own setup.py files, the top-most first."""
    paths = [path for path in tree.python if path.name == "setup.py" and _is_own(path, tree)]
    return [SetupScript(path, modules) for path in sorted(paths, key=lambda path: len(path.parts))]


def _read_own_projects(tree: Tree) -> list[CMakeProject]:
    files = [path for path in tree.build_files if path.name == "CMakeLists.txt"]
    return _own_projects(read_cmake(files, tree, {}), tree)


def _own_projects(projects: Iterable[CMakeProject], tree: Tree) -> list[CMakeProject]:
    """Leave out other people's projects, and the subfolders that were read alone since no branch led to them."""
    own: list[CMakeProject] = []
    for project in projects:
        is_part = any(other.file.parent in project.file.parents for other in own)
        if _is_own(project.file, tree) and (not is_part or first_mention("cmake_minimum_required", [project.file])):
            own.append(project)
    return own


def _is_own(path: Path, tree: Tree) -> bool:
    """Whether a file is outside the folders of vendored code, examples and tests."""
    folders = [name.lower() for name in path.relative_to(tree.root).parts[:-1]]
    return not any(VENDORED_FOLDER.fullmatch(name) or _SIDE_FOLDER.fullmatch(name) for name in folders)
