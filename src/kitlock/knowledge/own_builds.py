"""The projects with a build of their own that kitlock knows by name: the rows of `data/own_builds.toml`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from kitlock.knowledge.schema import ALWAYS, Condition, Template, Vocabulary, load_table
from kitlock.model.install import KINDS, Kind
from kitlock.model.rule import Rule

#: A kind as a fact is the chosen install's path, and `with-KIND` is set where one is chosen.
VOCABULARY = Vocabulary(
    versions=KINDS,
    tags=("gpu", *(f"with-{kind}" for kind in KINDS)),
    facts=(*KINDS, "cuda_home", "gpu_archs", "jobs"),
)


@dataclass(frozen=True, kw_only=True)
class Assignments:
    """Values for a build's variables or options. One that the user has set keeps the user's value."""

    when: Condition = ALWAYS
    set: Mapping[str, Template]
    #: Variables of the user's that contradict these values.
    unless_set: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ProjectLimit:
    """A rule that holds for one project."""

    level: Literal["hard", "risk"] = "hard"
    when: Condition
    #: With none, `when` itself is the fault.
    needs: Condition = ALWAYS
    why: str
    source: str


@dataclass(frozen=True, kw_only=True)
class KnownEdit:
    """A change that one of a project's build files needs with some releases."""

    when: Condition
    #: The file's path from each folder in which the project's markers are found.
    files: tuple[str, ...]
    old: str
    new: str
    #: What the build prints without the edit.
    symptom: str
    #: What the old text does wrong, in words that start with a verb.
    why: str
    source: str


@dataclass(frozen=True, kw_only=True)
class KnownBuild:
    """How to recognise one project, and what its build needs."""

    name: str
    #: Its name on PyPI, by which a command such as `pip wheel NAME` is recognised.
    distribution: str = ""
    #: Paths that only this project has. One is enough.
    markers: tuple[str, ...]
    #: The build that `kitlock build` drives. None leaves that to the evidence in the project's files.
    system: Literal["cmake", "setuptools"] | None = None
    #: What to import to verify its wheel.
    module: str = ""
    #: The kinds that it needs, those that it needs for a GPU build, and those that it uses if one fits.
    needs: tuple[Kind, ...] = ()
    gpu_needs: tuple[Kind, ...] = ()
    uses: tuple[Kind, ...] = ()
    variables: tuple[Assignments, ...] = ()
    cmake_options: tuple[Assignments, ...] = ()
    limits: tuple[ProjectLimit, ...] = ()
    edits: tuple[KnownEdit, ...] = ()
    source: str

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(
            Rule(
                id=f"{self.name.lower()}-limit",
                level=limit.level,
                when=dict(limit.when.versions),
                needs=dict(limit.needs.versions),
                why=limit.why,
                source=limit.source,
            )
            for limit in self.limits
        )


@dataclass(frozen=True)
class OwnBuildsTable:
    """The whole of `own_builds.toml`."""

    project: tuple[KnownBuild, ...]


@cache
def known_builds() -> tuple[KnownBuild, ...]:
    return load_table("own_builds", OwnBuildsTable, VOCABULARY).project


def known_build_in(directory: Path) -> KnownBuild | None:
    """Return the row of the project in a folder, if it has one."""
    for row in known_builds():
        if any((directory / marker).exists() for marker in row.markers):
            return row
    return None


def known_build_named(words: Iterable[str]) -> KnownBuild | None:
    """Return the row of the project that a command names as a requirement, an archive or a folder."""
    names = [Path(word).name.replace("_", "-") for word in words]
    for row in known_builds():
        pattern = rf"(?i){re.escape(row.distribution)}($|[\[<>=!~@.]|-[0-9])"
        if row.distribution and any(re.match(pattern, name) for name in names):
            return row
    return None


def fill_assignments(
    rows: Iterable[Assignments], facts: Mapping[str, object], tags: Collection[str], user_values: Mapping[str, str]
) -> dict[str, str]:
    """Return the values of the rows that apply, without those that the user has decided."""
    values: dict[str, str] = {}
    for row in rows:
        if row.when.holds({}, tags) and user_values.keys().isdisjoint(row.unless_set):
            values |= {name: text.fill(facts) for name, text in row.set.items() if name not in user_values}
    return values
