"""Passing the signals that kitlock gets on to a command, unless it has had them too."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator

from kitlock.util.foreground import terminal
from kitlock.util.foreground.command import Command, shell_status
from kitlock.util.foreground.family import Family

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FORWARDED = (*_ENDING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_SECONDS_TO_END = 5.0
#: `timeout`, and a terminal that closes, each send their one signal twice.
_SECONDS_BETWEEN_SIGNALS = 0.5


@contextlib.contextmanager
def collecting_signals() -> Iterator[list[signal.Signals]]:
    """Yield a list to which signals are added as they come. One that is ignored, as under nohup, stays so."""
    received: list[signal.Signals] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        for number in _FORWARDED:
            if is_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous = signal.signal(number, lambda number, _: received.append(signal.Signals(number)))
                stack.callback(signal.signal, number, previous)
        yield received


class Forwarder:
    """Decides who gets each signal, and when a command that does not end is killed."""

    def __init__(self, command: Command, family: Family) -> None:
        self._command = command
        self._family = family
        self._witness = _Witness()
        self._ended_by: signal.Signals | None = None
        self._ended_at = 0.0
        self._last_ctrl_c: float | None = None

    def forward(self, received: list[signal.Signals]) -> None:
        """Take the signals from the list and act on them. Call it regularly, even with none."""
        if received:
            sent_to_group = self._witness.signal_seen()
            while received:
                number = received.pop(0)
                self._forward(number, os.getpgrp() if number == sent_to_group else None)
        if self._command.ctrl_c_at not in (None, self._last_ctrl_c):
            self._last_ctrl_c = self._command.ctrl_c_at
            self._family.find()  # While the children still have their parents.
        if self._ended_by and time.monotonic() > self._ended_at + _SECONDS_TO_END:
            self._family.send(signal.SIGKILL)

    def _forward(self, number: signal.Signals, signalled_group: int | None) -> None:
        has_had_it = signalled_group == self._command.group
        if number not in _ENDING:
            if not has_had_it:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(self._command.pid, number)
        elif number == signal.SIGINT and has_had_it and terminal.gets_ctrl_c():
            # What Ctrl-C means is up to the command: a debugger or a prompt carries on.
            self._command.ctrl_c_at = time.monotonic()
        elif self._ended_by is None:
            self._family.send(number, except_group=signalled_group)
            self._ended_by = number
            self._ended_at = time.monotonic()
        elif time.monotonic() > self._ended_at + _SECONDS_BETWEEN_SIGNALS:
            self._family.send(signal.SIGKILL)

    def interruption(self, status: int) -> signal.Signals | None:
        """Return the signal that ended the command. A Ctrl-C after which it went on to succeed does not count."""
        pressed_at = self._command.ctrl_c_at
        if self._ended_by or pressed_at is None:
            return self._ended_by
        return signal.SIGINT if status or time.monotonic() < pressed_at + _SECONDS_TO_END else None

    def close(self) -> None:
        self._witness.close()


class _Witness:
    """An idle process in kitlock's group. If a signal ends it, the whole group got that signal, and not kitlock alone.

    A handler in Python is not told who sent a signal, and macOS has no `sigwaitinfo`.
    """

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        # The trap keeps SIGQUIT from dumping core.
        self._popen = subprocess.Popen(
            ["/bin/sh", "-c", "trap 'exit 131' QUIT; while read -r _; do echo; done"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
        )

    def signal_seen(self) -> int | None:
        """Return the first signal that the group has had since the last call."""
        question, answer = self._popen.stdin, self._popen.stdout
        assert question and answer
        with contextlib.suppress(BrokenPipeError):
            question.write(b"\n")
        if not select.select([answer], [], [], _SECONDS_TO_END)[0] or answer.read(1):
            return None
        number = shell_status(self._popen.wait()) - 128
        self.close()
        self._start()
        return number

    def close(self) -> None:
        with self._popen:
            self._popen.kill()
