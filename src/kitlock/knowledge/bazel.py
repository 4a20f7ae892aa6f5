"""The options that each Bazel release needs: the rows of `data/bazel.toml` and `data/bazel_rules.toml`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from kitlock.formats.bazelrc import Line
from kitlock.knowledge.rules import parse_rules
from kitlock.knowledge.schema import ALWAYS, DATA_DIR, Condition, Regex, Template, Vocabulary, load_table
from kitlock.model.rule import Rule
from kitlock.model.version import Version
from kitlock.util.toml import TomlTable

WorkspaceTag = Literal["modules", "old-platforms"]
StubName = Literal["rules_cc", "rules_java", "rules_python", "bazel_skylib", "remote_coverage_tools"]

VOCABULARY = Vocabulary(
    versions=("bazel",), tags=(*get_args(WorkspaceTag), "silo-key"), facts=("identity", "name", "value")
)

#: A plan without a Bazel gets the options and the stubs of the oldest one.
_OLDEST = Version.of(0)


@dataclass(frozen=True, kw_only=True)
class BazelRow:
    """A condition on Bazel and the workspace."""

    source: str
    when: Condition = ALWAYS


@dataclass(frozen=True, kw_only=True)
class OptionsRow(BazelRow):
    """Lines for an rc file, each a command and one option."""

    lines: tuple[Template, ...]


@dataclass(frozen=True, kw_only=True)
class StubsRow(BazelRow):
    """Repositories that Bazel downloads for its own rules."""

    names: tuple[StubName, ...]


@dataclass(frozen=True, kw_only=True)
class RepositoryVariableRow(BazelRow):
    """The rc line that gives a variable to repository rules."""

    line: Template


@dataclass(frozen=True, kw_only=True)
class FixedVariablesRow(BazelRow):
    """Variables for Bazel and the programs that its repository rules start."""

    values: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class VariablesRow(BazelRow):
    """Such variables, with a fact in them."""

    values: Mapping[str, Template]


@dataclass(frozen=True, kw_only=True)
class NetworkCommandRow(BazelRow):
    """A command with which a repository rule fetches something behind Bazel's back."""

    pattern: Regex


@dataclass(frozen=True)
class BazelTable:
    """The whole of `bazel.toml`."""

    every_build: tuple[OptionsRow, ...]
    no_remote_urls: BazelRow
    no_strategy_lists: BazelRow
    ops: tuple[OptionsRow, ...]
    action_path: tuple[OptionsRow, ...]
    offline: tuple[OptionsRow, ...]
    offline_variables: FixedVariablesRow
    distdir: OptionsRow
    carried_wheels: VariablesRow
    logs_downloads: BazelRow
    network_commands: tuple[NetworkCommandRow, ...]
    stubs: tuple[StubsRow, ...]
    restore_platforms: BazelRow
    repository_variable: tuple[RepositoryVariableRow, ...]


@cache
def bazel_table() -> BazelTable:
    return load_table("bazel", BazelTable, VOCABULARY)


@cache
def rules_for_ops() -> tuple[Rule, ...]:
    """Return the compatibility rules for the Bazel that builds an op project."""
    return tuple(parse_rules(TomlTable.read(DATA_DIR / "bazel_rules.toml")))


def rc_line(text: str) -> Line:
    """Turn a table's `COMMAND OPTION` into a line. The option stays one word, even if a fact has put spaces in it."""
    command, _, option = text.partition(" ")
    return Line(command, (option,))


def every_build_lines(bazel: Version | None, identity: str, has_silo_key: bool = True) -> list[Line]:
    """Return the lines for any project. They put the toolchain's identity into the key of every action."""
    return _lines(bazel_table().every_build, bazel, ["silo-key"] if has_silo_key else [], identity=identity)


def takes_remote_urls(bazel: Version | None) -> bool:
    """Whether the options for a remote cache and a remote executor take a URL."""
    return not bazel_table().no_remote_urls.when.holds({"bazel": bazel})


def takes_strategy_lists(bazel: Version | None) -> bool:
    """Whether `--spawn_strategy` takes several strategies."""
    return not bazel_table().no_strategy_lists.when.holds({"bazel": bazel})


def op_workspace_lines(bazel: Version | None, tags: Collection[WorkspaceTag]) -> list[Line]:
    """Return the lines that make an op workspace use kitlock's repositories."""
    return _lines(bazel_table().ops, bazel, tags)


def offline_lines(bazel: Version | None) -> list[Line]:
    """Return the lines that forbid downloads."""
    return _lines(bazel_table().offline, bazel)


def action_path_lines(bazel: Version | None, path: str) -> list[Line]:
    """Return the lines that give every action one PATH, whichever shell starts Bazel."""
    return _lines(bazel_table().action_path, bazel, value=path)


def distdir_line(folder: Path) -> Line:
    """Return the line that makes Bazel look in a folder before it downloads a file."""
    return rc_line(bazel_table().distdir.lines[0].fill({"value": str(folder)}))


def logs_downloads(bazel: Version | None) -> bool:
    """Whether this Bazel can write a log of what its repository rules do."""
    return bazel is None or bazel_table().logs_downloads.when.holds({"bazel": bazel})


def uses_network(command: Sequence[str]) -> bool:
    """Whether a command that a repository rule runs is known to fetch something."""
    return any(re.search(row.pattern, " ".join(command)) for row in bazel_table().network_commands)


def repository_variable_line(bazel: Version | None, name: str, value: str) -> Line:
    """Return the line that gives one variable to repository rules."""
    rows = [row for row in bazel_table().repository_variable if row.when.holds({"bazel": bazel})]
    return rc_line(rows[0].line.fill({"name": name, "value": value}))


def stub_names(bazel: Version | None) -> list[StubName]:
    """Return the repositories that this Bazel would download for its own rules."""
    names: list[StubName] = []
    for row in bazel_table().stubs:
        if row.when.holds({"bazel": bazel or _OLDEST}):
            names += row.names
    return names


def needs_platforms_restored(bazel: Version | None, tags: Collection[WorkspaceTag]) -> bool:
    """Whether the workspace uses `@bazel_tools//platforms`, and this Bazel no longer has it."""
    return bazel_table().restore_platforms.when.holds({"bazel": bazel}, tags)


def _lines(rows: Iterable[OptionsRow], bazel: Version | None, tags: Collection[str] = (), **facts: str) -> list[Line]:
    lines = []
    for row in rows:
        if row.when.holds({"bazel": bazel or _OLDEST}, tags):
            lines += [rc_line(template.fill(facts)) for template in row.lines]
    return lines
