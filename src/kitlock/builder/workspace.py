"""Preparing the disk for a build: a recipe's generated files, and an empty log."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from kitlock.model.work import GeneratedFiles
from kitlock.util.fs import link_atomically, write_atomically
from kitlock.util.log import Logger

log = Logger(__name__)


def write_files(generated: GeneratedFiles) -> None:
    """Make the disk match `generated`. Files and links that already match are left untouched."""
    for path in generated.removed:
        _remove(path)
    for folder, (archive, archived_folder) in generated.unpacked.items():
        if not folder.is_dir():
            _unpack(archive, archived_folder, folder)
    for folder, original in generated.copied.items():
        if not folder.is_dir():
            _copy(original, folder)
    for path, target in generated.links.items():
        link_atomically(path, target)
    for path, text in generated.files.items():
        write_atomically(path, text)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        import shutil

        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _unpack(archive: Path, archived_folder: str, folder: Path) -> None:
    """Copy one folder out of a zip file."""
    import zipfile

    if not zipfile.is_zipfile(archive):
        return
    log.debug("unpacking %s from %s into %s", archived_folder, archive, folder)
    with zipfile.ZipFile(archive) as zip_file, _staging(folder, archived_folder) as scratch:
        for name in zip_file.namelist():
            if name.startswith(archived_folder):
                extracted = zip_file.extract(name, scratch)
                os.chmod(extracted, 0o755)


def _copy(original: Path, folder: Path) -> None:
    """Copy a folder with its files' dates."""
    import shutil

    log.debug("copying %s to %s", original, folder)
    with _staging(folder, folder.name) as scratch:
        # Not copytree: the folders of a read-only original would make a copy that cannot be moved or removed.
        for path in original.rglob("*"):
            if path.is_file():
                copy = scratch / folder.name / path.relative_to(original)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)


@contextlib.contextmanager
def _staging(folder: Path, name: str) -> Iterator[Path]:
    """Yield a scratch folder. What the block makes at `name` in it then becomes `folder`, whole or not at all."""
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield Path(scratch)
        with log.ignoring(OSError, doing=f"creating {folder}, which another run may have done first"):
            Path(scratch, name).rename(folder)


def start_log(path: Path) -> Path:
    """Create an empty log, and return its path. The one before it is kept as `*.previous.log`."""
    if path.exists():
        path.replace(path.with_suffix(".previous.log"))
    path.touch()
    return path
