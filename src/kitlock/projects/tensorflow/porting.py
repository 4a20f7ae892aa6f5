"""The edits that cure a checkout of the known breaks that a plan meets."""

from __future__ import annotations

from dataclasses import dataclass

from kitlock.knowledge.known_breaks import Break, breaks_of
from kitlock.model.diagnostic import Diagnostic
from kitlock.model.plan import Plan
from kitlock.projects.tensorflow.cures import AnchorMissing, Draft, cure, has_faulty_pin
from kitlock.projects.tensorflow.release import Release
from kitlock.sources.port.results import Edit, PortedFile


@dataclass(frozen=True)
class Cures:
    """What `port` does for a checkout of TensorFlow."""

    files: tuple[PortedFile, ...]
    places: int
    notes: tuple[str, ...]
    #: The breaks whose edits cannot be made.
    left: tuple[Diagnostic, ...]


def cure_checkout(release: Release, plan: Plan) -> Cures:
    met = release.breaks_met_by(plan)
    draft = Draft(release.root)
    places = 0
    notes = [f"{met.summary(row)}; this needs no edit, as {row.cure_in_words()}" for row in met.flagged]
    left = []
    for row, _, _ in met.unedited:
        try:
            outcome = cure(row, draft)
        except AnchorMissing as error:
            left.append(met.diagnostic(row, error))
            continue
        draft = outcome.draft
        places += outcome.places
        notes.append(f"{met.summary(row)}; the edit {row.cure}")

    present = [found.row for found in release.breaks]
    for row in breaks_of(release.version):
        if not row.flags and row not in present and row.applies_to(met.toolchain):
            notes.append(f"known break {row.id} gets no edit: {_why_absent(row, draft)}")

    # A new patch comes before the file that names it, so that an interrupted write leaves no label without its file.
    names = sorted(draft.edited, key=lambda name: (draft.originals[name] is not None, name))
    return Cures(tuple(_as_ported_file(name, draft) for name in names), places, tuple(notes), tuple(left))


def _why_absent(row: Break, draft: Draft) -> str:
    """Say why a checkout does not have a break that its number has."""
    if row.pin is None:
        lists = [edit.files for edit in row.edits] + [include.files for include in row.includes]
        names = dict.fromkeys(name for files in lists for name in files)
        existing = [name for name in names if draft.read(name) is not None]
        if existing:
            return f"the faulty text is not in {' or '.join(existing)}"
        return f"the checkout has no {' or '.join(names)}"
    return {
        True: "a patch of the checkout has the cure",
        False: "the checkout pins a revision that is not known to have the fault",
        None: "the checkout does not declare the dependency where releases do",
    }[has_faulty_pin(row, draft)]


def _as_ported_file(name: str, draft: Draft) -> PortedFile:
    original = draft.originals[name] or ""
    return PortedFile(draft.root / name, original, (Edit(0, len(original), draft.edited[name], 1, rewrite=""),))
