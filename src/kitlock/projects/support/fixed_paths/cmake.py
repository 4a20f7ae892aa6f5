"""Fixed paths in CMake files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from kitlock.formats.cmake import parse_commands
from kitlock.model.plan import Plan
from kitlock.projects.support.fixed_paths.programs import (
    PROGRAM_VARIABLES,
    PYTHON_BUILDS,
    RUN_VARIABLES,
    TOOLKIT_VARIABLES,
    BuildFile,
    FixedPath,
    Word,
)
from kitlock.projects.support.fixed_paths.variables import Assignment, Escape, Variables
from kitlock.sources.port.results import line_ending

#: The variables from which CMake and its modules take a program, and a toolkit.
_PROGRAM = re.compile(
    r"CMAKE_(?:C|CXX|CUDA|CUDA_HOST)_COMPILER|CUDA_HOST_COMPILER|CUDA_NVCC_EXECUTABLE|(?:PYTHON|Python3?)_EXECUTABLE"
)
_TOOLKITS = ("CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT")
_REST_OF_COMMAND = re.compile(r"[^)]*\)[^\r\n]*")


def find_in_cmake(file: BuildFile, plan: Plan) -> Iterator[FixedPath]:
    """Yield the fixed paths of a CMake file."""
    variables = Variables()
    escapes: list[Escape] = []
    started: list[tuple[Word, bool]] = []
    #: For each open `if`, whether it looks at one of the variables that `kitlock run` sets.
    conditions: list[bool] = []
    for command in parse_commands(file.text):
        words = [Word(file, at, at + len(text)) for at, text in zip(command.starts, command.words, strict=True)]
        match command.name, command.words:
            case "set", ["CMAKE_SYSTEM_NAME", *_]:
                return  # A toolchain file for another system names its compilers on purpose.
            case "set", [name, _, *others] if not any(conditions):
                rest = _REST_OF_COMMAND.match(file.text, words[-1].end)
                is_whole_value = others[:1] in ([], ["CACHE"]) and " " not in words[1].text
                statement = Word(file, words[0].start, rest.end()) if rest and is_whole_value else None
                variables.add(Assignment(name, words[1], statement))
            case ("set", [name, *_]) | ("find_program", [name, *_]):
                variables.fallbacks.add(name)
            case "check_language", [language]:
                variables.fallbacks.add(f"CMAKE_{language}_COMPILER")
            case "if", _:
                conditions.append(not RUN_VARIABLES.isdisjoint(re.findall(r"ENV\{(\w+)", " ".join(command.words))))
            case "endif", _:
                del conditions[-1:]
            case "execute_process" | "add_custom_command" | "add_custom_target", _:
                builds = PYTHON_BUILDS.search(" ".join(command.words)) is not None
                started += [(word, builds) for before, word in pairwise(words) if before.text == "COMMAND"]

    for word, builds in started:
        escapes += [found for found in variables.escapes(word, plan) if builds or "python" not in found.program]
    for name in variables.assignments:
        for assignment in variables.fixed_assignments(name):
            if _PROGRAM.fullmatch(name):
                escapes += variables.escapes(assignment.value, plan, assignment)
            elif name in _TOOLKITS:
                escapes += variables.toolkits(assignment.value, assignment)
    for escape in escapes:
        yield _edit(escape)


def _edit(escape: Escape) -> FixedPath:
    """Let the environment overrule a `set`, which keeps its effect without kitlock."""
    word, assignment = escape.word, escape.assignment
    variable = (TOOLKIT_VARIABLES if escape.is_toolkit else PROGRAM_VARIABLES[escape.program])[0]
    if assignment is None or assignment.operator is None:
        return word.fixed(escape.program, f"$ENV{{{variable}}}" if escape.is_toolkit else escape.program)
    statement = assignment.operator
    text = word.file.text
    first_line = text[text.rfind("\n", 0, statement.start) + 1 : statement.start]
    indent = first_line.removesuffix(first_line.lstrip())
    override = f'set({assignment.name} "$ENV{{{variable}}}")'
    lines = [f"if(DEFINED ENV{{{variable}}})", f"  {override}", "endif()"]
    added = "".join(line_ending(text) + indent + line for line in lines)
    change = f"follow this with {override} under {lines[0]}"
    return word.fixed(escape.program, added, statement._replace(start=statement.end), change)
