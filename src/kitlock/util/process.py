"""Running programs: `capture` collects the output of a short one, and `stream` yields the lines of a long one.

Each program runs in a session of its own. It has no terminal to ask questions on, and stopping it stops its children.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import re
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal

from kitlock.util.log import Logger
from kitlock.util.text import without_secrets

log = Logger(__name__)

Argv = Sequence[str | Path]
Ending = Literal["exited", "not_started", "timed_out", "too_much_output"]

_MAX_OUTPUT = 256 << 20
_MAX_LINE = 1 << 20
_POLL_MILLISECONDS = 50
_SECONDS_TO_STOP = 15


@dataclass(frozen=True)
class CommandResult:
    """How a program ended, and what it printed."""

    ending: Ending
    #: The exit status, or minus the number of the signal that killed it. None unless `ending` is "exited".
    status: int | None = None
    stdout: bytes = b""
    #: Empty unless it was kept apart from stdout.
    stderr: bytes = b""
    #: Why there is no status, in words that complete the sentence "The program ...".
    reason: str = ""
    #: The first word of the command.
    program: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def timed_out(self) -> bool:
        return self.ending == "timed_out"

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def abnormal_exit(self) -> str:
        """How the program ended, where its own output cannot say. Empty if it exited by itself."""
        if self.status is not None and self.status < 0:
            return f"was killed by signal {-self.status}"
        return self.reason


class Process:
    """A running program whose output `finish` collects. Creating one raises OSError if the program cannot start."""

    def __init__(
        self,
        argv: Argv,
        *,
        environ: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        takes_input: bool = False,
        separate_stderr: bool = False,
        shown: str = "",
        new_session: bool = True,
    ) -> None:
        """`shown` replaces the command in the debug log.

        Linux schedules each session as one group, within which niceness means nothing. Without `new_session` a
        program stays as nice as its caller, but stopping it does not stop its children.
        """
        self._new_session = new_session
        self._program = os.fspath(argv[0])
        self._name = os.path.basename(argv[0])
        self._started_at = time.monotonic()
        log_start(shown or argv, cwd)
        with _running.adding(self):
            self._popen = subprocess.Popen(
                argv,
                cwd=cwd,
                env=in_english(environ),
                stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if separate_stderr else subprocess.STDOUT,
                start_new_session=new_session,
            )

    def finish(
        self, *, stdin: bytes = b"", timeout: float | None = None, max_output: int = _MAX_OUTPUT
    ) -> CommandResult:
        """Give the program its input, wait for it to end, and stop whatever it has left running."""
        try:
            result = self._collect(stdin, timeout, max_output)
        finally:
            self.close()
        seconds = time.monotonic() - self._started_at
        log.debug("%s %s (%.2f s)", self._name, result.abnormal_exit or f"exited with {result.status}", seconds)
        return replace(result, program=self._program)

    def kill(self) -> None:
        """Stop the program and its children. Another thread may be in `finish` meanwhile."""
        if self._new_session:
            _signal_group(self._popen, signal.SIGKILL)
        else:
            self._popen.kill()

    def close(self) -> None:
        """Stop the program and discard its output. Does nothing after `finish`."""
        assert self._popen.stdout
        if not self._popen.stdout.closed:
            # A program that has gone cannot take the rest of its input.
            with contextlib.suppress(BrokenPipeError), self._popen:
                self.kill()
                _running.discard(self)

    def _collect(self, stdin: bytes, timeout: float | None, max_output: int) -> CommandResult:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        stdout, stderr = bytearray(), bytearray()
        buffers = {}
        poller = select.poll()
        for pipe, buffer in ((self._popen.stdout, stdout), (self._popen.stderr, stderr)):
            if pipe:
                buffers[pipe.fileno()] = buffer
                poller.register(pipe, select.POLLIN)
        unsent = memoryview(stdin)
        if self._popen.stdin:
            poller.register(self._popen.stdin, select.POLLOUT)

        while buffers:
            if time.monotonic() > deadline:
                return _timed_out(timeout, stdout, stderr)
            if len(stdout) + len(stderr) > max_output:
                return CommandResult("too_much_output", reason="prints without end")
            # A child that outlives the program holds the pipes open, so their end cannot be waited for.
            has_exited = self._popen.poll() is not None
            ready = poller.poll(0 if has_exited else _POLL_MILLISECONDS)
            if has_exited and not ready:
                break
            for descriptor, _ in ready:
                if descriptor not in buffers:
                    unsent = self._send(unsent, poller)
                elif chunk := os.read(descriptor, 1 << 16):
                    buffers[descriptor] += chunk
                else:
                    poller.unregister(descriptor)
                    del buffers[descriptor]
        try:
            status = self._popen.wait(None if timeout is None else max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            return _timed_out(timeout, stdout, stderr)
        return CommandResult("exited", status, bytes(stdout), bytes(stderr))

    def _send(self, unsent: memoryview, poller: select.poll) -> memoryview:
        """Write as much input as cannot block, and return the rest."""
        pipe = self._popen.stdin
        assert pipe
        try:
            unsent = unsent[os.write(pipe.fileno(), unsent[: select.PIPE_BUF]) :]
        except BrokenPipeError:
            unsent = memoryview(b"")
        if not unsent:
            poller.unregister(pipe)
            pipe.close()
        return unsent


class _RunningProcesses:
    """Stops at exit the programs that a thread still waits for. In their own sessions, Ctrl-C does not reach them."""

    def __init__(self) -> None:
        self._processes: dict[Process, int] = {}
        self._lock = threading.Lock()
        self._is_exiting = False

    @contextlib.contextmanager
    def adding(self, process: Process) -> Iterator[None]:
        """The block starts the program. It holds the lock meanwhile, so that `stop_all` cannot miss one."""
        with self._lock:
            if self._is_exiting:
                raise OSError(errno.ECANCELED, "kitlock is exiting")
            yield
            self._processes[process] = os.getpid()

    def discard(self, process: Process) -> None:
        with self._lock:
            self._processes.pop(process, None)

    def stop_all(self) -> None:
        with self._lock:
            self._is_exiting = True
            for process, parent in self._processes.items():
                if parent == os.getpid():  # A fork of the caller leaves them alone.
                    process.kill()


_running = _RunningProcesses()
atexit.register(_running.stop_all)


def in_english(environ: Mapping[str, str] | None) -> Mapping[str, str]:
    """These variables, or this process's, for a program whose messages kitlock reads. The rest of the locale stays."""
    environ = os.environ if environ is None else environ
    language = environ.get("LC_ALL") or environ.get("LC_MESSAGES") or environ.get("LANG") or "C"
    if re.match(r"(C|POSIX|en)($|[_.])", language) and not environ.get("LANGUAGE"):
        return environ
    english = {name: value for name, value in environ.items() if name != "LANGUAGE"}
    if everything := environ.get("LC_ALL"):  # It would overrule LC_MESSAGES.
        english = {name: value for name, value in english.items() if not name.startswith("LC_")}
        english["LANG"] = everything
    return {**english, "LC_MESSAGES": "C"}


def capture(
    argv: Argv,
    *,
    environ: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
    max_output: int = _MAX_OUTPUT,
    separate_stderr: bool = False,
    shown: str = "",
    new_session: bool = True,
) -> CommandResult:
    """Run a program to its end. A program that fails, hangs or cannot start gives a result, and no exception."""
    try:
        process = Process(
            argv,
            environ=environ,
            cwd=cwd,
            takes_input=bool(stdin),
            separate_stderr=separate_stderr,
            shown=shown,
            new_session=new_session,
        )
    except OSError as error:
        return not_started(argv, error)
    return process.finish(stdin=stdin, timeout=timeout, max_output=max_output)


def not_started(argv: Argv, error: OSError) -> CommandResult:
    """The result for a `Process` that could not be created."""
    log.debug("%s cannot start: %s", argv[0], error.strerror)
    return CommandResult("not_started", reason=f"cannot start: {error.strerror}", program=os.fspath(argv[0]))


class Stream:
    """The output of a running program, stderr included."""

    def __init__(self, popen: subprocess.Popen[bytes]) -> None:
        self._popen = popen

    def lines(self) -> Iterator[bytes]:
        pipe: IO[bytes] | None = self._popen.stdout
        assert pipe
        while line := pipe.readline(_MAX_LINE):
            yield line

    def wait(self) -> int:
        """The exit status, or minus the number of the signal that killed the program."""
        return self._popen.wait()


def stream(
    argv: Argv, *, environ: Mapping[str, str] | None = None, cwd: str | Path | None = None
) -> contextlib.AbstractContextManager[Stream]:
    """Start a long program, or raise OSError. It is stopped if the `with` block is left early, or kitlock is killed."""
    log_start(argv, cwd)
    popen = subprocess.Popen(
        argv,
        cwd=cwd,
        env=in_english(environ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    return _supervised(popen, os.path.basename(argv[0]))


@contextlib.contextmanager
def terminated_with_kitlock(target: int) -> Iterator[None]:
    """Send SIGTERM to a process, or to the group of a negative id, if kitlock is killed outright inside the block."""
    # The watcher's input closes when kitlock dies, and it stops the program before the next run meets it.
    watch = ["/bin/sh", "-c", 'read -r _; kill -s TERM -- "$1"; kill -s CONT -- "$1"', "sh", str(target)]
    with subprocess.Popen(
        watch, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd="/", env={}, start_new_session=True
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


@contextlib.contextmanager
def _supervised(popen: subprocess.Popen[bytes], name: str) -> Iterator[Stream]:
    with popen:
        try:
            with terminated_with_kitlock(-popen.pid):
                yield Stream(popen)
        finally:
            if popen.poll() is None:
                _signal_group(popen, signal.SIGTERM)
                try:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        popen.communicate(timeout=_SECONDS_TO_STOP)
                finally:  # A second Ctrl-C ends the wait.
                    _signal_group(popen, signal.SIGKILL)
    log.debug("%s exited with %s", name, popen.returncode)


def start_detached(
    argv: Argv, *, environ: Mapping[str, str] | None = None, cwd: str | Path | None = None, pass_fds: Sequence[int] = ()
) -> None:
    """Start a program that may outlive kitlock, and discard its output. Raises OSError if no shell can start.

    It stays in kitlock's session, so that it can give way to the user's other programs by being nice.
    """
    log_start(argv, cwd)
    # The shell exits at once, so the program is nobody's child and is never waited for.
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *argv],
        cwd=cwd,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=pass_fds,
        check=False,
    )


def _timed_out(timeout: float | None, stdout: bytearray, stderr: bytearray) -> CommandResult:
    return CommandResult("timed_out", None, bytes(stdout), bytes(stderr), f"did not end within {timeout:g} s")


def _signal_group(popen: subprocess.Popen[bytes], number: int) -> None:
    # The group may be empty by now. macOS raises the second error for a group of zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(popen.pid, number)


def log_start(command: str | Argv, cwd: str | Path | None) -> None:
    """Show a command under `-v`, without its secrets."""
    if not isinstance(command, str):
        command = shlex.join(os.fspath(word) for word in command)
    place = "" if cwd in (None, "/") else f" (in {cwd})"
    log.debug("running %s%s", without_secrets(command), place)
