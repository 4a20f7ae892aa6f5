"""Starting a command as a shell does, in kitlock's own process group."""

from __future__ import annotations

import errno
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kitlock.util.foreground import terminal


class Command:
    """A running command. Creating one raises OSError if it cannot start."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str], cwd: Path, **options: Any) -> None:
        """`options` are those of `Popen`."""
        # Inherited descriptors stay open, since make's jobserver is a pair of them.
        options.update(env=environ, cwd=cwd, close_fds=False)
        program = _find(argv[0], environ, cwd)
        try:
            self._popen = subprocess.Popen(argv, executable=program, **options)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            self._popen = subprocess.Popen(["/bin/sh", program, *argv[1:]], **options)  # A script without `#!`.
        self.pid = self._popen.pid
        self.group = os.getpgrp()
        #: When the user pressed Ctrl-C, by `time.monotonic`, unless they are known to have typed more since.
        self.ctrl_c_at: float | None = None

    def wait(self, seconds: float) -> int | None:
        """Return the status as a shell gives it, or None if the command is still running."""
        try:
            return shell_status(self._popen.wait(seconds))
        except subprocess.TimeoutExpired:
            return None

    def close(self) -> None:
        """Leave the terminal usable, once the command has ended."""
        self._popen.poll()
        terminal.reclaim()


def shell_status(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode


def _find(name: str, environ: Mapping[str, str], cwd: Path) -> str:
    """Return the file that a command's name stands for. If there is none, starting the name itself says why."""
    if "/" in name:
        return name
    folders = [str(cwd.absolute() / folder) for folder in os.get_exec_path(environ)]
    return shutil.which(name, path=os.pathsep.join(folders)) or name
