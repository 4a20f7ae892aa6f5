"""The record of the files that kitlock has put into a prefix. Only a file that still matches it is kitlock's."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kitlock.model.errors import InputError
from kitlock.util.fs import write_atomically

#: Not `share/kitlock`, which in ~/.local is kitlock's data folder.
STATE_DIR = "share/kitlock-prefix"
_MANIFEST = f"{STATE_DIR}/manifest.json"
_FORMAT = 1
_BLOCK_BYTES = 1 << 20

#: The fingerprint of each file, by its path in the prefix.
Files = Mapping[str, str]


def fingerprint(path: Path) -> str:
    """Return what tells a file or link from an edited one. A date would not survive a copy of the prefix."""
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return "no file"
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()} {checksum:08x}"


@dataclass(frozen=True)
class Manifest:
    """What a prefix holds of kitlock's. Two targets may list the same file."""

    targets: Mapping[str, Files]
    #: What a run that did not finish may have left in place of the targets' files.
    unfinished: tuple[Files, ...] = ()

    @classmethod
    def read(cls, prefix: Path) -> Manifest:
        path = prefix / _MANIFEST
        if not os.path.lexists(path):
            return cls({})
        try:
            document = json.loads(path.read_bytes())
            manifest = cls(document["targets"], tuple(document["unfinished"]))
            if document["format"] == _FORMAT and all(_is_inside(name) for name in manifest.paths()):
                return manifest
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise InputError(
            f"{path} is damaged or from a newer kitlock, so kitlock cannot tell its own files from yours",
            hint="choose another folder, or remove this one",
        )

    def write(self, prefix: Path) -> None:
        document = {"format": _FORMAT, "targets": self.targets, "unfinished": self.unfinished}
        write_atomically(prefix / _MANIFEST, json.dumps(document, indent=0))

    def paths(self) -> set[str]:
        return {path for files in self._lists() for path in files.keys()}  # noqa: SIM118  It must be a mapping.

    def owns(self, prefix: Path, path: str) -> bool:
        """Whether there is a file at the path that is as kitlock left it."""
        known = [files[path] for files in self._lists() if path in files]
        return bool(known) and os.path.lexists(prefix / path) and fingerprint(prefix / path) in known

    def _lists(self) -> Iterable[Files]:
        return (*self.targets.values(), *self.unfinished)


def _is_inside(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")
