"""The libraries that a project's CMake files describe."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitlock.projects.op.infer.budget import Budget
from kitlock.projects.op.infer.build_files.cmake_language import CMakeInterpreter, CMakeOption, is_false
from kitlock.projects.op.infer.files import UNKNOWN, Place, path_in
from kitlock.projects.op.infer.targets import DeclaredTarget
from kitlock.projects.op.tree import Tree, nearest
from kitlock.util.log import Logger

log = Logger(__name__)

#: Each command that gives options, with the option that each of its arguments amounts to.
_OPTION_COMMANDS = {
    "include_directories": "-I", "cuda_include_directories": "-I", "link_directories": "-L",
    "add_compile_definitions": "-D", "add_definitions": "", "add_compile_options": "",
    "target_include_directories": "-I", "target_link_directories": "-L",
    "target_compile_definitions": "-D", "target_compile_options": "",
}  # fmt: skip
_KEYWORD = re.compile(r"(LINK_)?(PUBLIC|PRIVATE)|INTERFACE|SYSTEM|BEFORE|AFTER|SHARED|STATIC|MODULE|OBJECT")
_UNFOLLOWED_COMMANDS = {
    "configure_file", "file", "add_custom_command", "add_custom_target", "execute_process", "generate_export_header",
    "protobuf_generate", "protobuf_generate_cpp", "add_dependencies",
    "fetchcontent_declare", "externalproject_add", "cpmaddpackage",
}  # fmt: skip
_FLAG_VARIABLES = ("CMAKE_CXX_FLAGS", "CMAKE_CXX_FLAGS_RELEASE", "CMAKE_CUDA_FLAGS", "CUDA_NVCC_FLAGS")


class CMakeLibrary(NamedTuple):
    """The target of one `add_library`."""

    name: str
    #: Until every file is read, its `output` is the folder in which it is built.
    target: DeclaredTarget
    properties: dict[str, str]
    #: The arguments of `target_link_libraries`: other targets' names, libraries and flags.
    links: list[str]
    #: The `project` command under which it was added.
    project: Place | None


class UnfollowedCommand(NamedTuple):
    """A command that makes files or fetches code, which only CMake itself can carry out."""

    name: str
    arguments: list[str]
    place: Place
    source_folder: Path
    binary_folder: Path


class CMakeProject(NamedTuple):
    """What was read from one top-level CMakeLists.txt, with all that it brings in."""

    file: Path
    #: The variables that it was given, as if with `-D`.
    given: Mapping[str, str]
    files: Sequence[Path]
    libraries: Mapping[str, CMakeLibrary]
    options: Mapping[str, CMakeOption]
    unfollowed: Sequence[UnfollowedCommand]

    @property
    def targets(self) -> list[DeclaredTarget]:
        return [library.target for library in self.libraries.values()]


def read_cmake(files: Sequence[Path], tree: Tree, variables: Mapping[Path, Mapping[str, str]]) -> list[CMakeProject]:
    """Read these CMakeLists.txt. One that no other brings in is a project of its own.

    `variables` has, for a project's folder, the variables that the scripts there pass to `cmake`.
    """
    projects = []
    files_read: set[Path] = set()
    for file in sorted(files, key=lambda path: len(path.parts)):
        if file in files_read:
            continue
        script_variables = variables.get(file.parent, {})
        if script_variables:
            log.debug("%s is read with the variables that a script gives it: %s", file, ", ".join(script_variables))
        projects.append(read_cmake_project(file, tree, script_variables))
        files_read.update(projects[-1].files)
    return projects


def read_cmake_project(file: Path, tree: Tree, given: Mapping[str, str]) -> CMakeProject:
    """Read one top-level CMakeLists.txt, with these variables set."""
    reader = _CMakeReader(file, tree)
    reader.variables.update(given)
    reader.read_folder(file.parent)
    files = sorted(reader.files_read, key=lambda path: (len(path.parts), path))
    return CMakeProject(file, given, files, reader.finish_libraries(), reader.options, reader.unfollowed)


class _CMakeReader(CMakeInterpreter):
    """Reads one top-level CMakeLists.txt with all that it brings in, as if it were built in `build` beside it."""

    def __init__(self, top_file: Path, tree: Tree) -> None:
        super().__init__(Budget(top_file, len(tree.sources)))
        self.files_read: set[Path] = set()
        self.unfollowed: list[UnfollowedCommand] = []
        self._project: Place | None = None
        self._top = top_file.parent
        self._tree = tree
        self._libraries: dict[str, CMakeLibrary] = {}
        #: Holds the options that apply to every target of the current folder.
        self._folder_options = DeclaredTarget(top_file, top_file)
        #: The words that were added to a variable under a condition of unknown value.
        self._uncertain_words: set[str] = set()
        self.variables["CMAKE_SOURCE_DIR"] = str(self._top)
        self.variables["CMAKE_BINARY_DIR"] = str(self._top / "build")

    def read_folder(self, folder: Path) -> None:
        """Read a folder's CMakeLists.txt in a scope of its own, as `add_subdirectory` does."""
        file = folder / "CMakeLists.txt"
        if file in self.files_read or not folder.is_relative_to(self._tree.root):
            return
        self.files_read.add(file)
        outer_variables = self.variables
        outer_options = self._folder_options
        outer_project = self._project
        outer_libraries = set(self._libraries)

        self.variables = dict(outer_variables)
        self._folder_options = DeclaredTarget(file, file)
        self._folder_options.inherit(outer_options)
        subfolder = folder.relative_to(self._top) if folder.is_relative_to(self._top) else folder.name
        self.variables["CMAKE_CURRENT_SOURCE_DIR"] = str(folder)
        self.variables["CMAKE_CURRENT_BINARY_DIR"] = str(self._top / "build" / subfolder)
        with self.budget.enforced():
            self.read(file)

        # This has a budget of its own, so that the libraries of a file that was cut short still get their options.
        budget = Budget(file, len(self._tree.sources))
        with budget.enforced():
            self._apply_folder_options(file, outer_libraries, budget)
        self.variables = outer_variables
        self._folder_options = outer_options
        self._project = outer_project

    def _apply_folder_options(self, file: Path, outer_libraries: set[str], budget: Budget) -> None:
        """Give the libraries that a CMakeLists.txt has added the options of its folder, as they are at its end."""
        flags = " ".join(self.variables.get(name, "") for name in _FLAG_VARIABLES)
        for word in _split_words(flags):
            budget.spend(1)
            self._folder_options.add_options([word], file.parent, is_certain=word not in self._uncertain_words)
        for name, library in self._libraries.items():
            if name not in outer_libraries and library.target.build_file == file:
                budget.spend(items=len(self._folder_options.options))
                library.target.inherit(self._folder_options)

    def set_variable(self, variable: str, values: Sequence[str]) -> None:
        old_value = self.variables.get(variable, "")
        super().set_variable(variable, values)
        if self.branches.is_taken is None:
            new_words = set(_split_words(self.variables[variable]))
            self._uncertain_words |= new_words.difference(_split_words(old_value))

    def run_project_command(self, name: str, arguments: list[str]) -> None:
        if name in _OPTION_COMMANDS:
            self._add_options(name, arguments)
            return
        if name in _UNFOLLOWED_COMMANDS:
            binary_folder = Path(self.variables["CMAKE_CURRENT_BINARY_DIR"])
            self.unfollowed.append(UnfollowedCommand(name, arguments, self.place, self.folder, binary_folder))
        match name, arguments:
            case "project", [project, *_]:
                self._start_project(project)
            case "add_subdirectory", [folder, *_] if UNKNOWN not in folder:
                self.budget.spend(10, items=len(self._folder_options.options) + len(self._libraries))
                self.read_folder(self._path(folder))
            case "include", [module, *_]:
                self._include(Path(module).name.removesuffix(".cmake"))
            case "find_package", [package, *_]:
                self._include(f"Find{package}")
            case "add_library", [alias, "ALIAS", library]:
                self._add_library(alias, [])
                self._libraries[alias].links.append(library)
            case (("add_library" | "cuda_add_library"), [library, *sources]) if "IMPORTED" not in sources:
                self._add_library(library, sources)
            case "cuda_compile", [variable, *sources]:
                self.set_variable(variable, [str(path) for path in self._source_paths(sources)])
            case "target_sources", [library, *sources] if library in self._libraries:
                self._libraries[library].target.inputs += self._source_paths(sources)
            case "target_link_libraries", [library, *links] if library in self._libraries:
                self._libraries[library].links.extend(link for link in links if not _KEYWORD.fullmatch(link))
            case "set_target_properties", _ if "PROPERTIES" in arguments:
                keyword = arguments.index("PROPERTIES")
                self._set_properties(arguments[:keyword], arguments[keyword + 1 :])
            case "set_property", ["TARGET", library, "PROPERTY", key, value]:
                self._set_properties([library], [key, value])

    def _start_project(self, name: str) -> None:
        for prefix in ("PROJECT", name):
            self.variables[f"{prefix}_SOURCE_DIR"] = str(self.folder)
            self.variables[f"{prefix}_BINARY_DIR"] = self.variables["CMAKE_CURRENT_BINARY_DIR"]
        self._project = self.place
        self.variables["PROJECT_NAME"] = name
        self.variables.setdefault("CMAKE_PROJECT_NAME", name)

    def _include(self, module: str) -> None:
        """Read the project's nearest module of this name, wherever its module path would lead."""
        self.budget.spend(items=len(self._tree.build_files))
        matches = [path for path in self._tree.build_files if path.name == f"{module}.cmake"]
        if matches:
            self.read(nearest(matches, self.folder / module))

    def _set_properties(self, names: list[str], keys_and_values: list[str]) -> None:
        properties = dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=False))
        for name in names:
            if name in self._libraries:
                self._libraries[name].properties.update(properties)

    def _add_options(self, command: str, arguments: list[str]) -> None:
        target = self._folder_options
        if command.startswith("target_"):
            if not arguments or arguments[0] not in self._libraries:
                return
            target = self._libraries[arguments[0]].target
            arguments = arguments[1:]
        option = _OPTION_COMMANDS[command]
        values = _option_values(arguments)
        if not option:
            # The values are options already, and may be several in one string.
            values = " ".join(values).split()
        words = [option + value.removeprefix(option) for value in values]
        self.budget.spend(1 + len(words))
        target.add_options(words, self.folder, is_certain=bool(self.branches.is_taken))

    def _path(self, text: str) -> Path:
        self.budget.spend(2)
        return path_in(self.folder, text)

    def _source_paths(self, arguments: Sequence[str]) -> list[Path]:
        paths = []
        for argument in arguments:
            for name in argument.split(";"):
                if UNKNOWN not in name and not _KEYWORD.fullmatch(name):
                    paths.append(self._path(name))
        return paths

    def _add_library(self, name: str, arguments: list[str]) -> None:
        self.budget.spend(10)
        if name not in self._libraries:
            self._libraries[name] = self._new_library(name)
        library = self._libraries[name]
        if "SHARED" in arguments or "MODULE" in arguments:
            library.target.is_shared = True
        library.target.inputs += self._source_paths(arguments)
        uncertain = [argument for argument in arguments if argument in self._uncertain_words]
        library.target.optional_inputs.update(self._source_paths(uncertain))
        library.links.extend(re.findall(r"\$<TARGET_OBJECTS:([^>]+)>", " ".join(arguments)))

    def _new_library(self, name: str) -> CMakeLibrary:
        variables = self.variables
        folder = variables.get("CMAKE_LIBRARY_OUTPUT_DIRECTORY") or variables.get("LIBRARY_OUTPUT_PATH") or "."
        properties = {"PREFIX": variables.get("CMAKE_SHARED_LIBRARY_PREFIX", "lib"), "LIBRARY_OUTPUT_DIRECTORY": folder}
        target = DeclaredTarget(Path(variables["CMAKE_CURRENT_BINARY_DIR"]), self.folder / "CMakeLists.txt")
        return CMakeLibrary(name, target, properties, links=[], project=self._project)

    def finish_libraries(self) -> dict[str, CMakeLibrary]:
        """Apply each library's properties and links, which any later command could have changed."""
        for library in self._libraries.values():
            target = library.target
            target.output = _output_of(library)
            target.add_options(library.properties.get("COMPILE_FLAGS", "").split(), target.build_file.parent)
        for library in self._libraries.values():
            for link in library.links:
                self._link(library.target, link)
        return self._libraries

    def _link(self, target: DeclaredTarget, link: str) -> None:
        if link in self._libraries:
            target.inputs.append(self._libraries[link].target.output)
        elif link.startswith("-"):
            target.add_options(link.split(), target.build_file.parent)
        elif re.fullmatch(r"[\w+:-]+", link):
            target.libraries.append(link)


def _output_of(library: CMakeLibrary) -> Path:
    properties = library.properties
    stem = properties.get("LIBRARY_OUTPUT_NAME") or properties.get("OUTPUT_NAME") or library.name
    suffix = properties.get("SUFFIX", ".so").replace(UNKNOWN, ".so") if library.target.is_shared else ".a"
    folder = properties["LIBRARY_OUTPUT_DIRECTORY"]
    if UNKNOWN in folder:
        folder = "."
    return path_in(library.target.output, folder) / (properties["PREFIX"] + stem + suffix)


def _option_values(arguments: Sequence[str]) -> list[str]:
    """Return the items of these lists, without keywords, and without the generator expressions that are unknown."""
    values = []
    for argument in arguments:
        switched = re.fullmatch(r"\$<\$<BOOL:(\w*)>:(.*)>", argument)
        if switched and not is_false(switched[1]):
            argument = switched[2]
        for item in re.sub(r"\$<BUILD_INTERFACE:(.*)>", r"\1", argument).split(";"):
            if item and "$<" not in item and not _KEYWORD.fullmatch(item):
                values.append(item)
    return values


def _split_words(value: str) -> list[str]:
    """Return the items of a list, or the options in a string of them. `-D NAME` becomes one word."""
    return re.sub(r"(-[DI])[\s;]+", r"\1", value).replace(";", " ").split()
