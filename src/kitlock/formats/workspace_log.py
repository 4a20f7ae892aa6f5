"""Reading the file of Bazel's `--experimental_workspace_rules_log_file`, which says what each repository rule did.

It is a sequence of protocol buffers, each after its length. Their schema is Bazel's workspace_log.proto.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kitlock.model.downloads import Download, parse_checksum

# The field numbers of WorkspaceEvent.
_CONTEXT = 2
_EXECUTE = 3
#: Those of DownloadEvent and DownloadAndExtractEvent, each with the number of its own `integrity`.
_DOWNLOADS = {4: 5, 5: 6}
# The field numbers inside those events.
_URL = 1
_ARGUMENTS = 2
_SHA256 = 3

_VARINT = 0
#: `repository @name`, and before Bazel 6 `//external:name`.
_REPOSITORY = re.compile(r"(?:repository @@?|//external:)([\w.~+-]+)")


@dataclass
class Activity:
    """What the rule of one repository did, or tried to do."""

    downloads: list[Download] = field(default_factory=list)
    commands: list[tuple[str, ...]] = field(default_factory=list)


def parse_workspace_log(data: bytes) -> dict[str, Activity]:
    """Return the activity of each repository, by its name. An event that an interruption cut short is left out."""
    activities: dict[str, Activity] = {}
    for message in _messages(data):
        event = _fields(message)
        match = _REPOSITORY.fullmatch(_text(event, _CONTEXT))
        if match is None:
            continue
        activity = activities.setdefault(match[1], Activity())
        for command in event.get(_EXECUTE, ()):
            activity.commands.append(_texts(_fields(command), _ARGUMENTS))
        for number, integrity in _DOWNLOADS.items():
            for attempt in map(_fields, event.get(number, ())):
                checksum = parse_checksum(_text(attempt, _SHA256), _text(attempt, integrity))
                download = Download(match[1], _texts(attempt, _URL), checksum)
                if download not in activity.downloads:  # Bazel starts a rule again whenever it lacks a file.
                    activity.downloads.append(download)
    return activities


def _messages(data: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(data):
        length, start = _varint(data, position)
        position = start + length
        if position <= len(data):
            yield data[start:position]


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """Return the strings and the nested messages by their field numbers. The schema's only other type is the varint."""
    fields: dict[int, list[bytes]] = {}
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        value, position = _varint(message, position)
        if key & 7 != _VARINT:
            fields.setdefault(key >> 3, []).append(message[position : position + value])
            position += value
    return fields


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Return a number, and the position after it. That is past the end if the number is cut short."""
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, start + index + 1
    return 0, len(data) + 1


def _texts(fields: dict[int, list[bytes]], number: int) -> tuple[str, ...]:
    return tuple(os.fsdecode(value) for value in fields.get(number, ()))


def _text(fields: dict[int, list[bytes]], number: int) -> str:
    return "".join(_texts(fields, number))
