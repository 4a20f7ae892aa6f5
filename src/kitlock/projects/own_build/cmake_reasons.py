"""What a project's CMake does for an op that inference cannot."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from kitlock.projects.op.infer.build_files.cmake import (
    CMakeLibrary,
    CMakeProject,
    UnfollowedCommand,
    read_cmake_project,
)
from kitlock.projects.op.infer.build_files.cmake_language import CMakeOption
from kitlock.projects.op.infer.files import UNKNOWN, path_in, read_project_file
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.tree import SOURCE_SUFFIXES, Tree
from kitlock.projects.own_build.generated import Generated, made_by_command, why_generated
from kitlock.projects.own_build.op_code import (
    OpCode,
    first_mention,
    is_library_of_the_plan,
    is_real_option,
    shown,
)
from kitlock.projects.support.macros import macro_name

#: Each option costs one or two more readings of the project.
_MAX_OPTIONS = 24
_FETCHING_COMMANDS = ("fetchcontent_declare", "externalproject_add", "cpmaddpackage")


def builds_against_tensorflow(project: CMakeProject) -> bool:
    """Whether a project makes a shared library, and looks for TensorFlow."""
    texts = (re.sub(r"#.*", "", read_project_file(file)) for file in project.files)
    return any(target.is_shared for target in project.targets) and any("tensorflow" in text.lower() for text in texts)


def with_every_branch(project: CMakeProject, tree: Tree) -> CMakeProject:
    """Read a project again with its switches unknown. A project for several frameworks may build no op by default."""
    unknown = {name: UNKNOWN for name, option in project.options.items() if option.is_switch}
    return read_cmake_project(project.file, tree, {**project.given, **unknown}) if unknown else project


def generated_files(project: CMakeProject, modules: PythonModules) -> Iterator[Generated]:
    for command in project.unfollowed:
        for path in _outputs(command):
            yield Generated(path, command.place)
        if "COMMAND" in command.arguments or command.name.startswith("protobuf"):
            yield from made_by_command(command.arguments, command.source_folder, command.place, modules)


def _outputs(command: UnfollowedCommand) -> list[Path]:
    folder = command.binary_folder
    match command.name, command.arguments:
        # A copy of a source only gives it the suffix that makes CMake use nvcc.
        case "configure_file", [_, output, *rest] if not ("COPYONLY" in rest and output.endswith(SOURCE_SUFFIXES)):
            names = [output]
        case "file", ["WRITE" | "APPEND", output, *_] | ["DOWNLOAD", _, output, *_]:
            names, folder = [output], command.source_folder
        case "generate_export_header", [library, *rest]:
            names = _values_after("EXPORT_FILE_NAME", rest) or [f"{library.lower()}_export.h"]
        case _:
            keywords = ("OUTPUT", "BYPRODUCTS", "OUTPUT_FILE")
            names = [name for keyword in keywords for name in _values_after(keyword, command.arguments)]
    return [path_in(folder, name) for name in names]


def _values_after(keyword: str, arguments: Sequence[str]) -> list[str]:
    rest = arguments[arguments.index(keyword) + 1 :] if keyword in arguments else []
    return list(takewhile(lambda word: not re.fullmatch(r"[A-Z_]+", word), rest))


class _Makeup(NamedTuple):
    """All that an option could change about an op's libraries."""

    defines: set[tuple[str, bool]]
    sources: set[Path]
    links: set[str]


class CMakeOp:
    """The libraries of a CMake project that have an op's sources, with those that they link."""

    def __init__(self, project: CMakeProject, op_sources: Collection[Path]) -> None:
        self.project = project
        self._op_sources = op_sources
        self.own = [lib for lib in project.libraries.values() if any(path in op_sources for path in lib.target.inputs)]

    @cached_property
    def _names(self) -> list[str]:
        """The op's targets, and every target and library that they link or wait for."""
        needs = {name: list(library.links) for name, library in self.project.libraries.items()}
        for command in self.project.unfollowed:
            if command.name == "add_dependencies" and command.arguments:
                needs.setdefault(command.arguments[0], []).extend(command.arguments[1:])
        names = [library.name for library in self.own]
        for name in names:  # The list grows meanwhile.
            names += dict.fromkeys(other for other in needs.get(name, ()) if other not in names)
        return names

    @cached_property
    def _libraries(self) -> list[CMakeLibrary]:
        return [self.project.libraries[name] for name in self._names if name in self.project.libraries]

    @cached_property
    def inputs(self) -> set[Path]:
        return {path for library in self._libraries for path in library.target.inputs}

    def why_generated(self, code: OpCode) -> str | None:
        if why := why_generated(generated_files(self.project, code.modules), self.inputs, code):
            return why
        for library in self._libraries:
            for macro in sorted(library.target.computed_macros):
                files = [library.target.build_file, *self.project.files, *code.tree.build_files]
                if code.needs(macro) and (place := first_mention(macro, files)):
                    return f"{shown(place, code.tree)} computes the value of {macro}, which the op's sources need"
        return None

    def why_bundled(self, code: OpCode) -> str | None:
        for library in self._libraries:
            place = library.project
            has_code = any(path.name.endswith(SOURCE_SUFFIXES) for path in library.target.inputs)
            if place and has_code and not any(place.file.parent in own.target.build_file.parents for own in self.own):
                return f"the op links {library.name}, which the bundled project at {shown(place, code.tree)} builds"
        outside = [name for name in self._names if name not in self.project.libraries]
        for command in self.project.unfollowed:
            if command.name in _FETCHING_COMMANDS and command.arguments:
                name = _fetched_name(command.arguments)
                used = [link for link in outside if not is_library_of_the_plan(link)]
                if _is_named_in(name, used) or _is_named_in(name, code.missing_headers):
                    return f"the op uses {name}, which {shown(command.place, code.tree)} brings in"
        return None

    def why_optional(self, code: OpCode) -> str | None:
        """Try each option the other way, and see whether the op comes out differently."""
        options = [(name, option) for name, option in self.project.options.items() if is_real_option(name)]
        for name, option in islice(options, _MAX_OPTIONS):
            for value in _other_values(option):
                project = read_cmake_project(self.project.file, code.tree, {**self.project.given, name: value})
                other = CMakeOp(project, self._op_sources)
                if other.own and (what := _difference(self._makeup, other._makeup, code)):
                    return f"the option {name} ({shown(option.place, code.tree)}) decides {what}"
        return None

    @cached_property
    def _makeup(self) -> _Makeup:
        targets = [library.target for library in self._libraries]
        return _Makeup(
            defines={define for target in targets for define in target.defines.items()},
            sources={path for path in self.inputs if path.name.endswith(SOURCE_SUFFIXES)},
            links={name for target in targets for name in target.libraries if not is_library_of_the_plan(name)},
        )


def _other_values(option: CMakeOption) -> list[str]:
    if not option.is_switch:
        return [UNKNOWN]  # Every branch that tests it is then read, and every value made from it is dropped.
    if option.is_on is None:
        return ["ON", "OFF"]
    return ["OFF" if option.is_on else "ON"]


def _difference(one: _Makeup, other: _Makeup, code: OpCode) -> str | None:
    for define, _ in sorted(one.defines ^ other.defines):
        if code.uses(macro_name(define)):
            return f"the macro {macro_name(define)}, which the op's sources use"
    if sources := one.sources ^ other.sources:
        return f"whether {code.tree.shown(min(sources))} is in the op library"
    if links := one.links ^ other.links:
        return f"whether the op links {min(links)}"
    return None


def _fetched_name(arguments: Sequence[str]) -> str:
    """Return `fmt` for `fmt GIT_REPOSITORY ...`, for `NAME fmt ...` and for `gh:fmtlib/fmt#7.1.3`."""
    name = (_values_after("NAME", arguments) or arguments)[0]
    return re.split(r"[#@]", name)[0].rpartition("/")[2]


def _is_named_in(name: str, texts: Iterable[str]) -> bool:
    """Whether a fetched project's name, such as `fftw_ext`, shows in one of these targets, libraries or headers."""
    fillers = ("ext", "external", "ep", "project", "proj", "dep", "src", "build", "lib", "cpp", "")
    words = [word.removeprefix("lib") for word in re.split(r"[\W_]+", name.lower()) if word not in fillers]
    return any(re.search(rf"(?<![a-z])(lib|-l)?{word}", text.lower()) for word in words for text in texts)
