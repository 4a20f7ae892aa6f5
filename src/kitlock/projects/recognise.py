"""Which kind of project a folder holds."""

from __future__ import annotations

from pathlib import Path

from kitlock.projects.adapter import Project
from kitlock.projects.op.project import OpProject
from kitlock.settings import Settings


def recognise(directory: Path, settings: Settings) -> Project:
    return OpProject.read(directory, settings)
