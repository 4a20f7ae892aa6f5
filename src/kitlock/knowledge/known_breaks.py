"""Faults that stop a build of TensorFlow and have a cure: the rows of `data/known_breaks.toml`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from kitlock.knowledge.schema import ALWAYS, Condition, FileSign, Regex, Vocabulary, load_table
from kitlock.model.errors import InputError, suggest
from kitlock.model.install import Kind, title
from kitlock.model.rule import Lift
from kitlock.model.version import Version, VersionRange

#: `glibc` and `libstdcxx` are those whose headers the compiler reads. The second goes by the number of its gcc.
VOCABULARY = Vocabulary(
    versions=("gcc", "clang", "python", "cuda", "glibc", "libstdcxx", "numpy"),
    tags=("linux", "x86_64", "mpi", "nccl"),
)
_TITLES = {"libstdcxx": "the C++ library of gcc", "numpy": "NumPy"}
_TAG_WORDS = {"mpi": "MPI", "nccl": "a local NCCL", "linux": "Linux", "x86_64": "x86-64"}


@dataclass(frozen=True)
class Toolchain:
    """What a build uses, as far as the rows ask."""

    #: The versions that each part may have. One that is missing is not used. An empty list is an unknown version.
    versions: Mapping[str, Sequence[Version]]
    tags: Collection[str]

    def meets(self, condition: Condition) -> bool | None:
        """Whether a condition holds. None means that it depends on what is not known."""
        has_tags = condition.required_tags.issubset(self.tags) and condition.forbidden_tags.isdisjoint(self.tags)
        answers: list[bool | None] = [has_tags]
        for name, accepted in condition.versions:
            verdicts = {version in accepted for version in self.versions[name]} if name in self.versions else {False}
            answers.append(verdicts.pop() if len(verdicts) == 1 else None)
        if False in answers:
            return False
        return None if None in answers else True


@dataclass(frozen=True)
class Dependency:
    """A repository that Bazel downloads, and the files that may declare it."""

    name: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Pin:
    """The revisions of a dependency that have the fault, each as text that its declaration would hold."""

    dependency: str
    revisions: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TextEdit:
    """A replacement of every match of `old`, in each of the files that the checkout has."""

    files: tuple[str, ...]
    old: Regex
    new: str
    #: What shows that a file has the fault, where that is not `old` itself.
    if_text: Regex | None = None


@dataclass(frozen=True, kw_only=True)
class Include:
    """An include for each of the files that has `for_text`, and neither header."""

    files: tuple[str, ...]
    header: str
    for_text: str
    or_header: str = ""


@dataclass(frozen=True, kw_only=True)
class Patch:
    """Lines to insert into a file of the row's dependency, before a line that is at about the number `line`."""

    file: str
    line: int
    before: str
    insert: str


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """How a log shows the fault. The keys are those of a log signature."""

    patterns: tuple[Regex, ...]
    sample: str
    cause: str = "source-bug"
    line: Regex | None = None
    near: Regex | None = None


@dataclass(frozen=True, kw_only=True)
class LiftRow:
    """Versions that a rule calls a risk for no other known reason than the breaks in this table."""

    rule: str
    releases: VersionRange
    kind: Kind
    versions: VersionRange


@dataclass(frozen=True, kw_only=True, eq=False)
class Break:
    """One fault, with its cure. docs/tables.md describes the keys."""

    id: str
    releases: VersionRange
    #: Any one of them is enough.
    when: tuple[Condition, ...] = (ALWAYS,)
    pin: Pin | None = None
    unless: FileSign | None = None
    stops: Literal["runtime", "wheel", "some"] = "runtime"
    fault: str
    symptom: Symptom
    #: What the edits do, in words.
    cure: str = ""
    flags: tuple[str, ...] = ()
    edits: tuple[TextEdit, ...] = ()
    includes: tuple[Include, ...] = ()
    patches: tuple[Patch, ...] = ()
    lifts: tuple[LiftRow, ...] = ()
    source: str
    #: What was seen to fail without the cure and to pass with it. Empty if the row was not run.
    run: str = ""

    def applies_to(self, toolchain: Toolchain) -> bool | None:
        """Whether a toolchain meets the fault. None means that it depends on what is not known."""
        answers = [toolchain.meets(condition) for condition in self.when]
        if True in answers:
            return True
        return None if None in answers else False

    def lifts_for(self, release: Version) -> list[Lift]:
        return [Lift(lift.rule, lift.kind, lift.versions) for lift in self.lifts if release in lift.releases]

    def condition_in_words(self, toolchain: Toolchain | None = None) -> str:
        """The alternatives that a toolchain does not rule out, as in "gcc from 11, or clang from 15"."""
        possible = [when for when in self.when if toolchain is None or toolchain.meets(when) is not False]
        return ", or ".join(_in_words(when) for when in possible)

    def fault_in_words(self, toolchain: Toolchain | None = None) -> str:
        """The fault, after its condition if it has one."""
        condition = self.condition_in_words(toolchain)
        return f"with {condition}, {self.fault}" if condition else self.fault

    def cure_in_words(self) -> str:
        """The cure, and which command makes it."""
        if self.flags:
            return f"kitlock adds {' '.join(self.flags)}"
        return f"`kitlock port --write` {self.cure}"


def _in_words(condition: Condition) -> str:
    parts = [
        f"{_TITLES.get(name) or title(name)} {versions.in_words()}".removesuffix(" of any version")
        for name, versions in condition.versions
    ]
    parts += [_TAG_WORDS[tag] for tag in sorted(condition.required_tags)]
    parts += [f"no {_TAG_WORDS[tag].removeprefix('a ')}" for tag in sorted(condition.forbidden_tags)]
    return " and ".join(parts)


@dataclass(frozen=True)
class BreakTable:
    """The whole of `known_breaks.toml`."""

    breaks: tuple[Break, ...]
    dependency: Mapping[str, Dependency] = field(default_factory=dict)


@cache
def break_table() -> BreakTable:
    table = load_table("known_breaks", BreakTable, VOCABULARY)
    for row in table.breaks:
        _check(row, table.dependency)
    return table


def _check(row: Break, dependencies: Collection[str]) -> None:
    where = f"known_breaks.toml, {row.id}"
    has_edits = bool(row.edits or row.includes or row.patches)
    if has_edits == bool(row.flags) or has_edits != bool(row.cure):
        raise InputError(f"{where}: give either flags, or edits and the words of their cure")
    if row.patches and not row.pin:
        raise InputError(f"{where}: a patch needs the pin of its dependency")
    if row.pin and (name := row.pin.dependency) not in dependencies:
        raise InputError(f"{where}: unknown dependency {name!r}", hint=suggest(name, dependencies))


def breaks_of(release: Version) -> list[Break]:
    """Return the rows that a release has, going by its number alone."""
    return [row for row in break_table().breaks if release in row.releases]
