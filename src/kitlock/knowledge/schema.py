"""Reading a built-in table into frozen dataclasses, so that a misspelt key, condition or fact is an error.

A field's annotation is its schema: `str`, `bool`, `int`, `float`, a `Literal`, `Version`, `VersionRange`, `Regex`,
`Condition`, `Template`, another dataclass, `tuple[X, ...]`, `Mapping[K, V]` or `X | None`. A field with no default is
required. The key `pip-name` fills the field `pip_name`.

Every table writes its conditions in one way. A row applies if all the entries of its `when` hold:

    when = { tensorflow = ">=2.4,<2.16", gpu = true, hermetic = false }

A string is a range that the version of that name must be in. `true` or `false` says that a tag must be set, or not.
"""

from __future__ import annotations

import dataclasses
import re
import string
import types
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, NewType, TypeVar

from kitlock.knowledge.data_files import read_data_file
from kitlock.model.errors import InputError, suggest
from kitlock.model.version import Version, VersionRange

Row = TypeVar("Row")

#: The text of a regular expression. Compiling every one would slow each command, so a test does that.
Regex = NewType("Regex", str)

DATA_DIR = Path(__file__).with_name("data")


class Vocabulary(NamedTuple):
    """The names that a table's conditions and templates may use."""

    versions: Collection[str] = ()
    tags: Collection[str] = ()
    facts: Collection[str] = ()


@dataclass(frozen=True)
class FileSign:
    """Text in one of a checkout's files."""

    file: str
    pattern: Regex


@dataclass(frozen=True)
class Condition:
    """When a row applies. An empty condition always holds."""

    versions: tuple[tuple[str, VersionRange], ...] = ()
    required_tags: frozenset[str] = frozenset()
    forbidden_tags: frozenset[str] = frozenset()

    def holds(self, versions: Mapping[str, Version | None], tags: Collection[str] = ()) -> bool:
        """Whether the condition is met. A version that is missing from `versions` counts as unknown."""
        if not self.required_tags.issubset(tags) or not self.forbidden_tags.isdisjoint(tags):
            return False
        return all(versions.get(name) in accepted for name, accepted in self.versions)

    def range_of(self, name: str) -> VersionRange | None:
        """The range that the condition demands of one version, if it demands any."""
        return dict(self.versions).get(name)


ALWAYS = Condition()


@dataclass(frozen=True)
class Template:
    """Text with `{fact}` placeholders, as for `str.format`."""

    text: str
    facts: frozenset[str] = field(default=frozenset(), compare=False)

    def fill(self, facts: Mapping[str, object]) -> str:
        return self.text.format_map(facts)

    def fill_if_known(self, facts: Mapping[str, object]) -> str | None:
        """The text, or None if it needs a fact that this build does not have."""
        return self.fill(facts) if self.facts.issubset(facts) else None


_NO_NAMES = Vocabulary()
_STRINGS = tuple[str, ...]


def load_table(name: str, shape: type[Row], vocabulary: Vocabulary = _NO_NAMES) -> Row:
    """The file `data/NAME.toml` as an instance of the dataclass `shape`."""
    table = read_data_file(DATA_DIR / f"{name}.toml")
    return parse(table.values, shape, vocabulary, table.where)


def parse(value: object, shape: type[Row], vocabulary: Vocabulary = _NO_NAMES, where: str = "") -> Row:
    """A TOML value as an instance of `shape`. Raises InputError, which names the place of the fault."""
    return typing.cast(Row, _Parser(vocabulary).parse(value, shape, where))


class _Parser(NamedTuple):
    vocabulary: Vocabulary

    def parse(self, value: Any, shape: Any, where: str) -> object:
        # Most of a table is strings and lists of them, which need no more than this.
        if shape is str and type(value) is str:
            return value
        if shape == _STRINGS and type(value) is list and all(type(item) is str for item in value):
            return tuple(value)
        if shape in (str, bool, int, float):
            return _expect(value, shape, where)
        if shape is Regex:
            return _expect(value, str, where)
        if shape in (Version, VersionRange):
            return _version(value, shape, where)
        if shape is Condition:
            return self._condition(_expect(value, dict, where), where)
        if shape is Template:
            return self._template(_expect(value, str, where), where)
        if dataclasses.is_dataclass(shape):
            return self._dataclass(_expect(value, dict, where), shape, where)
        return self._generic(value, shape, where)

    def _generic(self, value: Any, shape: Any, where: str) -> object:
        origin, arguments = typing.get_origin(shape), typing.get_args(shape)
        if origin is Literal:
            _check_name(value, arguments, "value", where)
            return value
        if origin in (typing.Union, types.UnionType):
            return self.parse(value, _without_none(shape), where)
        if origin is tuple:
            items = enumerate(_expect(value, list, where), 1)
            return tuple(self.parse(item, arguments[0], f"{where} {number}") for number, item in items)
        if origin is Mapping:
            key_shape, item_shape = arguments
            entries = {}
            for key, item in _expect(value, dict, where).items():
                entries[self.parse(key, key_shape, where)] = self.parse(item, item_shape, f"{where}, {key}")
            return entries
        raise TypeError(f"{where}: a table cannot hold {shape}")

    def _dataclass(self, values: dict[str, Any], shape: Any, where: str) -> object:
        shapes, required = _fields_of(shape)
        arguments = {}
        for key, value in values.items():
            name = key.replace("-", "_")
            _check_name(name, shapes, "key", where)
            arguments[name] = self.parse(value, shapes[name], f"{where}, {key}")
        for name in required:
            if name not in arguments:
                raise InputError(f"{where}: {name!r} is missing")
        return shape(**arguments)

    def _condition(self, entries: dict[str, Any], where: str) -> Condition:
        versions = []
        required, forbidden = set(), set()
        for name, value in entries.items():
            if isinstance(value, bool):
                _check_name(name, self.vocabulary.tags, "tag", where)
                if value:
                    required.add(name)
                else:
                    forbidden.add(name)
            else:
                _check_name(name, self.vocabulary.versions, "version", where)
                versions.append((name, _version(value, VersionRange, f"{where}, {name}")))
        return Condition(tuple(versions), frozenset(required), frozenset(forbidden))

    def _template(self, text: str, where: str) -> Template:
        try:
            placeholders = [name for _, name, _, _ in string.Formatter().parse(text) if name is not None]
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
        # `{cuda.major}` needs the fact `cuda`.
        facts = frozenset(re.split(r"[.\[]", name)[0] for name in placeholders)
        for fact in facts:
            _check_name(fact, self.vocabulary.facts, "fact", where)
        return Template(text, facts)


@cache
def _fields_of(shape: Any) -> tuple[dict[str, Any], list[str]]:
    """The type of each field of a dataclass, and the names of those that have no default."""
    hints = typing.get_type_hints(shape)
    shapes = {}
    required = []
    for member in dataclasses.fields(shape):
        shapes[member.name] = _without_none(hints[member.name])
        if member.default is dataclasses.MISSING and member.default_factory is dataclasses.MISSING:
            required.append(member.name)
    return shapes, required


def _without_none(shape: Any) -> Any:
    """The `X` of `X | None`. TOML has no null, so a value that is there has the other type."""
    if typing.get_origin(shape) not in (typing.Union, types.UnionType):
        return shape
    (present,) = (argument for argument in typing.get_args(shape) if argument is not type(None))
    return present


def _expect(value: Any, shape: type, where: str) -> Any:
    if type(value) is not shape:
        raise InputError(f"{where}: expected {shape.__name__}, not {value!r}")
    return value


def _version(value: object, shape: Any, where: str) -> Any:
    text = _expect(value, str, where)
    try:
        return _parse_once(shape, text)
    except InputError as error:
        raise InputError(f"{where}: {error}", hint=error.hint) from error


@cache
def _parse_once(shape: Any, text: str) -> Any:
    """Parse a version or a range. The rows of a table repeat a few of them many times."""
    return shape.parse(text)


def _check_name(name: Any, known: Collection[str], what: str, where: str) -> None:
    if name not in known:
        raise InputError(f"{where}: unknown {what} {name!r}", hint=suggest(str(name), known))
