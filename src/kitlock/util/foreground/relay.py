"""Passing a command's output on as it comes, and copying it to a log."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import subprocess
import termios
import threading
import tty
from pathlib import Path

from kitlock.util.foreground.terminal import copy_window_size
from kitlock.util.log import Logger

log = Logger(__name__)

_MAX_LOG_BYTES = 64 << 20
#: The most that a pipe can hold. Whatever comes after this much, once the command has ended, is a daemon's.
_MAX_UNREAD_BYTES = 1 << 20


def destinations(stdout_to_stderr: bool) -> tuple[int | None, int | None]:
    """Return the descriptors for a command's stdout and stderr: the same if they are one place, None if closed."""
    files = {}
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            files[descriptor] = os.fstat(descriptor)
    stderr = 2 if 2 in files else None
    if stdout_to_stderr or (len(files) == 2 and os.path.samestat(files[1], files[2])):
        return stderr, stderr
    return 1 if 1 in files else None, stderr


class OutputLog:
    """A file with the start of the output, where the first error is. A full disk ends it, but not the command."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb", buffering=0)
        self._room = _MAX_LOG_BYTES
        self._lock = threading.Lock()

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._room > 0:
                room, self._room = self._room, 0
                with log.ignoring(OSError, doing=f"writing {self._file.name}"):
                    self._room = room - self._file.write(data[:room])

    def close(self) -> None:
        with self._lock:
            self._room = 0
            self._file.close()


class Relay:
    """A channel to one of kitlock's streams. A thread copies it, so that a stalled reader holds up no signal."""

    def __init__(self, destination: int | None, output_log: OutputLog) -> None:
        self._destination = destination
        self._log = output_log
        self._terminal = destination if destination is not None and os.isatty(destination) else None
        #: The command writes to `inlet`, and kitlock reads from `outlet`.
        self.outlet, self.inlet = os.pipe() if self._terminal is None else os.openpty()
        if self._terminal is not None:
            modes = termios.tcgetattr(self.inlet)
            modes[tty.OFLAG] &= ~termios.OPOST  # The real terminal turns the line ends.
            termios.tcsetattr(self.inlet, termios.TCSANOW, modes)
        os.set_blocking(self.outlet, False)
        self.follow_window_size()
        self._has_command_ended = False
        self._is_refused = False
        self._thread = threading.Thread(target=self._copy, name="relay", daemon=True)

    def start(self) -> None:
        """Begin to copy, now that the command has the inlet."""
        os.close(self.inlet)
        self._thread.start()

    def follow_window_size(self) -> None:
        if self._terminal is not None:
            copy_window_size(self._terminal, self.outlet)

    def finish(self, timeout: float | None) -> None:
        """Copy what the command wrote before it ended. A daemon may hold the inlet, so its end is not waited for."""
        self._has_command_ended = True
        self._thread.join(timeout)

    def close(self) -> None:
        self._has_command_ended = True
        if self._thread.ident is None:
            os.close(self.inlet)
        if not self._thread.is_alive() and not self._is_refused:
            os.close(self.outlet)

    def _copy(self) -> None:
        unread = _MAX_UNREAD_BYTES
        while unread >= 0:
            had_ended = self._has_command_ended
            if not select.select([self.outlet], [], [], 0 if had_ended else 0.05)[0]:
                if had_ended:
                    break
                continue
            try:
                data = os.read(self.outlet, 1 << 16)
            except BlockingIOError:  # Ctrl-C has discarded it.
                continue
            except OSError:  # Linux's way to say that a pty has no writer left.
                return
            if not data:
                return
            self._log.write(data)
            if not self._deliver(data):
                self._is_refused = True
                os.close(self.outlet)  # The command's next write gives it SIGPIPE.
                return
            if had_ended:
                unread -= len(data)
        self._discard_the_rest()

    def _deliver(self, data: bytes) -> bool:
        """Return False if the reader has gone or the disk is full, of which the command has to learn."""
        while data and self._destination is not None:
            try:
                data = data[os.write(self._destination, data) :]
            except BlockingIOError:  # Some CI runners make their pipes non-blocking.
                select.select([], [self._destination], [])
            except OSError as error:
                if self._terminal is None and error.errno != errno.EBADF:
                    return False
                self._destination = None
        return True

    def _discard_the_rest(self) -> None:
        """Leave a reader behind for as long as a daemon holds the inlet, or its next write would kill it."""
        os.set_blocking(self.outlet, True)
        with log.ignoring(OSError, doing="leaving a reader for a daemon's output"):
            subprocess.run(
                ["/bin/sh", "-c", "exec 3<&0; /bin/cat <&3 &"],
                stdin=self.outlet,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
                check=False,
            )
