"""Questions about the user's terminal, and small changes to it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import termios
import tty
from collections.abc import Iterator


def is_foreground(descriptor: int) -> bool:
    """Whether a descriptor is kitlock's controlling terminal, and kitlock's job has it."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return False


def can_be_proxied() -> bool:
    """Whether all three streams are the terminal, and no other proxy, such as one of `make -j`, has made it raw."""
    return all(map(is_foreground, (0, 1, 2))) and bool(termios.tcgetattr(0)[tty.OFLAG] & termios.OPOST)


def gets_ctrl_c() -> bool:
    """Whether Ctrl-C at a terminal would reach kitlock's process group, wherever its streams lead."""
    with contextlib.suppress(OSError), _controlling_terminal() as descriptor:
        return is_foreground(descriptor)
    return False


def copy_window_size(source: int, target: int) -> None:
    """The kernel sends SIGWINCH to the target's foreground job if this changes its size."""
    with contextlib.suppress(OSError):  # The terminal may have hung up.
        fcntl.ioctl(target, termios.TIOCSWINSZ, fcntl.ioctl(source, termios.TIOCGWINSZ, bytes(8)))


def take(descriptor: int) -> None:
    """Make the caller's process group the terminal's foreground job."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    try:
        os.tcsetpgrp(descriptor, os.getpgrp())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def reclaim() -> None:
    """Take the terminal from a job that no longer exists. A shell that is killed cannot give it back."""
    with contextlib.suppress(OSError), _controlling_terminal() as descriptor:
        try:
            os.killpg(os.tcgetpgrp(descriptor), 0)
        except ProcessLookupError:
            take(descriptor)


@contextlib.contextmanager
def _controlling_terminal() -> Iterator[int]:
    with open(os.ctermid(), "rb", buffering=0) as file:
        yield file.fileno()
