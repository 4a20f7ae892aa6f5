"""The program's entry point. It imports next to nothing before it is ready for signals."""

import gc
import os
import sys

from kitlock.util.signals import hold_signals


def main() -> None:
    hold_signals()  # Until the run can report one.
    _restart_in_utf8_mode()
    try:
        _run(sys.argv[1:])
    finally:
        gc.freeze()  # Spares the collection at exit.


def _run(arguments: list[str]) -> None:
    from kitlock.cli import outcome, quick_scan

    if options := quick_scan.parse(arguments):
        sys.exit(outcome.run(lambda: quick_scan.emit_inventory(options), arguments))
    from kitlock.cli.group import kitlock

    kitlock(prog_name="kitlock")


def _restart_in_utf8_mode() -> None:
    """Treat paths as UTF-8 in every locale, so that they mean the same in the lock, the settings and the sources."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
