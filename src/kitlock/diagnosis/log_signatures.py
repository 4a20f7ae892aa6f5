"""The signatures in `knowledge/data/signatures`, and one search that finds where any of them may match."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal

from kitlock.knowledge.builtin import builtin
from kitlock.model.install import Kind

#: Of two signatures that match one line the earlier counts, so the files go from particular to general.
FILES = ("resources", "loading", "cuda", "libraries", "compiler", "python", "bazel", "errors")

#: `overriding` explains whatever else failed, `sure` is an error that names its cause, `vague` counts when nothing
#: better is found, and `warning` is also printed by healthy runs. The rest name no cause: see errors.toml.
Level = Literal["overriding", "sure", "vague", "warning", "error", "wrapper", "success"]

_LITERAL = re.compile(r"(?:(?:[^\\.^$*+?{}\[\]|()]|\\[^\w])(?![*?{]))*")
_BREAKS = bytes([*range(33), *range(127, 256)]) + b"'\"`([]>*"
_FOLD = bytes(32 if byte in _BREAKS else byte for byte in bytes(range(256)).lower())


def fold(data: bytes) -> bytes:
    """Lower case, with a space for whatever can come before a word. Offsets stay as they are."""
    return data.translate(_FOLD)


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    """One way in which tools word a cause. docs/explain.md describes the keys."""

    patterns: list[str]
    sample: str
    source: str = ""
    cause: str = ""
    level: Level = "sure"
    line: str = ""
    unless: str = ""
    near: str = ""
    summary: str = ""
    advice: str = ""
    kind: Kind | None = None
    wants: str = ""


@cache
def signatures() -> tuple[Signature, ...]:
    return tuple(Signature(**row) for name in FILES for row in builtin(f"signatures/{name}").values["signature"])


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def anchor(pattern: str) -> bytes:
    """The literal text that a pattern starts with, folded, up to any digit: lines are also searched without theirs."""
    literal = _LITERAL.match(pattern)
    assert literal
    text = re.sub(r"\\(.)", r"\1", literal[0])
    return fold(re.split("[0-9]", text)[0].encode())


class Index:
    """All anchors as one tree of prefixes, tried at the start of each word.

    That is a single pass in the regex engine, whose cost hardly grows with the number of signatures.
    """

    def __init__(self, wanted: Iterable[Signature]) -> None:
        patterns = ((text, each) for each in wanted for text in each.patterns)
        entries = [(anchor(text), order, text, each) for order, (text, each) in enumerate(patterns)]
        self._below: dict[bytes, list[tuple[bytes, int, str, Signature]]] = {}
        shortest = b"\n"
        for entry in sorted(entries, key=lambda entry: entry[0]):
            shortest = shortest if entry[0].startswith(shortest) else entry[0]
            self._below.setdefault(shortest, []).append(entry)
        self.search = re.compile(b" " + _tree(list(self._below))).search

    def candidates(self, folded: bytes) -> Iterator[tuple[str, Signature]]:
        """The patterns whose anchors are in this text, in the order of their signatures."""
        found, at = {}, 0
        while hit := self.search(folded, at):
            at = hit.start() + 1
            for text, order, pattern, signature in self._below[hit[0][1:]]:
                if folded.startswith(text, at):
                    found[order, pattern] = signature
        return ((pattern, found[order, pattern]) for order, pattern in sorted(found))


def _tree(words: list[bytes]) -> bytes:
    """A pattern for sorted words, none of which starts another."""
    if len(words) == 1:
        return re.escape(words[0])
    groups = [(first, [word[1:] for word in same]) for first, same in groupby(words, lambda word: word[:1])]
    branches = [re.escape(first) + _tree(rests) for first, rests in groups]
    return branches[0] if len(branches) == 1 else b"(?:" + b"|".join(branches) + b")"


@cache
def whole_index() -> Index:
    return Index(signatures())
