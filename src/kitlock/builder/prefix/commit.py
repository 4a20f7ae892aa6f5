"""Moving a target's finished files into a prefix, in place of kitlock's earlier ones: all of them, or none."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from kitlock.builder.prefix.destination import check_destination, parent_folders
from kitlock.builder.prefix.manifest import Files, Manifest
from kitlock.builder.prefix.package_files import is_package_file
from kitlock.util.log import Logger

log = Logger(__name__)


def commit(target: str, files: Files, staged: Path, prefix: Path, backup: Path) -> list[str]:
    """Move the files from `staged` into the prefix. Return the other targets that had to go.

    A run that is killed outright cannot undo its moves. So the manifest first lists both the old and the new files,
    and those through which build tools find the rest are the first to go and the last to come.
    """
    before = Manifest.read(prefix)
    kept = {name: theirs for name, theirs in before.targets.items() if name != target and _agree(theirs, files)}
    needed = {path for theirs in kept.values() for path in theirs}
    leaving = [path for path in before.paths() if (path in files or path not in needed) and before.owns(prefix, path)]
    check_destination(prefix, files.keys() - leaving, before)  # The user may have added a file meanwhile.

    Manifest(before.targets, (*before.unfinished, files)).write(prefix)
    backup.mkdir()
    moves = [(prefix / path, backup / str(number)) for number, path in enumerate(_package_files_last(leaving)[::-1])]
    moves += [(staged / path, prefix / path) for path in _package_files_last(files)]
    done: list[tuple[Path, Path]] = []
    try:
        for folder in parent_folders(files):
            (prefix / folder).mkdir(exist_ok=True)
        for source, destination in moves:
            done.append((source, destination))
            shutil.move(source, destination)
        # A file that two targets share is now this one's version of it.
        targets = {name: {path: files.get(path, old) for path, old in theirs.items()} for name, theirs in kept.items()}
        Manifest({**targets, target: files}).write(prefix)
    except BaseException:
        for source, destination in reversed(done):
            if not os.path.lexists(source):
                shutil.move(destination, source)
        before.write(prefix)
        _remove_empty_folders(prefix, files)
        raise
    _remove_empty_folders(prefix, leaving)
    return [name for name in before.targets if name != target and name not in kept]


def _agree(theirs: Files, files: Files) -> bool:
    """Whether another target still works beside the new files. `c` and `cc` share their framework and C headers."""
    return all(is_package_file(path) or files.get(path, old) == old for path, old in theirs.items())


def _package_files_last(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=is_package_file)


def _remove_empty_folders(prefix: Path, paths: Iterable[str]) -> None:
    for name in reversed(parent_folders(paths)):
        with log.ignoring(OSError, doing=f"removing {prefix / name}"):
            if not os.listdir(prefix / name):
                (prefix / name).rmdir()
