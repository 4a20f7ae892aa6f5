"""The summary of what the compiler drivers have changed."""

from __future__ import annotations

from collections.abc import Sequence

from kitlock.model.work import DriverChange, Event, Listener

_MAX_NAMES = 3


def report_changes(changes: Sequence[DriverChange], listener: Listener) -> None:
    """Give one note, with a line for each kind of change."""
    lines = []
    for change in changes:
        names = ", ".join(file.name for file in change.files[:_MAX_NAMES])
        if len(change.files) > _MAX_NAMES:
            names += f" and {len(change.files) - _MAX_NAMES} more"
        lines.append(f"  {change.text} ({names})")
    if lines:
        listener(Event("note", "\n".join(["kitlock's compiler drivers changed the build's commands:", *lines])))
