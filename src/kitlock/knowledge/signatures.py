"""What `explain` knows about logs: the causes of failures, the lines that show each one, and topics to guess from."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from kitlock.knowledge.known_breaks import Break, break_table
from kitlock.knowledge.schema import Regex, Template, Vocabulary, load_table
from kitlock.model.errors import InputError, suggest
from kitlock.model.install import Kind

#: Of two signatures that match one line the earlier is used, so the files go from particular to general.
SIGNATURE_FILES = ("resources", "loading", "cuda", "libraries", "compiler", "python", "bazel", "errors")

#: The named groups of a pattern that a summary, advice or `wants` may use.
VOCABULARY = Vocabulary(facts=("arch", "below", "file", "have", "major", "most", "symbol", "url", "version"))

Strength = Literal[
    "overriding",  # Explains whatever else failed.
    "sure",  # An error that names its cause.
    "vague",  # Counts when nothing better is found.
    "warning",  # Healthy runs print it too.
    # The rest have no cause.
    "error",  # Says what went wrong.
    "wrapper",  # Says only that something went wrong.
    "complaint",  # May be the error of a tool that does not call it one.
    "success",
]
Predicate = Literal["missing", "version", "unsupported", "failed", "anything"]


@dataclass(frozen=True, kw_only=True)
class CauseInfo:
    """What holds for every signature of one cause. causes.toml describes the keys."""

    summary: Template
    advice: Template
    op_advice: Template | None = None
    own_advice: Template | None = None
    kind: Kind | None = None
    replaces: bool = False
    rebuild: str = ""
    hides: tuple[str, ...] = ()
    leads_to: Regex | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    """One way in which tools word a cause. Its regular expressions ignore case."""

    #: Any one of them must match. Each starts with literal text, at the start of a word.
    patterns: tuple[Regex, ...]
    #: A line that matches, and where its wording was seen.
    sample: str
    source: str = ""
    #: The id of the cause. Empty for a line that only shows an error or a success.
    cause: str = ""
    level: Strength = "sure"
    #: What the line must also contain, must not contain, and must have close by.
    line: Regex | None = None
    unless: Regex | None = None
    near: Regex | None = None
    #: These replace the cause's own.
    summary: Template | None = None
    advice: Template | None = None
    kind: Kind | None = None
    #: The range of versions of `kind` that cures it.
    wants: Template | None = None
    #: For a known break, the kind of its cure, which is then suggested instead of another install.
    cured_by: Literal["flag", "edit"] | None = None


@dataclass(frozen=True, kw_only=True)
class Topic:
    """A subject of errors, from which a cause is guessed. topics.toml describes the keys."""

    cause: str
    about: Regex
    predicates: tuple[Predicate, ...]
    line: Regex | None = None
    unless: Regex | None = None
    near: Regex | None = None
    whole: bool = False
    sample: str


@dataclass(frozen=True, kw_only=True)
class TopicTable:
    """The whole of topics.toml, which describes the keys."""

    unrelated: Regex
    unguessed: Regex
    trouble: Regex
    routine: Regex
    predicate: Mapping[Predicate, Regex]
    topic: tuple[Topic, ...]


@dataclass(frozen=True)
class CauseTable:
    """The whole of causes.toml."""

    cause: Mapping[str, CauseInfo]


@dataclass(frozen=True)
class SignatureTable:
    """One of the `SIGNATURE_FILES`."""

    signature: tuple[Signature, ...]


@cache
def causes() -> Mapping[str, CauseInfo]:
    """Return every cause, by its id."""
    table = load_table("signatures/causes", CauseTable, VOCABULARY).cause
    for info in table.values():
        for hidden in info.hides:
            _check_cause(hidden, table, "causes")
    return table


@cache
def signatures() -> tuple[Signature, ...]:
    """Return every signature, in the order in which they are tried."""
    rows = [_symptom_of(known) for known in break_table().breaks]
    for name in SIGNATURE_FILES:
        for row in load_table(f"signatures/{name}", SignatureTable, VOCABULARY).signature:
            if row.cause:
                _check_cause(row.cause, causes(), name)
            rows.append(row)
    return tuple(rows)


def _symptom_of(row: Break) -> Signature:
    """Return the signature of a known break. It is more particular than any other."""
    symptom = row.symptom
    _check_cause(symptom.cause, causes(), "../known_breaks")
    if row.flags:
        advice = f"The cure is Bazel's {' '.join(row.flags)}, which kitlock adds where it expects the fault."
    else:
        advice = f"In a checkout of TensorFlow {row.releases.in_words()}, {row.cure_in_words()}."
    return Signature(
        patterns=symptom.patterns,
        sample=symptom.sample,
        source=row.source,
        cause=symptom.cause,
        line=symptom.line,
        near=symptom.near,
        summary=_plain(f"known break {row.id}: {row.fault_in_words()}"),
        advice=_plain(advice),
        cured_by="flag" if row.flags else "edit",
    )


def _plain(text: str) -> Template:
    return Template(text.replace("{", "{{").replace("}", "}}"))


@cache
def topic_table() -> TopicTable:
    table = load_table("signatures/topics", TopicTable)
    for topic in table.topic:
        _check_cause(topic.cause, causes(), "topics")
    return table


def _check_cause(cause: str, known: Collection[str], file: str) -> None:
    if cause not in known:
        raise InputError(f"signatures/{file}.toml: unknown cause {cause!r}", hint=suggest(cause, known))
