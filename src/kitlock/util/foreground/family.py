"""All the processes that a command has started, even those that have left its group, its session or their parent."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

#: Has a word for each run that a process is part of, the innermost last.
MARKER = "KITLOCK_RUN_ID"
_SECONDS_TO_TERMINATE = 2
_SECONDS_TO_DIE = 2


def marked(environ: Mapping[str, str]) -> dict[str, str]:
    """Return these variables with the mark of a new run."""
    return {**environ, MARKER: " ".join([*environ.get(MARKER, "").split(), os.urandom(8).hex()])}


class Family:
    """A command and its descendants. An orphan is known by its mark, and one without the mark by its parent."""

    def __init__(self, pid: int, environ: Mapping[str, str]) -> None:
        """`environ` is the command's, from `marked`."""
        self._pid: int | None = pid
        self._mark = environ[MARKER].split()[-1]
        self._known: list[psutil.Process] = []

    def find(self) -> list[psutil.Process]:
        """Return the living members, and remember them in case they lose their parents."""
        import psutil

        members = [process for process in self._known if process.is_running()]
        children: dict[int, list[psutil.Process]] = {}
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):  # It has ended, or is another user's.
                children.setdefault(process.ppid(), []).append(process)
                if process.pid == self._pid or self._mark in process.environ().get(MARKER, ""):
                    members.append(process)
        self._pid = None  # Once the command has ended, another process may get its number.
        for member in members:  # The list grows meanwhile.
            members += children.pop(member.pid, [])
        self._known = []
        for member in dict.fromkeys(members):
            with contextlib.suppress(psutil.Error):
                if member.status() != psutil.STATUS_ZOMBIE:
                    self._known.append(member)
        return self._known

    def send(self, number: signal.Signals, except_group: int | None = None) -> None:
        """Signal every member outside one process group. A stopped one is continued, so that it can act."""
        import psutil

        for member in self.find():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(member.pid) != except_group:
                    member.send_signal(number)
                member.resume()

    def stop(self) -> None:
        """Ask every member to end, and kill those that do not."""
        self.send(signal.SIGTERM)
        kill_at = time.monotonic() + _SECONDS_TO_TERMINATE
        # One that is stuck in a driver, or has become another user's, cannot be killed.
        while self.find() and time.monotonic() < kill_at + _SECONDS_TO_DIE:
            if time.monotonic() > kill_at:
                self.send(signal.SIGKILL)
            time.sleep(0.02)
