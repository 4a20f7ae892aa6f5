"""The edits that a known project's build files need, where no variable or driver can help."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from kitlock.knowledge.own_builds import KnownEdit, known_build_in
from kitlock.model.command_line import kitlock_argv
from kitlock.model.diagnostic import Command, Diagnostic, SourceEdit
from kitlock.model.options import Options
from kitlock.model.plan import Plan
from kitlock.sources.lexer import line_of, read_source
from kitlock.sources.port.results import Edit, PortedFile


class NeededEdit(NamedTuple):
    """A row of the table, and its place in a file."""

    row: KnownEdit
    file: Path
    edit: Edit

    def as_ported_file(self) -> PortedFile:
        return PortedFile(self.file, read_source(self.file), (self.edit,))


def needed_edits(directory: Path, plan: Plan) -> list[NeededEdit]:
    """Return the edits that the project in a folder needs for a plan, and does not have yet."""
    known = known_build_in(directory)
    versions = {str(kind): install.version for kind, install in plan.selected.items()}
    needed = []
    for row in known.edits if known else ():
        for file in (directory / name for name in row.files):
            text = read_source(file) if file.is_file() and row.when.holds(versions) else ""
            start = text.find(row.old)
            if start >= 0:
                edit = Edit(start, start + len(row.old), row.new, line_of(text, start), row.why)
                needed.append(NeededEdit(row, file, edit))
    return needed


def edit_diagnostics(directory: Path, plan: Plan, output: str) -> list[Diagnostic]:
    """Return one diagnostic with all the needed edits, if a failed build's output shows the want of one."""
    needed = needed_edits(directory, plan)
    met = [found for found in needed if found.row.symptom in output]
    if not met:
        return []
    edits = [
        SourceEdit(Path(os.path.relpath(found.file, directory)), found.edit.line, found.row.why) for found in needed
    ]
    command = Command(tuple(kitlock_argv("port", Options(), directory, ["--write"])), "makes the edits below")
    summary = f"{met[0].file.name} was written for older releases, and {met[0].row.why}"
    return [Diagnostic("build-file-outdated", summary, source=met[0].row.source, suggestions=(command, *edits))]
