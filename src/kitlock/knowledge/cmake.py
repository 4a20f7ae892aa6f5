"""What new releases of CMake refuse in old projects: the rows of `data/cmake.toml`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from kitlock.knowledge.schema import load_table
from kitlock.model.version import Version, VersionRange


@dataclass(frozen=True, kw_only=True)
class Removal:
    """A release that dropped the old behaviour of the policies up to some number."""

    release: Version
    #: A file that asks for the policies of an older CMake than this is refused.
    oldest_policy_version: Version
    #: The policies up to this number can no longer be set to OLD.
    last_removed_policy: int
    #: The environment variable that raises every file's policy version.
    variable: str
    source: str

    @property
    def releases(self) -> VersionRange:
        """This release and the later ones."""
        return VersionRange.parse(f">={self.release}")

    def removes(self, policy: str) -> bool:
        """Whether a policy, such as `CMP0026`, has lost its old behaviour."""
        match = re.fullmatch(r"CMP([0-9]{4})", policy)
        return match is not None and int(match[1]) <= self.last_removed_policy


@dataclass(frozen=True)
class CMakeTable:
    """The whole of `cmake.toml`."""

    removal: tuple[Removal, ...]


@cache
def removals() -> tuple[Removal, ...]:
    """Return the releases that dropped old behaviour, oldest first."""
    return load_table("cmake", CMakeTable).removal
