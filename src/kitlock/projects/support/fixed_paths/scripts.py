"""Fixed paths in shell scripts and Makefiles."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile, pairwise
from pathlib import Path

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
from kitlock.projects.support.fixed_paths.shell_syntax import split_commands
from kitlock.projects.support.fixed_paths.variables import Assignment, Escape, Variables

#: Words after which the real command follows. `shell` is Make's function.
_LEADING_WORDS = frozenset(
    ["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "exec", "eval", "env", "nice", "nohup",
     "ccache", "sccache", "shell", "export", "local", "readonly", "declare"]
)  # fmt: skip
_SHELL_ASSIGNMENT = re.compile(r"(\w+)=")
#: Whichever build tool gets one of these starts the compiler that it names.
_COMPILER_VARIABLES = ("CC", "CXX", "NVCC", "CUDACXX", "CUDAHOSTCXX")
_COMPILER_ARGUMENT = re.compile(rf"(?:{'|'.join(_COMPILER_VARIABLES)}|-DCMAKE_\w+_COMPILER(?::\w+)?)=")
_BUILD_TOOLS = ("make", "gmake", "cmake", "$(MAKE)", "configure")
_TOOLKIT_FIRST_ON_PATH = re.compile(r'"?([^:\s"]*cuda[^:\s"]*)/bin/?(?=:|\$\{PATH:\+)', re.IGNORECASE)
#: A test of whether a variable is set.
_GUARD = re.compile(r"""(?:ifn?def +|-[zn] +"?\$\{?|\$\(origin +|ifn?eq *\( *,? *"?(?:\$\(strip +)?\$[({])(\w+)""")
_INCLUDE = re.compile(r"""(?m)^[ \t]*(?:-?include|source|\.) +["']?([^\s"']+)""")
_MAKE_LINE = re.compile(r"(?:\\\r?\n|[^\n])+")
_MAKE_ASSIGNMENT = re.compile(r"[ \t\ufeff]*(?:(?:export|override) +)*(\w+)[ \t]*((?:::?|[?+!])?=)[ \t]*")
_MAKE_RULE = re.compile(r"[^\t#=][^#=]*:(?!:?=)")
_RECIPE_PREFIX = re.compile(r"[ \t]*[@+-]*")


def find_in_script(file: BuildFile, files: Mapping[Path, BuildFile], plan: Plan, is_make: bool) -> Iterator[FixedPath]:
    """Yield the fixed paths that a script or a Makefile uses. Some may be in the `files` that it includes."""
    script = _Script(is_make)
    for part in _with_included(file, files):
        script.read(part)
    for escape in script.escapes(plan):
        yield script.edit_in_make(escape) if is_make else script.edit_in_shell(escape)


def _with_included(file: BuildFile, files: Mapping[Path, BuildFile]) -> list[BuildFile]:
    parts = [file]
    for part in parts:
        for name in _INCLUDE.findall(part.text):
            # A variable at the start is nearly always the file's own folder.
            relative = re.sub(r"^\$[^/]*/", "", name)
            included = files.get(Path(os.path.normpath(part.path.parent / relative)))
            if included and included not in parts:
                parts.append(included)
    return parts


class _Script:
    """The commands and the variables of a file and of those that it includes."""

    def __init__(self, is_make: bool) -> None:
        self._is_make = is_make
        self._variables = Variables()
        self._commands: list[list[Word]] = []
        #: The values of `CXX=...` before a recipe's command, or among a build tool's arguments.
        self._passed_compilers: list[Word] = []

    def read(self, file: BuildFile) -> None:
        self._variables.fallbacks |= RUN_VARIABLES.intersection(_GUARD.findall(file.text))
        if self._is_make:
            self._read_makefile(file)
        else:
            self._read_commands(Word(file, 0, len(file.text)))

    def _read_makefile(self, file: BuildFile) -> None:
        in_rule = False
        for match in _MAKE_LINE.finditer(file.text):
            line = Word(file, *match.span())
            is_recipe = in_rule and line.text.startswith("\t")
            assignment = None if is_recipe else _MAKE_ASSIGNMENT.match(file.text, line.start, line.end)
            if assignment:
                in_rule = False
                self._read_make_assignment(assignment, line._replace(start=assignment.end()))
            elif line.text.startswith("\t"):
                prefix = _RECIPE_PREFIX.match(file.text, line.start)
                assert prefix
                self._read_commands(line._replace(start=prefix.end()))
            elif _MAKE_RULE.match(line.text):
                in_rule = True

    def _read_make_assignment(self, match: re.Match[str], value: Word) -> None:
        name, operator = match.groups()
        if operator == "!=":
            self._read_commands(value)
            return
        commands = split_commands(value, in_make=True)
        self._commands += [words[1:] for words in commands if words[0].text == "shell" and words[1:]]
        if operator == "+=" or (operator == "?=" and name in RUN_VARIABLES):
            return
        self._variables.add(Assignment(name, value, Word(value.file, *match.span(2))))

    def _read_commands(self, stretch: Word) -> None:
        for command in split_commands(stretch, in_make=self._is_make):
            words = list(dropwhile(lambda word: word.text in _LEADING_WORDS, command))
            while words and (match := _SHELL_ASSIGNMENT.match(words[0].text)):
                value = words[0]._replace(start=words[0].start + match.end())
                if not self._is_make:
                    self._variables.add(Assignment(match[1], value))
                elif match[1] in _COMPILER_VARIABLES:
                    self._passed_compilers.append(value)
                words = words[1:]
            if not words:
                continue
            self._commands.append(words)
            if _is_build_tool(words[0]):
                for word in words[1:]:
                    if match := _COMPILER_ARGUMENT.match(word.text):
                        self._passed_compilers.append(word._replace(start=word.start + match.end()))

    def escapes(self, plan: Plan) -> Iterator[Escape]:
        variables = self._variables
        for first, *arguments in self._commands:
            for escape in variables.escapes(first, plan):
                if not escape.program.startswith("python") or _python_builds(arguments):
                    yield escape
        for value in self._passed_compilers:
            yield from variables.escapes(value, plan)

        # Make's built-in rules, and the tools that a script starts, read variables that no command here mentions.
        starts_build = any(_is_build_tool(words[0]) or _runs_setup(words) for words in self._commands)
        for name in _COMPILER_VARIABLES if starts_build or self._is_make else ():
            for assignment in variables.fixed_assignments(name):
                yield from variables.escapes(assignment.value, plan, assignment)
        for name in TOOLKIT_VARIABLES if starts_build and not self._is_make else ():
            for assignment in variables.fixed_assignments(name):
                yield from variables.toolkits(assignment.value, assignment)
        starts_nvcc = any(words[0].text == "nvcc" for words in self._commands)
        if starts_nvcc:
            # A script that starts nvcc only if its own toolkit exists would quietly build for the CPU.
            for words in self._commands:
                for option, folder in pairwise(words):
                    if option.text == "-d" and folder.text.strip('"${}()') in TOOLKIT_VARIABLES:
                        yield from variables.toolkits(folder)
        if starts_build or starts_nvcc:
            for _, value, _ in variables.assignments.get("PATH", ()):
                if match := _TOOLKIT_FIRST_ON_PATH.match(value.file.text, value.start, value.end):
                    yield from variables.toolkits(Word(value.file, *match.span(1)))

    def edit_in_shell(self, escape: Escape) -> FixedPath:
        """Keep the old path as the default, so that the script does without kitlock what it did before."""
        word = escape.word
        variable = self._variable_for(escape)
        before = word.file.text[word.start - 1 : word.start]
        if variable is None:
            return _to_bare_name(escape)
        if before == '"' and word.text.count('"') % 2:
            word = word._replace(start=word.start - 1)  # Both quotes of `"$BIN"/nvcc` go into the default.
        replacement = f"${{{variable}:-{word.text}}}"
        if before == "'":
            # Nothing is expanded between single quotes, so step out of them.
            whole = word.file.text.startswith("'", word.end)
            old = Word(word.file, word.start - 1, word.end + whole)
            return word.fixed(escape.program, f'"{replacement}"' + ("" if whole else "'"), old)
        return word.fixed(escape.program, replacement)

    def edit_in_make(self, escape: Escape) -> FixedPath:
        word, assignment = escape.word, escape.assignment
        # `?=` would also drop whatever else the value holds.
        is_whole_value = assignment and assignment.value.text.partition("#")[0].strip() == word.text
        if assignment and assignment.operator and is_whole_value and assignment.name in _names_for(escape):
            change = f"assign {assignment.name} with ?= instead of {assignment.operator.text}"
            return word.fixed(escape.program, "?=", assignment.operator, change)
        variable = self._variables.unassigned(TOOLKIT_VARIABLES)
        if escape.is_toolkit:
            return word.fixed(escape.program, f"$(or $({variable or TOOLKIT_VARIABLES[-1]}),{word.text})")
        return _to_bare_name(escape)

    def _variable_for(self, escape: Escape) -> str | None:
        """Return a variable that holds the chosen program or toolkit at the place of an escape."""
        names = _names_for(escape)
        if escape.assignment and escape.assignment.name in names:
            return escape.assignment.name
        return self._variables.unassigned(names) or (names[-1] if escape.is_toolkit else None)


def _names_for(escape: Escape) -> tuple[str, ...]:
    return TOOLKIT_VARIABLES if escape.is_toolkit else PROGRAM_VARIABLES[escape.program]


def _to_bare_name(escape: Escape) -> FixedPath:
    # A word such as `"$BIN"/nvcc` starts inside its quotes, so the closing one has to stay.
    return escape.word.fixed(escape.program, escape.program + '"' * (escape.word.text.count('"') % 2))


def _is_build_tool(word: Word) -> bool:
    return word.text.rpartition("/")[2] in _BUILD_TOOLS


def _runs_setup(words: list[Word]) -> bool:
    return words[0].text != "echo" and any(word.text == "setup.py" for word in words[1:])


def _python_builds(arguments: list[Word]) -> bool:
    return PYTHON_BUILDS.search(" ".join(word.text for word in arguments)) is not None
