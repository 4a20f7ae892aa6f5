"""Running a command on a terminal of its own, to which the user's keys are passed, as `script` does."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import select
import signal
import termios
import time
import tty
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from kitlock.util.foreground import terminal
from kitlock.util.foreground.command import Command, shell_status
from kitlock.util.foreground.relay import Relay


class ProxiedCommand(Command):
    """A command whose controlling terminal is a relay's pty. The user's terminal is raw while kitlock has it."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str], cwd: Path, relay: Relay) -> None:
        self._pty = relay.outlet
        self._modes = termios.tcgetattr(0)
        self._unsent = b""
        self._has_input = True
        termios.tcsetattr(relay.inlet, termios.TCSANOW, self._modes)
        self._stops, stop_writer = os.pipe()
        ids, id_writer = os.pipe()
        try:
            super().__init__(
                argv,
                environ,
                cwd,
                stdin=relay.inlet,
                stdout=relay.inlet,
                stderr=relay.inlet,
                start_new_session=True,
                preexec_fn=functools.partial(_become_a_job, id_writer, stop_writer),
            )
            # A script without `#!` is started twice, and the last start counts.
            self.pid = self.group = int(os.read(ids, 64).split()[-1])
        except BaseException:
            os.close(self._stops)
            raise
        finally:
            for descriptor in (ids, id_writer, stop_writer):
                os.close(descriptor)
        self._make_raw()

    def wait(self, seconds: float) -> int | None:
        readers = [self._stops]
        if self._make_raw() and self._has_input and not self._unsent:
            readers.append(0)
        readable, writable, _ = select.select(readers, [self._pty] if self._unsent else [], [], seconds)
        if self._stops in readable:
            if not os.read(self._stops, 1):
                return super().wait(seconds)
            self._suspend()
        elif 0 in readable:
            self._read_keys()
        elif writable:
            self._send_keys()
        return None

    def close(self) -> None:
        self._restore_modes()
        os.close(self._stops)
        super().close()

    def _read_keys(self) -> None:
        try:
            self._unsent = os.read(0, 4096)
            modes = termios.tcgetattr(self._pty)
        except BlockingIOError:
            return
        except (OSError, termios.error):  # One of the terminals has hung up.
            self._has_input = False
            return
        self._has_input = bool(self._unsent)
        is_ctrl_c = modes[tty.LFLAG] & termios.ISIG and self._unsent.endswith(modes[tty.CC][termios.VINTR])
        self.ctrl_c_at = time.monotonic() if is_ctrl_c else None

    def _send_keys(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._pty, self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # The command has closed its terminal.
            self._unsent = b""

    def _suspend(self) -> None:
        """Stop kitlock's job as the command has stopped, and continue the command after `fg` or `bg`."""
        self._restore_modes()
        os.killpg(os.getpgrp(), signal.SIGTSTP)
        self._make_raw()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, signal.SIGCONT)

    def _make_raw(self) -> bool:
        """Return whether kitlock has the terminal. No signal tells of `fg` after `bg`, so this is asked every time."""
        if not terminal.is_foreground(0):
            return False
        with contextlib.suppress(termios.error):
            if termios.tcgetattr(0)[tty.OFLAG] & termios.OPOST:
                tty.setraw(0, termios.TCSANOW)
        return True

    def _restore_modes(self) -> None:
        if terminal.is_foreground(0):
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._modes)


def _become_a_job(id_writer: int, stop_writer: int) -> None:
    """Between fork and exec, split into a session leader, which stays, and its foreground job, which goes on to exec.

    The command cannot lead the session itself: Ctrl-Z would not stop it, and its exit would hang up its daemons.
    """
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    if job := os.fork():
        _lead_session(job, stop_writer)
    os.write(id_writer, b" %d" % os.getpid())
    os.setpgid(0, 0)
    terminal.take(0)


def _lead_session(job: int, stop_writer: int) -> NoReturn:
    """Write a byte for each time that the job stops, and exit with its status."""
    status = 1
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # `Popen` returns only when every copy of its own pipe is closed.
        os.dup2(stop_writer, 1)
        for name in os.listdir("/dev/fd"):
            if int(name) > 1:
                os.closerange(int(name), int(name) + 1)
        while os.WIFSTOPPED(state := os.waitpid(job, os.WUNTRACED)[1]):
            os.write(1, b"z")
        status = shell_status(os.waitstatus_to_exitcode(state))
        terminal.take(0)
    finally:
        os._exit(status)
