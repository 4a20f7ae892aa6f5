"""Bazel's rc files: writing a line, and working out what `bazel build` makes of them.

The syntax is that of Bazel's src/main/cpp/rc_file.cc, and the order that of its ConfigExpander.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitlock.model.errors import InputError
from kitlock.util.fs import read_text

#: Options whose value may be the next word.
_TAKES_VALUE = re.compile(
    r"-c|--(action_env|repo_env|config|define|compilation_mode|override_repository|(host_)?(copt|cxxopt|linkopt))"
)
#: The commands whose options `bazel build` takes, the weakest first.
_BUILD_COMMANDS = ("always", "common", "build")
_IMPORT_COMMANDS = ("import", "try-import")


class Line(NamedTuple):
    """One line of an rc file. `build:cuda --flag` has the command `build:cuda`, and one word."""

    command: str
    words: tuple[str, ...]
    #: The name of the file that it is from.
    where: str = ""

    def __str__(self) -> str:
        return " ".join([self.command, *map(_quote, self.words)])

    def imported_file(self, workspace: Path) -> Path | None:
        """Return the file that the line imports, or None if it imports none."""
        if self.command in _IMPORT_COMMANDS and self.words:
            return workspace / self.words[0].removeprefix("%workspace%/")
        return None


class Option(NamedTuple):
    """One option of a Bazel command, such as `--copt=-O2`, and where it was set."""

    name: str
    value: str
    where: str


def _quote(word: str) -> str:
    if re.search(r"[\n\r\0]", word):
        raise InputError(f"{word!r} cannot be given to Bazel: its rc files cannot hold a line break")
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    # Bazel reads a backslash as an escape even between single quotes, so shlex.quote would not do.
    escaped = word.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def parse(text: str, where: str = "") -> list[Line]:
    """Return the lines of an rc file's text, without comments. Imports are not followed."""
    lines = []
    for line in text.replace("\\\n", "").splitlines():
        try:
            words = shlex.split(line, comments=True)
        except ValueError:  # Bazel closes an open quote at the end of the line.
            words = line.split()
        if words:
            lines.append(Line(words[0], tuple(words[1:]), where))
    return lines


def read(file: Path, workspace: Path, unwritten: Mapping[str, Sequence[Line]] | None = None) -> list[Line]:
    """Return a file's lines with its imports in place. `unwritten` has, by name, the files yet to be written."""
    seen: set[Path] = set()

    def read_one(path: Path) -> Sequence[Line]:
        if unwritten and path.name in unwritten:
            return unwritten[path.name]
        return parse(read_text(path), path.name)

    def read_with_imports(path: Path) -> Iterator[Line]:
        seen.add(path)
        for line in read_one(path):
            imported = line.imported_file(workspace)
            if line.command not in _IMPORT_COMMANDS:
                yield line
            elif imported and imported not in seen:
                yield from read_with_imports(imported)

    return list(read_with_imports(file))


def read_home(environ: Mapping[str, str]) -> list[Line]:
    """Return the lines of the user's own rc file, which Bazel reads after the workspace's."""
    home = environ.get("HOME")
    if not home:
        return []
    return [line._replace(where="~/.bazelrc") for line in read(Path(home, ".bazelrc"), Path(home))]


def resolve_options(lines: Sequence[Line], os: str, arguments: Sequence[str] = ()) -> list[Option]:
    """Return the options of a `bazel build` with these arguments, the weakest first."""

    def expand(options: Iterable[Option], open_configs: frozenset[str]) -> Iterator[Option]:
        """Follow each option that names a config with that config's options. One that names itself ends there."""
        for option in options:
            yield option
            config = _config_named_by(option, os)
            if config is not None and config not in open_configs:
                yield from expand(_rc_options(lines, f":{config}"), open_configs | {config})

    options = [*_rc_options(lines, ""), *_split_options(arguments, "the command line")]
    return list(expand(options, frozenset()))


def _config_named_by(option: Option, os: str) -> str | None:
    if option.name == "--config":
        return option.value
    if option.name == "--enable_platform_specific_config":
        return os
    return None


def _rc_options(lines: Sequence[Line], suffix: str) -> Iterator[Option]:
    """Yield the build's options from the lines whose command ends in `suffix`, which is empty or `:CONFIG`."""
    for command in _BUILD_COMMANDS:
        for line in lines:
            if line.command == command + suffix:
                yield from _split_options(line.words, line.where)


def _split_options(words: Sequence[str], where: str) -> Iterator[Option]:
    remaining = iter(words)
    for word in remaining:
        name, equals_sign, value = word.partition("=")
        if not equals_sign and _TAKES_VALUE.fullmatch(name):
            value = next(remaining, "")
        yield Option(name, value, where)


def variables(options: Sequence[Option]) -> dict[str, Option]:
    """Return the variables that repository rules see, each as the option that set it, with only the variable's value.

    `--repo_env` beats `--action_env`, wherever each stands.
    """
    found = {}
    for flag in ("--action_env", "--repo_env"):
        for option in options:
            name, equals_sign, value = option.value.partition("=")
            if option.name == flag and equals_sign:
                found[name] = option._replace(value=value)
    return found
