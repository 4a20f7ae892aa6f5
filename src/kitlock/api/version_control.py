"""Saying once which of kitlock's files belong in version control. No `.gitignore` of the project's is edited."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from kitlock.config.lockfile import LOCK_NAME
from kitlock.model.work import Event, Listener, Recipe
from kitlock.util.fs import write_atomically

#: In the work folder. Deleting the lock to choose afresh is routine, and must not bring the note back.
_MARKER = "told-what-to-commit"


def say_what_to_commit(directory: Path, work_dir: Path, recipe: Recipe, listener: Listener) -> None:
    """Give the note to a project that gets its first lock."""
    if os.path.lexists(work_dir / _MARKER):
        return
    write_atomically(work_dir / _MARKER, "")
    ignored = ", ".join(_names(directory, _generated(work_dir, recipe)))
    commit = f"commit {LOCK_NAME} if your machines are alike, and ignore it if not, since it holds this one's paths"
    listener(Event("note", f"{commit}. Never commit these, which belong in .gitignore: {ignored}"))


def _generated(work_dir: Path, recipe: Recipe) -> list[str]:
    """Return kitlock's own folders, and the files that it writes outside them."""
    paths = [*recipe.layout.files, *recipe.support.files, *recipe.support.links, *recipe.byproducts]
    if recipe.script:
        paths.append(recipe.script.writes)
    for library in recipe.libraries:
        paths += library.outputs
    # A debug or sanitizer build has a folder of its own, which ignores itself as the work folder does.
    folders = [work_dir, *(path.parent for path in paths if path.name == ".gitignore")]
    outside = [path for path in paths if not any(map(path.is_relative_to, folders))]
    return [*(f"{folder}/" for folder in folders), *map(str, outside)]


def _names(directory: Path, paths: Iterable[str]) -> list[str]:
    return [path.removeprefix(f"{directory}/") for path in dict.fromkeys(paths)]
