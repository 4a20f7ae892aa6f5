"""Reading what CMake files say about CMake's own version, and whether CMake is sure to get to each statement.

Inference's interpreter takes options at their defaults. This reader must not, since it may rule a CMake out: only the
operating system decides a condition here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from kitlock.formats.cmake import CMakeCommand, parse_commands
from kitlock.knowledge.cmake import removals
from kitlock.model.version import Version
from kitlock.sources.logic import Branches, negate
from kitlock.util.fs import read_text

#: The variables that are true on each system. The others of `_PLATFORM_VARIABLES` are false there.
SYSTEMS = {"linux": ("UNIX", "CMAKE_HOST_UNIX"), "macos": ("UNIX", "CMAKE_HOST_UNIX", "APPLE", "CMAKE_HOST_APPLE")}
_PLATFORM_VARIABLES = (*SYSTEMS["macos"], "WIN32", "CMAKE_HOST_WIN32", "MSVC", "MINGW", "CYGWIN", "ANDROID")
_BLOCKS = ("foreach", "while", "macro", "function")
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_VERSIONS = re.compile(r"(?P<least>[0-9]+(?:\.[0-9]+)+)(?:\.\.\.(?P<most>.+))?")
_MAX_DEPTH = 40
_MAX_VALUE_LENGTH = 4096

Reach = Literal["certain", "possible", "unreached"]


class Demand(NamedTuple):
    """One `cmake_minimum_required` or `cmake_policy`."""

    file: Path
    line: int
    reach: Reach
    #: The oldest CMake that gets past it.
    least: Version | None = None
    #: The release whose policies it asks for.
    policy_version: Version | None = None
    #: The policy that it sets to OLD.
    old_policy: str = ""


def read_demands(files: Sequence[Path], root: Path, system: str) -> list[Demand]:
    """Return the demands on one of the `SYSTEMS`: first those that the top file leads to, then the other files'."""
    reader = _Reader(files, system)
    folders = dict.fromkeys(("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR", "CMAKE_CURRENT_SOURCE_DIR"), str(root))
    reader.read(root / "CMakeLists.txt", "certain", folders)
    for file in files:
        reader.read(file, "unreached", {})
    return reader.demands


class _Reader:
    """Follows the files from the top one, and reads each once."""

    def __init__(self, files: Sequence[Path], system: str) -> None:
        self.demands: list[Demand] = []
        self._files = files
        self._system = system
        self._seen: set[str] = set()
        self._depth = 0

    def read(self, file: Path, reach: Reach, variables: dict[str, str]) -> None:
        real = os.path.realpath(file)
        if real in self._seen or self._depth >= _MAX_DEPTH or not os.path.isfile(real):
            return
        self._seen.add(real)
        self._depth += 1
        branches = Branches()
        for command in parse_commands(read_text(file)):
            if self._follow_branches(command, branches) or branches.is_taken is False:
                continue
            doubtful: Reach = "possible" if reach == "certain" else reach
            if command.name == "return":
                reach = doubtful
            variables["CMAKE_CURRENT_LIST_DIR"] = str(file.parent)
            self._run(command, file, reach if branches.is_taken else doubtful, variables)
        self._depth -= 1

    def _follow_branches(self, command: CMakeCommand, branches: Branches) -> bool:
        """Note a command that opens or closes a block. Returns False for any other."""
        if command.name == "if":
            branches.start_if(self._holds(command.words))
        elif command.name in _BLOCKS:
            branches.start_if(None)  # Its body may never run.
        elif command.name == "elseif":
            branches.start_else(self._holds(command.words))
        elif command.name == "else":
            branches.start_else()
        elif command.name.startswith("end") and command.name.removeprefix("end") in ("if", *_BLOCKS):
            branches.end_if()
        else:
            return False
        return True

    def _holds(self, words: Sequence[str]) -> bool | None:
        match words:
            case ["NOT", variable]:
                return negate(self._holds([variable]))
            case [variable] if variable in _PLATFORM_VARIABLES:
                return variable in SYSTEMS[self._system]
            case ["POLICY", policy] if any(removal.removes(policy) for removal in removals()):
                return True  # A CMake still knows the policies whose old behaviour it has dropped.
        return None

    def _run(self, command: CMakeCommand, file: Path, reach: Reach, variables: dict[str, str]) -> None:
        arguments = [_expand(word, variables) for word in command.words]
        folder = Path(variables.get("CMAKE_CURRENT_SOURCE_DIR", file.parent))
        match command.name, arguments:
            case "cmake_minimum_required" | "cmake_policy", ["VERSION", text, *_]:
                if versions := _VERSIONS.fullmatch(text):
                    least = Version.find(versions["least"])
                    most = versions["most"] or versions["least"]
                    policy_version = None if "$" in most else Version.find(most)
                    self.demands.append(Demand(file, command.line, reach, least, policy_version))
            case "cmake_policy", ["SET", policy, "OLD"]:
                self.demands.append(Demand(file, command.line, reach, old_policy=policy))
            case "set", [variable, value] if reach == "certain":
                variables[variable] = value
            case "set" | "unset", [variable, *_]:
                variables.pop(variable, None)
            case "project", _:
                variables["PROJECT_SOURCE_DIR"] = str(folder)
            case "add_subdirectory", [name, *_] if reach != "unreached":
                child = Path(os.path.normpath(folder / name))
                self.read(child / "CMakeLists.txt", reach, {**variables, "CMAKE_CURRENT_SOURCE_DIR": str(child)})
            case "include", [name, *_] if reach != "unreached":
                self.read(Path(os.path.normpath(folder / name)), reach, variables)
                self._read_modules(f"{name}.cmake", variables)
            case "find_package", [name, *_] if reach != "unreached":
                self._read_modules(f"Find{name}.cmake", variables)

    def _read_modules(self, name: str, variables: dict[str, str]) -> None:
        """Read the project's modules of a name. CMake may find another first, such as its own."""
        for file in self._files:
            if file.name == name:
                self.read(file, "possible", variables)


def _expand(word: str, variables: dict[str, str]) -> str:
    """Return a word without its quotes. A reference to a variable of unknown value stays as it is."""
    return _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), word.strip('"'))[:_MAX_VALUE_LENGTH]
