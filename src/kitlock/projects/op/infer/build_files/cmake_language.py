"""CMake's language: commands, variables, conditions, loops and macros."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from kitlock.formats.cmake import parse_commands
from kitlock.projects.op.infer.budget import Budget
from kitlock.projects.op.infer.files import UNKNOWN, Place, path_in, read_project_file
from kitlock.sources.logic import Branches, both, either, negate

_REFERENCE = re.compile(r"\$(?P<environment>ENV)?\{(?P<name>[^${}]*)\}")
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|.*NOTFOUND", re.IGNORECASE)
#: The files are read as for a build with gcc and CUDA on Linux. What is only for the GPU is told apart later.
_PLATFORM_VARIABLES = {
    "UNIX": "1", "WIN32": "", "MSVC": "", "APPLE": "", "MINGW": "", "ANDROID": "", "CMAKE_SYSTEM_NAME": "Linux",
    "CUDA_FOUND": "1", "CUDAToolkit_FOUND": "1", "CMAKE_CXX_COMPILER_ID": "GNU", "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_SHARED_LIBRARY_SUFFIX": ".so",
}  # fmt: skip
_MAX_DEPTH = 40
_MAX_NESTED_REFERENCES = 3
_MAX_VALUE_LENGTH = 200_000


class _CMakeCommand(NamedTuple):
    name: str
    #: The arguments as they are written, with their quotes.
    words: list[str]
    place: Place


class CMakeOption(NamedTuple):
    """An `option`, or a cache variable that is no path: what a user may set with `-D`."""

    #: Its value where nobody sets it. None for a string, and for a switch whose default is unknown.
    is_on: bool | None
    is_switch: bool
    place: Place


class _CMakeMacro(NamedTuple):
    """A macro or a function. Both are run in their caller's scope."""

    parameters: list[str]
    body: Sequence[_CMakeCommand]


class CMakeInterpreter:
    """Runs the commands that only compute. A subclass defines `run_project_command` for those that describe targets."""

    def __init__(self, budget: Budget) -> None:
        self.variables = dict(_PLATFORM_VARIABLES)
        self.branches = Branches()
        self.budget = budget
        #: The options that have been left at their defaults.
        self.options: dict[str, CMakeOption] = {}
        #: Where the current command is.
        self.place = Place(Path(), 0)
        self._macros: dict[str, _CMakeMacro] = {}
        self._depth = 0

    @property
    def folder(self) -> Path:
        return Path(self.variables["CMAKE_CURRENT_SOURCE_DIR"])

    def run_project_command(self, name: str, arguments: list[str]) -> None:
        """Handle a command that the interpreter does not carry out itself."""
        raise NotImplementedError

    def read(self, file: Path) -> None:
        parsed = parse_commands(read_project_file(file))
        commands = [_CMakeCommand(command.name, command.words, Place(file, command.line)) for command in parsed]
        self.budget.spend(5, items=sum(len(command.words) + 3 for command in commands))
        outer_folder = self.variables.get("CMAKE_CURRENT_LIST_DIR", "")
        self.variables["CMAKE_CURRENT_LIST_DIR"] = str(file.parent)
        self._run(commands)
        self.variables["CMAKE_CURRENT_LIST_DIR"] = outer_folder

    def set_variable(self, variable: str, values: Sequence[str]) -> None:
        value = ";".join(item for item in values if item)[:_MAX_VALUE_LENGTH]
        self.budget.spend(characters=len(value))
        # A switch that is set under an unknown condition becomes unknown. A list keeps what it is given.
        if self.branches.is_taken is None and _is_switch(value):
            value = UNKNOWN
        self.variables[variable] = value

    def _run(self, commands: Sequence[_CMakeCommand]) -> None:
        self._depth += 1
        position = 0
        while position < len(commands) and self._depth < _MAX_DEPTH:
            name, words, self.place = commands[position]
            self.budget.spend(1, items=len(words))
            position += 1
            if name in ("foreach", "macro", "function"):
                end = _end_of_block(commands, position, name)
                self.budget.spend(items=end - position)
                if self.branches.is_taken is not False:
                    self._run_block(name, self._expand(words), commands[position:end])
                position = end + 1
            elif name == "if":
                self.branches.start_if(self._holds(words))
            elif name == "elseif":
                self.branches.start_else(self._holds(words))
            elif name == "else":
                self.branches.start_else()
            elif name == "endif":
                self.branches.end_if()
            elif self.branches.is_taken is not False:
                self._run_command(name, self._expand(words))
        self._depth -= 1

    def _run_block(self, kind: str, arguments: list[str], body: Sequence[_CMakeCommand]) -> None:
        if not arguments:
            return
        name, *rest = arguments
        if kind != "foreach":
            self._macros[name.lower()] = _CMakeMacro(rest, body)
            return
        for item in self._loop_items(rest):
            self.variables[name] = item
            self._run(body)

    def _loop_items(self, arguments: list[str]) -> list[str]:
        items = arguments
        if arguments[:2] == ["IN", "LISTS"]:
            items = []
            for variable in arguments[2:]:
                items += self._items(variable)
        return [item for item in items if item not in ("", "IN", "ITEMS")]

    def _run_command(self, name: str, arguments: list[str]) -> None:
        if name in self._macros:
            self._run_macro(self._macros[name], arguments)
            return
        match name, arguments:
            case "set", [variable, *values]:
                self._run_set(variable, values)
            case "option", [variable, _, *default]:
                self._note_option(variable, "".join(default), is_switch=True)
                self.variables.setdefault(variable, "".join(default))
            case "list", ["APPEND", variable, *values]:
                self.set_variable(variable, [self.variables.get(variable, ""), *values])
            case "list", ["REMOVE_ITEM", variable, *values]:
                removed = set(values)
                self.set_variable(variable, [item for item in self._items(variable) if item not in removed])
            case "string", ["APPEND", variable, *values]:
                self.set_variable(variable, [self.variables.get(variable, "") + "".join(values)])
            case "file", [("GLOB" | "GLOB_RECURSE") as mode, variable, *patterns]:
                self.set_variable(variable, self._glob(patterns, is_recursive=mode == "GLOB_RECURSE"))
            case "aux_source_directory", [folder, variable]:
                found = self._glob([f"{folder}/*.c", f"{folder}/*.cc", f"{folder}/*.cpp"], is_recursive=False)
                self.set_variable(variable, [*self._items(variable), *found])
            case "get_filename_component", [variable, path, part, *_]:
                self.set_variable(variable, [_filename_component(str(path_in(self.folder, path)), part)])
            case _:
                self.run_project_command(name, arguments)

    def _run_macro(self, macro: _CMakeMacro, arguments: list[str]) -> None:
        self.variables.update(zip(macro.parameters, arguments, strict=False))
        self.variables["ARGV"] = ";".join(arguments)
        self.variables["ARGN"] = ";".join(arguments[len(macro.parameters) :])
        self._run(macro.body)

    def _run_set(self, variable: str, arguments: list[str]) -> None:
        is_only_a_default = "CACHE" in arguments and "FORCE" not in arguments
        if is_only_a_default and variable in self.variables:
            return
        values = list(takewhile(lambda word: word not in ("CACHE", "PARENT_SCOPE"), arguments))
        if is_only_a_default and ("BOOL" in arguments or "STRING" in arguments):
            self._note_option(variable, "".join(values), is_switch="BOOL" in arguments)
        self.set_variable(variable, values)

    def _note_option(self, variable: str, default: str, is_switch: bool) -> None:
        if variable not in self.variables:
            is_on = not is_false(default) if is_switch and UNKNOWN not in default else None
            self.options.setdefault(variable, CMakeOption(is_on, is_switch, self.place))

    def _items(self, variable: str) -> list[str]:
        items = self.variables.get(variable, "").split(";")
        self.budget.spend(items=len(items))
        return items

    def _glob(self, patterns: Sequence[str], is_recursive: bool) -> list[str]:
        around_project = Path(self.variables["CMAKE_SOURCE_DIR"]).parent
        found = []
        for pattern in patterns:
            is_keyword = pattern.isupper()
            if is_keyword or UNKNOWN in pattern:
                continue
            self.budget.spend(40)
            top, name = os.path.split(path_in(self.folder, pattern))
            if not Path(top).is_relative_to(around_project):
                continue
            for folder in _walk_folders(top) if is_recursive else [top]:
                # A star is the only wildcard that counts in a folder's name.
                escaped = glob.escape(folder).replace("[*]", "*")
                found += self.budget.glob(os.path.join(escaped, name))
        return sorted(found)

    def _expand(self, words: Sequence[str]) -> list[str]:
        """Return the arguments that a command gets for these words. An unquoted list gives one for each item."""
        arguments = []
        for word in words:
            text = self._substitute(word)
            if word.startswith('"'):
                arguments.append(text[1:-1].replace('\\"', '"'))
            else:
                items = text.replace('\\"', '"').split(";")
                self.budget.spend(items=len(items))
                arguments += [item for item in items if item]
        return arguments

    def _substitute(self, text: str) -> str:
        self.budget.spend(characters=len(text))
        # The innermost reference goes first, as in `${${name}_DIR}`.
        for _ in range(_MAX_NESTED_REFERENCES):
            text = _REFERENCE.sub(self._value_of_reference, text)[:_MAX_VALUE_LENGTH]
        return text

    def _value_of_reference(self, reference: re.Match[str]) -> str:
        value = UNKNOWN if reference["environment"] else self.variables.get(reference["name"], UNKNOWN)
        self.budget.spend(items=1, characters=len(value))
        return value

    def _holds(self, words: Sequence[str]) -> bool | None:
        """Return the value of an `if` command's condition."""
        self.budget.spend(items=len(words))
        if "(" in words:
            return None
        for operator, combine in (("OR", either), ("AND", both)):
            if operator in words:
                position = words.index(operator)
                return combine(self._holds(words[:position]), self._holds(words[position + 1 :]))
        match words:
            case ["NOT", *rest]:
                return negate(self._holds(rest))
            case [word]:
                value = self._operand(word)
                if UNKNOWN not in value:
                    return not is_false(value)
            case [left, "STREQUAL" | "MATCHES", right]:
                value = self._operand(left)
                other = self._substitute(right).strip('"')
                if UNKNOWN not in value and other.isalnum():
                    return value == other
        return None

    def _operand(self, word: str) -> str:
        """Return the value of a word in a condition, where a bare word is the name of a variable."""
        text = self._substitute(word).strip('"')
        if text != word or word.upper() in ("0", "1", "ON", "OFF", "TRUE", "FALSE"):
            return text
        value = self.variables.get(word, UNKNOWN)
        self.budget.spend(characters=len(value))
        return value


def is_false(value: str) -> bool:
    return _FALSE.fullmatch(value) is not None


def _is_switch(value: str) -> bool:
    return is_false(value) or value.upper() in ("1", "ON", "TRUE", "YES")


def _walk_folders(top: str) -> Iterator[str]:
    """Yield a folder and those below it, except the large ones in which no source of the project can be."""
    for folder, children, _ in os.walk(top):
        children[:] = [name for name in children if name[0] != "." and name not in ("site-packages", "node_modules")]
        yield folder


def _filename_component(path: str, part: str) -> str:
    if UNKNOWN in path:
        return UNKNOWN
    if part in ("DIRECTORY", "PATH"):
        return os.path.dirname(path)
    if part == "NAME":
        return os.path.basename(path)
    if part == "NAME_WE":
        return os.path.basename(path).partition(".")[0]
    return path


def _end_of_block(commands: Sequence[_CMakeCommand], start: int, kind: str) -> int:
    """Return the position of the `endforeach`, `endmacro` or `endfunction` of the body that begins at `start`."""
    depth = 1
    for position in range(start, len(commands)):
        if commands[position].name == kind:
            depth += 1
        elif commands[position].name == f"end{kind}":
            depth -= 1
        if depth == 0:
            return position
    return len(commands)
