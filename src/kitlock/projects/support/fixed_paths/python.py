"""Fixed paths in the strings of a `setup.py`, or of a module that compiles when it is imported.

The file is not parsed, because it may be Python 2.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from kitlock.model.plan import Plan
from kitlock.projects.support.fixed_paths.programs import (
    PROGRAM_VARIABLES,
    PYTHON_BUILDS,
    TOOLKIT_VARIABLES,
    BuildFile,
    FixedPath,
    Word,
    escaped_program,
    is_absolute,
)

_TOKEN = re.compile(
    r"""#[^\n]*|(?P<string>(?P<quote>'{3}|"{3}|'|")(?P<content>(?:\\.|[^\\])*?)(?P=quote))"""
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])|\\\r?\n|(?P<newline>\n)",
    re.DOTALL,
)
#: The first word of each command in a string.
_COMMAND = re.compile(r"(?:\A|&&|;)\s*(?:ccache +)?([^\s;&'\"]+)")
#: The start of a statement that runs nothing: a docstring, a message or a test.
_RUNS_NOTHING = re.compile(
    r"[\s\ufeff]*(?:[rRuU]?\Z|(?:print|raise|assert|for|logging|logger|log|warnings|sys\.exit|sys\.std\w+)\b)"
)
#: What comes just before, or just after, a string that is only looked at.
_TESTED_BEFORE = re.compile(r"(?:[=!]=|\bin|\b(?:exists|isfile|access|which|\w+swith|replace)\(|\bhelp *=)[\s(\[]*\Z")
_TESTED_AFTER = re.compile(r" *(?:[=!]=|in\b|not in\b)")
_ASSIGNED = re.compile(r"\s*(?:self\.)?(\w+) *= *\Z")
_MAX_CONTEXT = 300


def find_in_python(file: BuildFile, plan: Plan) -> Iterator[FixedPath]:
    """Yield the fixed paths of a Python file."""
    for string, before in _strings(file):
        if _RUNS_NOTHING.match(before) or _TESTED_BEFORE.search(before[-_MAX_CONTEXT:]):
            continue
        if _TESTED_AFTER.match(file.text, string.end()):
            continue
        for command in _COMMAND.finditer(string["content"]):
            start = string.start("content") + command.start(1)
            word = Word(file, start, start + len(command[1]))
            program = escaped_program(word.text, plan)
            if program and _is_started(word, program, string["content"]) and not _looks_for(file, program):
                yield word.fixed(program, program)
        if _is_toolkit(file, string["content"], before) and not _looks_for(file, "nvcc"):
            os_module = "os" if re.search(r"(?m)^import (?:\w+, *)*os\b(?! as)", file.text) else '__import__("os")'
            replacement = f'{os_module}.environ.get("{TOOLKIT_VARIABLES[0]}", {string[0]})'
            yield Word(file, *string.span("content")).fixed("nvcc", replacement, Word(file, *string.span()))


def _strings(file: BuildFile) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each string, with the text of its statement up to it."""
    depth = 0
    statement_start = 0
    for token in _TOKEN.finditer(file.text):
        if token["string"]:
            yield token, file.text[max(statement_start, token.start() - 10 * _MAX_CONTEXT) : token.start()]
        elif token["open"]:
            depth += 1
        elif token["close"]:
            depth = max(depth - 1, 0)
        elif token["newline"] and depth == 0:
            statement_start = token.end()


def _is_started(word: Word, program: str, content: str) -> bool:
    """Whether a string is a command or a program's name, and not a sentence that begins with one."""
    if program.startswith("python"):
        line_end = word.file.text.find("\n", word.end)
        return PYTHON_BUILDS.search(word.file.text[word.end : line_end if line_end >= 0 else None]) is not None
    return content.strip() == word.text or re.search(r"\s[-%{]|\.c(?:c|u|pp)\b", content) is not None


def _looks_for(file: BuildFile, program: str) -> bool:
    """Whether the file asks the environment or PATH for a program, so that a path in it is only the last resort."""
    names = PROGRAM_VARIABLES[program] + (TOOLKIT_VARIABLES if program == "nvcc" else ())
    name = rf"""["'](?:{"|".join(names)})["']"""
    reads = rf"(?:get|getenv|setdefault)\(\s*{name}|{name} (?:not )?in |environ\[{name}\](?!\s*=[^=])"
    searches = rf"""(?:which|find_executable|find_in_path)\W{{1,5}}{re.escape(program)}["'\s]"""
    return re.search(f"{reads}|{searches}", file.text) is not None


def _is_toolkit(file: BuildFile, content: str, before: str) -> bool:
    """Whether a string is a folder that goes into a variable, from which some line makes the path of nvcc."""
    assigned = _ASSIGNED.match(before) if is_absolute(content) else None
    if assigned is None:
        return False
    name = assigned[1]
    in_toolkit = r"bin\W{1,6}nvcc"
    uses = rf"(?m)^[^#\n]*?(?:\b{name}\b\W{{1,8}}{in_toolkit}|[s}}]/{in_toolkit}.*(?:% *\(?|format\(){name}\b)"
    return re.search(uses, file.text) is not None
