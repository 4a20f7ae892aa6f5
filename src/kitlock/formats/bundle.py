"""A bundle of downloads on the disk: reading and writing its manifest, and verifying its files."""

from __future__ import annotations

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from kitlock.model.downloads import MANIFEST_NAME, Bundle, BundleFile, FileKind
from kitlock.model.errors import InputError
from kitlock.util.fs import existing_folder, read_text, write_atomically
from kitlock.util.hashing import file_sha256

FORMAT = 1
#: A plain folder has each of its files hashed, so it cannot be a whole home folder.
MAX_PLAIN_FILES = 10_000
_VENDOR_AGAIN = "run `kitlock vendor` on it again, where there is a network; it keeps what is whole"


def open_bundle(path: Path) -> Bundle:
    """Read a bundle or a plain folder for a build. Raises InputError if a bundle is incomplete or corrupt."""
    folder = existing_folder(path)
    bundle = read_manifest(folder)
    if bundle is None:
        return _plain_folder(folder)
    if not bundle.is_complete:
        raise InputError(f"the bundle {folder} is incomplete: `kitlock vendor` did not finish", hint=_VENDOR_AGAIN)

    missing = [file for file in bundle.files if not (folder / file.name).is_file()]
    corrupt = [file for file in bundle.files if file not in missing and not is_whole(folder, file)]
    if missing or corrupt:
        states = [state for state, files in (("incomplete", missing), ("corrupt", corrupt)) if files]
        lines = [f"the bundle {folder} is {' and '.join(states)}:"]
        lines += [f"  {_describe(file)} is missing" for file in missing]
        lines += [f"  {_describe(file)} does not have the checksum {file.sha256}" for file in corrupt]
        raise InputError("\n".join(lines), hint=f"copy those files again, or {_VENDOR_AGAIN}")
    return bundle


def is_whole(folder: Path, file: BundleFile) -> bool:
    """Whether a file is in the bundle's folder, with the right content."""
    path = folder / file.name
    return path.is_file() and file_sha256(path) == file.sha256


def read_manifest(folder: Path) -> Bundle | None:
    """Return what a folder's manifest lists, or None if it has no manifest. The files are not looked at."""
    manifest = folder / MANIFEST_NAME
    if not manifest.is_file():
        return None
    try:
        document = json.loads(read_text(manifest))
        if not isinstance(document["format"], int):
            raise ValueError("its format is not a whole number")
        if document["format"] > FORMAT:
            message = f"{manifest} has format {document['format']}, and this kitlock reads up to {FORMAT}"
            raise InputError(message, hint="upgrade kitlock")
        return Bundle(
            folder=folder,
            files=tuple(_parse_file(entry) for entry in document["files"]),
            made_for={name: _string(value) for name, value in document["made_for"].items()},
            is_complete=document["complete"] is True,
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        hint = "copy it again, or delete it and run `kitlock vendor` again"
        raise InputError(
            f"the bundle {folder} is corrupt: {MANIFEST_NAME} cannot be read: {reason}", hint=hint
        ) from error


def write_manifest(bundle: Bundle) -> None:
    files = sorted(bundle.files, key=lambda file: (file.repository, file.name))
    document = {
        "format": FORMAT,
        "complete": bundle.is_complete,
        "made_for": dict(bundle.made_for or {}),
        "files": [asdict(file) for file in files],
    }
    write_atomically(bundle.folder / MANIFEST_NAME, json.dumps(document, indent=2) + "\n")


def _parse_file(entry: dict[str, Any]) -> BundleFile:
    # These go into paths and into Bazel's options.
    name = _string(entry["name"], r"(?!\.\.?$)[^/\0]+")
    repository = _string(entry["repository"], r"[\w.~+-]*")
    sha256 = _string(entry["sha256"], "[0-9a-f]{64}")
    _string(entry["kind"], "|".join(get_args(FileKind)))
    urls = tuple(_string(url) for url in entry["urls"])
    definition = _string(entry["definition"])
    return BundleFile(
        name=name, sha256=sha256, kind=entry["kind"], repository=repository, urls=urls, definition=definition
    )


def _string(value: object, pattern: str = ".*") -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError(f"{value!r} is not a valid value")
    return value


def _plain_folder(folder: Path) -> Bundle:
    paths: list[Path] = []
    for parent, _, names in os.walk(folder):
        paths += [Path(parent, name) for name in names]
        if len(paths) > MAX_PLAIN_FILES:
            hint = "keep the downloads in a folder of their own"
            raise InputError(f"{folder} is no bundle, and has more than {MAX_PLAIN_FILES} files", hint=hint)
    files = [
        BundleFile(name=str(path.relative_to(folder)), sha256=file_sha256(path))
        for path in sorted(paths)
        if path.is_file()
    ]
    return Bundle(folder=folder, files=tuple(files))


def _describe(file: BundleFile) -> str:
    return f"{file.name}, for @{file.repository}," if file.repository else file.name
