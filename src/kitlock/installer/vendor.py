"""Putting what Bazel has fetched into a bundle."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kitlock.formats.bundle import is_whole, write_manifest
from kitlock.model.downloads import MANIFEST_NAME, Bundle, BundleFile, Download, FileKind
from kitlock.model.errors import BuildError
from kitlock.util.fs import open_atomically
from kitlock.util.hashing import file_sha256

_MAX_TEXT_BYTES = 1 << 20


class BundleWriter:
    """Adds files to a bundle. The manifest is written after each, so that an interruption loses nothing."""

    def __init__(self, folder: Path, made_for: Mapping[str, str], earlier: Bundle | None) -> None:
        self.bundle = earlier or Bundle(folder=folder, made_for=made_for, is_complete=False)
        #: A damaged file of the earlier bundle may be replaced, unlike a file of the user's.
        self._own_names = {file.name for file in self.bundle.files}
        whole = tuple(file for file in self.bundle.files if is_whole(folder, file))
        if whole != self.bundle.files:
            self.bundle = replace(self.bundle, is_complete=False)
        write_manifest(self.bundle)
        self.bundle = replace(self.bundle, files=whole)

    def add_archive(self, download: Download, source: Path) -> None:
        """Copy a download out of Bazel's cache."""
        sha256 = file_sha256(source)
        if download.sha256 and sha256 != download.sha256:
            raise BuildError(f"{source}, in Bazel's cache, is corrupt", hint="delete it, and run this again")
        # The name has to suit any file system that the bundle is carried on.
        name = re.sub(r"[^\w.+%@=,~-]", "_", download.file_name or download.repository)
        file = BundleFile(name=name[-200:], sha256=sha256, repository=download.repository, urls=download.urls)
        self._add(file, source)

    def add_folder(self, kind: FileKind, folder: Path, repository: str = "", definition: str = "") -> None:
        """Add a folder as a zip file, which keeps its names and links whatever the bundle is carried on."""
        with tempfile.NamedTemporaryFile(prefix="kitlock-", suffix=".zip") as scratch:
            packed = Path(scratch.name)
            _write_zip(folder, kind, packed)
            name = f"{kind}-{repository}.zip" if repository else f"{kind}.zip"
            file = BundleFile(
                name=name, sha256=file_sha256(packed), kind=kind, repository=repository, definition=definition
            )
            self._add(file, packed)

    def drop(self, files: list[BundleFile]) -> None:
        """Remove files that this bundle's manifest lists."""
        self._save(replace(self.bundle, files=tuple(file for file in self.bundle.files if file not in files)))
        for name in {file.name for file in files} - {file.name for file in self.bundle.files}:
            (self.bundle.folder / name).unlink(missing_ok=True)

    def finish(self) -> Bundle:
        self._save(replace(self.bundle, is_complete=True))
        return self.bundle

    def _add(self, file: BundleFile, source: Path) -> None:
        file = replace(file, name=self._free_name(file))
        if not is_whole(self.bundle.folder, file):
            with source.open("rb") as original, open_atomically(self.bundle.folder / file.name) as copy:
                shutil.copyfileobj(original, copy)
        if file not in self.bundle.files:
            replaced = [
                other
                for other in self.bundle.files
                if file.kind != "archive" and (other.kind, other.repository) == (file.kind, file.repository)
            ]
            self.bundle = replace(self.bundle, files=(*self.bundle.files, file))
            self.drop(replaced)

    def _free_name(self, file: BundleFile) -> str:
        """Return the name for a file: that of the same content, or else its own if nothing else has it."""
        for other in self.bundle.files:
            if other.sha256 == file.sha256:
                return other.name
        # Some file systems ignore the case of letters.
        taken = {MANIFEST_NAME, *(other.name.lower() for other in self.bundle.files)}
        is_users = (self.bundle.folder / file.name).exists() and file.name not in self._own_names
        if file.name.lower() in taken or (is_users and not is_whole(self.bundle.folder, file)):
            return f"{file.sha256[:12]}-{file.name}"
        return file.name

    def _save(self, bundle: Bundle) -> None:
        self.bundle = bundle
        write_manifest(bundle)


def text_files_with(folder: Path, text: str) -> Iterator[Path]:
    """Yield the scripts and other small text files under a folder that contain a text."""
    for path in _walk(folder, frozenset()):
        content = path.read_bytes() if path.stat().st_size <= _MAX_TEXT_BYTES else b""
        if os.fsencode(text) in content and b"\0" not in content:
            yield path


def _write_zip(folder: Path, top: str, destination: Path) -> None:
    """Pack a folder under the name `top`. The same content gives the same bytes, since no date goes in."""
    with zipfile.ZipFile(destination, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{top}/"), b"")
        for path in _walk(folder, frozenset()):
            entry = zipfile.ZipInfo(f"{top}/{path.relative_to(folder)}")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with path.open("rb") as original, archive.open(entry, "w", force_zip64=True) as copy:
                shutil.copyfileobj(original, copy)


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the files under a folder. Links are followed, since they may lead to what only this machine has."""
    real = folder.resolve()
    if real in ancestors:
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from _walk(path, ancestors | {real})
        elif path.is_file():
            yield path
