"""How every run of the command ends: with a message, an exit status and, under `--json`, exactly one object."""

from __future__ import annotations

import contextlib
import errno
import io
import sys
from collections.abc import Callable, Iterator, Sequence

from kitlock.cli import json_output
from kitlock.model.errors import KitlockError
from kitlock.report.endings import InterruptError, as_kitlock_errors
from kitlock.report.streams import guarded_streams
from kitlock.util.signals import release_signals, unwinding_on_signals


def run(command: Callable[[], object], arguments: Sequence[str]) -> int:
    """Run a command, which may return or exit with a status, and return the exit status."""
    try:
        with guarded_streams() as stdout, unwinding_on_signals():
            if _asks_for_json(arguments):
                status = _run_for_json(command)
            else:
                with json_output.collecting():
                    status = _run_reporting(command)
            sys.stdout.flush()
            if stdout.error is None:
                return status
            if stdout.error.errno != errno.EPIPE:  # A reader such as `head` has seen all that it wants.
                _show_error(f"cannot write to standard output: {stdout.error.strerror}")
            return status or KitlockError.exit_code
    except KeyboardInterrupt as interrupt:  # It came while the outcome was being printed.
        return InterruptError(interrupt).exit_code


@contextlib.contextmanager
def expected_errors(*passing: type[Exception]) -> Iterator[None]:
    """Raise only kitlock's errors and the `passing` ones."""
    with as_kitlock_errors("the same command with -v", passing=passing):
        yield


def _asks_for_json(arguments: Sequence[str]) -> bool:
    """Whether `--json` is among kitlock's own arguments. A usage error may keep click from ever reaching it."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return any(argument.partition("=")[0] == "--json" for argument in own)


def _run_for_json(command: Callable[[], object]) -> int:
    """Print only the last object that the run makes, so that a late error takes the place of its result."""
    with json_output.collecting() as documents, contextlib.redirect_stdout(io.StringIO()) as printed:
        status = _run_reporting(command)
        if not documents:  # As after `--help`.
            json_output.emit({"text": printed.getvalue()})
    sys.stdout.write(f"{documents[-1]}\n")
    return status


def _run_reporting(command: Callable[[], object]) -> int:
    try:
        with expected_errors():
            release_signals()
            status = command()
    except SystemExit as exit_:
        status = exit_.code
    except KitlockError as error:
        _show_error(str(error), error.hint)
        json_output.emit(json_output.of_error(str(error), error.hint))
        status = error.exit_code
    return status if isinstance(status, int) else 0


def _show_error(message: str, hint: str = "") -> None:
    from kitlock.report.text import echo_labelled  # It imports click, which `quick_scan` does without.

    echo_labelled("error", message)
    if hint:
        echo_labelled("hint", hint)
