"""The file in which the drivers record what they have changed and made, for kitlock to read when the build ends."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from kitlock.model.version import Version
from kitlock.model.work import DriverChange
from kitlock.sources.port.results import Blocker

#: Names the journal. Without it, as in a shell that `kitlock env` has set up, the drivers record nothing.
VARIABLE = "KITLOCK_JOURNAL"
RecordType = Literal["change", "status", "library", "blocker"]
#: Between a record's type, file and text. A null byte ends it. `rewrite.sh` writes the same format.
SEPARATOR = "\x1f"


def append(record_type: RecordType, file: Path, text: str) -> None:
    """Add a record to the running build's journal. One write keeps it apart from those of parallel compilers."""
    journal = os.environ.get(VARIABLE)
    if journal and os.access(journal, os.W_OK):
        with open(journal, "ab", buffering=0) as stream:
            stream.write(os.fsencode(SEPARATOR.join([record_type, str(file), text]) + "\0"))


def append_blocker(blocker: Blocker) -> None:
    versions = {"last_version": blocker.last_version, "first_version": blocker.first_version}
    append("blocker", blocker.file, json.dumps(asdict(blocker) | versions, default=str))


@dataclass(frozen=True)
class Journal:
    """A journal whose first `start` bytes are from earlier builds."""

    path: Path
    start: int = 0

    def changes(self) -> tuple[DriverChange, ...]:
        """Return each kind of change that this build's drivers made, with the files that they made it for."""
        files_by_text: dict[str, dict[Path, None]] = {}
        for file, text in self._records("change", self.start):
            files_by_text.setdefault(text, {})[file] = None
        return tuple(DriverChange(text, tuple(files)) for text, files in files_by_text.items())

    def libraries(self) -> list[Path]:
        """Return the shared libraries that any of the builds has linked against TensorFlow."""
        return list(dict.fromkeys(file for file, _ in self._records("library", 0)))

    def failures(self) -> list[Path]:
        """Return the files for which this build's last call of a driver has failed."""
        return [file for file, status in dict(self._records("status", self.start)).items() if status != "0"]

    def blockers(self) -> list[Blocker]:
        """Return the code that this build's drivers could not port."""
        blockers = []
        for file, text in dict.fromkeys(self._records("blocker", self.start)):
            fields = json.loads(text)
            for name in ("last_version", "first_version"):
                fields[name] = Version.find(fields[name] or "")
            blockers.append(Blocker(**fields | {"file": file}))
        return blockers

    def _records(self, wanted: RecordType, start: int) -> Iterator[tuple[Path, str]]:
        content = self.path.read_bytes()[start:] if self.path.is_file() else b""
        # What follows the last null byte is from a driver that was killed.
        for record in os.fsdecode(content).split("\0")[:-1]:
            record_type, _, rest = record.partition(SEPARATOR)
            file, _, text = rest.partition(SEPARATOR)
            if record_type == wanted:
                yield Path(os.path.normpath(file)), text
