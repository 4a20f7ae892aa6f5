"""How each TensorFlow release is configured. `data/eras.toml` describes its rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from kitlock.knowledge.builtin import builtin
from kitlock.model.version import Version, VersionRange


@dataclass(frozen=True)
class Era:
    """A release, and the words that hold for it."""

    version: Version
    words: frozenset[str]

    @classmethod
    def of(cls, version: Version, read: Callable[[str], str] = lambda _: "") -> Era:
        """`read` gives the text of a checkout's file, and nothing for one that it lacks."""

        def holds(row: Mapping[str, Any]) -> bool:
            text = read(row["file"]) if "file" in row else ""
            if text and re.search(row["pattern"], text, re.MULTILINE):
                return True
            return not (text and row.get("decisive")) and version in VersionRange.parse(row["tensorflow"])

        return cls(version, frozenset(row["name"] for row in builtin("eras").values["trait"] if holds(row)))

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def given(self, words: Collection[str]) -> Era:
        return Era(self.version, self.words.union(words))

    def rows(self, section: str) -> list[dict[str, Any]]:
        return [
            row
            for row in builtin("eras").values[section]
            if self.version in VersionRange.parse(row.get("tensorflow", "*"))
            and all((word.removeprefix("!") in self.words) != word.startswith("!") for word in row.get("when", ()))
        ]

    def merged(self, section: str, key: str) -> dict[str, str]:
        return {name: value for row in self.rows(section) for name, value in row.get(key, {}).items()}

    def features(self, script: str) -> list[str]:
        """The optional features that the release, or its script, asks about."""
        ranges: dict[str, str] = builtin("eras").values["features"]["tensorflow"]
        return [name for name, text in ranges.items() if self.version in VersionRange.parse(text) or name in script]


def filled(template: str, facts: Mapping[str, object]) -> str | None:
    """None if the template needs a fact that is not there."""
    try:
        return template.format_map(facts)
    except KeyError:
        return None
