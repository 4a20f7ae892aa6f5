"""Reading compatibility rules: kitlock's own, and those of a site, a user or a project.

People write these files by hand, so unlike the other tables they may spell a key in any case, with `-` or `_`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args

from kitlock.knowledge.data_files import read_data_file
from kitlock.model.errors import InputError, suggest
from kitlock.model.install import KINDS, BuildTarget, Level
from kitlock.model.profile import CudaCompiler
from kitlock.model.rule import SUBJECTS, Rule
from kitlock.model.version import VersionRange
from kitlock.util.log import Logger
from kitlock.util.toml import TomlTable

log = Logger(__name__)

_BUILTIN_FILES = ("tensorflow.toml", "vendors.toml", "tested.toml")
_KEYS = ("id", "level", "when", "needs", "why", "source", "builds", "os", "machine", "waived_by", "cuda_compiler")


@cache
def builtin_rules() -> tuple[Rule, ...]:
    """Return the rules that ship with kitlock."""
    data_dir = Path(__file__).with_name("data")
    rules: list[Rule] = []
    for name in _BUILTIN_FILES:
        rules += parse_rules(read_data_file(data_dir / name))
    return tuple(rules)


def load_rules(files: Iterable[Path] = ()) -> tuple[Rule, ...]:
    """Return the built-in rules, followed by the rules in these files."""
    rules = list(builtin_rules())
    for file in files:
        added = list(parse_rules(TomlTable.read(file)))
        log.debug("read %d rules from %s", len(added), file)
        rules += added
    return tuple(rules)


def parse_rules(file: TomlTable) -> Iterator[Rule]:
    """Yield the rules of a file. A `[[rule]]` is one rule, or holds the keys that its `rows` share."""
    for group in file.only(["rule"]).tables("rule"):
        group = group.only([*_KEYS, "rows"])
        shared = {key: value for key, value in group.values.items() if key != "rows"}
        rows = group.tables("rows")
        if not rows:
            yield _parse_rule(TomlTable(shared, group.where))
        for row in rows:
            yield _parse_rule(TomlTable(shared | row.only(_KEYS).values, row.where))


def _parse_rule(row: TomlTable) -> Rule:
    when = _parse_ranges(row.table("when"))
    needs = _parse_ranges(row.table("needs"))
    if not any(subject in KINDS for subject in when):
        raise row.error("'when' must name a tool or a library", 'for example: when = { cuda = "12.2" }')
    row.require("level", str)
    return Rule(
        id=row.require("id", str),
        level=_parse_choice(row, "level", get_args(Level)),
        when=when,
        needs=needs,
        why=row.get("why", str) or "",
        source=row.require("source", str),
        builds=_parse_choice(row, "builds", get_args(BuildTarget)),
        os=_parse_choice(row, "os", ("linux", "macos", "windows")),
        machine=row.get("machine", str),
        waived_by=row.get("waived_by", str),
        cuda_compiler=_parse_choice(row, "cuda_compiler", get_args(CudaCompiler)),
    )


def _parse_choice(row: TomlTable, key: str, allowed: tuple[str, ...]) -> Any:
    """Return the value of a key that takes one of a few words, in lower case, or None if the key is absent."""
    value = row.get(key, str)
    if value is None:
        return None
    if value.lower() not in allowed:
        raise row.error(f"{key!r} cannot be {value!r}", suggest(value, allowed))
    return value.lower()


def _parse_ranges(table: TomlTable) -> dict[str, VersionRange]:
    table = table.only(SUBJECTS)
    texts = {subject: table.text(subject) or "" for subject in table.values}
    try:
        return {subject: VersionRange.parse(text) for subject, text in texts.items()}
    except InputError as error:
        raise table.error(str(error), error.hint) from error
