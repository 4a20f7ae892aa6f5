"""What `compat` says of the known breaks, which it judges by version alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kitlock.knowledge.known_breaks import Toolchain, breaks_of
from kitlock.model.install import COMPILERS, GPU_KINDS, Kind
from kitlock.model.request import Request
from kitlock.model.version import Version


@dataclass(frozen=True, kw_only=True)
class KnownBreak:
    """A fault that a release has with some toolchains, and that kitlock can cure."""

    id: str
    #: False where it depends on something that was not pinned, or on the machine.
    is_certain: bool
    #: The toolchains that meet it, in words. Empty if all do.
    condition: str
    fault: str
    cure: str
    cured_by: Literal["flag", "edit"]
    source: str

    @property
    def message(self) -> str:
        condition = f"with {self.condition}, " if self.condition else ""
        return f"{condition}{self.fault}; {self.cure}"


def possible_breaks(release: Version, given: Mapping[Kind, Sequence[Version]], request: Request) -> list[KnownBreak]:
    """Return the breaks that the given versions do not rule out, the certain ones first."""
    toolchain = _toolchain(given, request)
    found = []
    for row in breaks_of(release):
        applies = row.applies_to(toolchain)
        if applies is not False:
            found.append(
                KnownBreak(
                    id=row.id,
                    is_certain=bool(applies),
                    condition=row.condition_in_words(toolchain),
                    fault=row.fault,
                    cure=row.cure_in_words(),
                    cured_by="flag" if row.flags else "edit",
                    source=row.source,
                )
            )
    return sorted(found, key=lambda known: not known.is_certain)


def _toolchain(given: Mapping[Kind, Sequence[Version]], request: Request) -> Toolchain:
    """Describe a build with these versions, in which all else is unknown."""
    is_linux = "xcode" not in given
    unknown = ["python", "numpy"]
    if request.device != "cpu":
        unknown.append("cuda")
    if given.keys().isdisjoint(COMPILERS):
        unknown += ["gcc", "clang"]
    versions: dict[str, Sequence[Version]] = {name: [] for name in unknown}
    versions.update(given.items())
    if is_linux:
        versions.update(glibc=[], libstdcxx=given.get("gcc", []))
    # As for the rules, the machine is taken to be x86-64. A library joins a build only when it is pinned.
    libraries = [kind for kind in given if kind in (*GPU_KINDS, "mpi")]
    return Toolchain(versions, tags={"x86_64", "linux" if is_linux else "macos", *libraries})
