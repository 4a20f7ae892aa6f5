"""Running the user's own command as a shell would, while keeping a copy of what it prints."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.util.foreground import terminal
from kitlock.util.foreground.command import Command
from kitlock.util.foreground.family import Family, marked
from kitlock.util.foreground.forwarding import Forwarder, collecting_signals
from kitlock.util.foreground.proxy import ProxiedCommand
from kitlock.util.foreground.relay import OutputLog, Relay, destinations
from kitlock.util.process import log_start, terminated_with_kitlock

_POLL_SECONDS = 0.05
#: After an interrupt, a reader that has stalled is not waited for any longer than this.
_SECONDS_TO_FLUSH = 2


@dataclass(frozen=True)
class ForegroundResult:
    """How a command ended."""

    #: As a shell gives it: 128 + N after signal N.
    status: int
    #: The signal with which the user, the terminal or a scheduler ended the run.
    interrupted_by: signal.Signals | None = None


def run_in_foreground(
    argv: Sequence[str], *, environ: Mapping[str, str], cwd: Path, log_file: Path | None, stdout_to_stderr: bool = False
) -> ForegroundResult:
    """Run a command with kitlock's terminal, streams and signals. Raises OSError if it cannot start.

    Its output is copied to `log_file`. Without one, the command writes to kitlock's streams itself.
    """
    log_start(argv, cwd)
    environ = marked(environ)
    # This comes before any file is opened, since that would take the number of a closed stream.
    stdout, stderr = destinations(stdout_to_stderr)
    # Only the main thread gets signals, without which it could not be sure to restore the terminal.
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_proxied = log_file is not None and is_main_thread and terminal.can_be_proxied()

    with contextlib.ExitStack() as stack:
        relays: list[Relay] = []
        if log_file is not None:
            output_log = stack.enter_context(contextlib.closing(OutputLog(log_file)))
            for destination in dict.fromkeys([stderr] if is_proxied else [stdout, stderr]):
                relays.append(stack.enter_context(contextlib.closing(Relay(destination, output_log))))

        with collecting_signals() as received:
            if is_proxied:
                command: Command = ProxiedCommand(argv, environ, cwd, relays[0])
            elif relays:
                command = Command(argv, environ, cwd, stdout=relays[0].inlet, stderr=relays[-1].inlet)
            elif stdout_to_stderr:
                command = Command(argv, environ, cwd, stdout=subprocess.DEVNULL if stderr is None else stderr)
            else:
                command = Command(argv, environ, cwd)
            stack.callback(command.close)
            result = _supervise(command, Family(command.pid, environ), relays, received)

        for relay in relays:
            relay.finish(_SECONDS_TO_FLUSH if result.interrupted_by else None)
    return result


def _supervise(
    command: Command, family: Family, relays: Sequence[Relay], received: list[signal.Signals]
) -> ForegroundResult:
    """Wait for the command to end. After an interrupt, stop whatever it has left."""
    target = command.pid if command.group == os.getpgrp() else -command.group
    try:
        with terminated_with_kitlock(target), contextlib.closing(Forwarder(command, family)) as forwarder:
            for relay in relays:
                relay.start()
            status = None
            while status is None:
                status = command.wait(_POLL_SECONDS)
                forwarder.forward(received)
                for relay in relays:
                    relay.follow_window_size()
            interrupted_by = forwarder.interruption(status)
            if interrupted_by:
                family.stop()
    except BaseException:
        family.stop()
        raise
    return ForegroundResult(status, interrupted_by)
