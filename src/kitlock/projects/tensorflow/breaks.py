"""The known breaks of one release, and those that a plan meets. A checkout's files outrank the table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kitlock.formats.bazelrc import Line
from kitlock.knowledge.known_breaks import Break, Toolchain, break_table, breaks_of
from kitlock.model.command_line import kitlock_argv
from kitlock.model.diagnostic import Advice, Command, Diagnostic, SourceEdit
from kitlock.model.install import KINDS
from kitlock.model.options import Options
from kitlock.model.plan import Plan
from kitlock.model.rule import Lift, Rule
from kitlock.model.version import Version, VersionRange
from kitlock.projects.tensorflow.break_facts import toolchain_of
from kitlock.projects.tensorflow.cures import AnchorMissing, Draft, cure, has_faulty_pin, is_ruled_out
from kitlock.util.log import Logger

log = Logger(__name__)

_ANY = VersionRange.parse("*")


class Present(NamedTuple):
    """A break that a release has, whatever the toolchain."""

    row: Break
    #: Why `port` cannot make the edit in this checkout.
    hindrance: AnchorMissing | None = None


def find_breaks(version: Version, checkout: Path | None) -> tuple[Present, ...]:
    """Return the breaks that a release has."""
    if checkout is None:
        return tuple(Present(row) for row in breaks_of(version))
    draft = Draft(checkout)
    present = []
    for row in break_table().breaks:
        if found := _find_in_checkout(row, version, draft):
            present.append(found)
        elif version in row.releases:
            log.debug("this checkout does not have the known break %s", row.id)
    return tuple(present)


def _find_in_checkout(row: Break, version: Version, draft: Draft) -> Present | None:
    # A snapshot's number can be that of the release before or after it, so what it pins decides.
    is_pinned = has_faulty_pin(row, draft)
    may_have_it = version in row.releases if is_pinned is None else is_pinned
    if not may_have_it or is_ruled_out(row, draft):
        return None
    if row.flags:
        return Present(row)
    try:
        return Present(row) if cure(row, draft).places else None
    except AnchorMissing as error:
        return Present(row, error)


def lifted_risks(version: Version, present: Sequence[Present], can_edit: bool) -> list[Lift]:
    """Return the risks that are none, since their cure is in the source already or kitlock can make it."""
    incurable = [found.row for found in present if _is_incurable(found, can_edit)]
    return [lift for row in breaks_of(version) if row not in incurable for lift in row.lifts_for(version)]


def edit_rules(present: Sequence[Present], can_edit: bool) -> tuple[list[Rule], list[Rule]]:
    """Return rules against the toolchains that need an edit: first those that `port` makes, and then the others."""
    curable: list[Rule] = []
    incurable: list[Rule] = []
    for found in present:
        # A workspace that downloads TensorFlow makes no wheel of it.
        if not found.row.flags and (can_edit or found.row.stops == "runtime"):
            (incurable if _is_incurable(found, can_edit) else curable).extend(_as_rules(found.row))
    return curable, incurable


def _is_incurable(found: Present, can_edit: bool) -> bool:
    return not found.row.flags and (found.hindrance is not None or not can_edit)


def _as_rules(row: Break) -> Iterator[Rule]:
    """Yield a rule for each of a row's conditions that the solver can judge."""
    for condition in row.when:
        when = {"gcc" if name == "libstdcxx" else name: versions for name, versions in condition.versions}
        when |= dict.fromkeys(condition.required_tags.intersection(KINDS), _ANY)
        if when and "numpy" not in when:
            yield Rule(
                id=row.id,
                level="risk",
                when={"tensorflow": _ANY, **when},
                why=row.fault,
                source=row.source,
                os="linux" if "linux" in condition.required_tags else None,
                machine="x86_64" if "x86_64" in condition.required_tags else None,
            )


class Met(NamedTuple):
    """A break that a plan meets."""

    row: Break
    hindrance: AnchorMissing | None
    #: False where that depends on what is not known, such as a NumPy that is yet to be installed.
    is_sure: bool


@dataclass(frozen=True)
class PlanBreaks:
    """The breaks that a build with one plan would meet."""

    toolchain: Toolchain
    checkout: Path | None
    flagged: tuple[Break, ...]
    unedited: tuple[Met, ...]

    @classmethod
    def of(cls, present: Sequence[Present], plan: Plan, checkout: Path | None, can_edit: bool) -> PlanBreaks:
        toolchain = toolchain_of(plan)
        flagged = []
        unedited = []
        for row, hindrance in present:
            applies = row.applies_to(toolchain)
            if row.flags and applies:
                flagged.append(row)
            elif not row.flags and can_edit and applies is not False:
                unedited.append(Met(row, hindrance, is_sure=bool(applies)))
        return cls(toolchain, checkout, tuple(flagged), tuple(unedited))

    def rc_lines(self) -> list[Line]:
        flags = dict.fromkeys(flag for row in self.flagged for flag in row.flags)
        return [Line("build", (flag,)) for flag in flags]

    def notes(self) -> list[str]:
        """Return a note for each flag that is added, and for each edit that is still to be made."""
        notes = [f"{self.summary(row)}; {row.cure_in_words()}" for row in self.flagged]
        for row, hindrance, _ in self.unedited:
            remedy = f"kitlock cannot cure it, as {hindrance}" if hindrance else row.cure_in_words()
            notes.append(f"{self.summary(row)}; {remedy}")
        return notes

    def summary(self, row: Break) -> str:
        return f"known break {row.id}: {row.fault_in_words(self.toolchain)}"

    def obstacles(self, makes_wheel: bool, makes_runtime: bool) -> list[Diagnostic]:
        """Return the breaks that are certain to stop a build of these things."""
        reached = {"wheel": makes_wheel, "runtime": makes_wheel or makes_runtime, "some": False}
        certain = [met for met in self.unedited if met.is_sure and reached[met.row.stops]]
        return [self.diagnostic(met.row, met.hindrance) for met in certain] if self.checkout else []

    def diagnostic(self, row: Break, hindrance: AnchorMissing | None) -> Diagnostic:
        """Describe a break that needs an edit, with the command that makes it or else the reason why none can."""
        if hindrance:
            by_hand = SourceEdit(Path(hindrance.file), None, f"cure it by hand: the usual edit {row.cure}")
            return Diagnostic(row.symptom.cause, self.summary(row), str(hindrance), row.source, (by_hand,))
        port = Command(tuple(kitlock_argv("port", Options(), self.checkout, ["--write"])), row.cure)
        otherwise = Advice("If you have cured it in another way, build with --no-preflight.")
        return Diagnostic(row.symptom.cause, self.summary(row), source=row.source, suggestions=(port, otherwise))
