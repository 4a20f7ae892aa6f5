"""The user's demands, one at a time."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

from kitlock.model.install import Install, Kind
from kitlock.model.version import VersionRange

Device = Literal["cpu", "gpu"]


class Pin(NamedTuple):
    """A demand on one kind: a range of versions, or one of some paths. `origin` is how it was said."""

    kind: Kind
    origin: str
    versions: VersionRange | None = None
    paths: tuple[Path, ...] = ()

    def admits(self, install: Install) -> bool:
        if self.versions is not None:
            if self.versions.single and any(version in self.versions for version in install.other_versions):
                return True
            return install.version in self.versions
        return any(path == install.path or path in install.aliases for path in self.paths)
