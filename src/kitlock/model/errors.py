"""Every error that the library raises, with the exit status that the CLI gives it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitlock.model.cause import Cause
    from kitlock.model.diagnostic import Diagnostic
    from kitlock.model.plan import Conflict


class KitlockError(Exception):
    """The base of kitlock's errors. `hint` says what to do next, where that is known."""

    exit_code = 1

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class BuildError(KitlockError):
    """A check, a build step or the verification failed. `details` quotes the tool's own words."""

    def __init__(
        self,
        message: str,
        *,
        details: str = "",
        log: Path | None = None,
        hint: str = "",
        diagnostics: Iterable[Diagnostic] = (),
    ) -> None:
        super().__init__(message, hint=hint)
        self.details = details
        self.log = log
        #: The faults that are known without reading the log.
        self.diagnostics = tuple(diagnostics)
        #: The diagnostics, then the causes that the log shows, the likeliest first.
        self.findings: tuple[Cause, ...] = ()


class CommandError(BuildError):
    """The command of `run` failed, was interrupted or could not start. `exit_code` is its status, as in a shell."""

    def __init__(
        self, message: str, *, exit_code: int, details: str = "", log: Path | None = None, hint: str = ""
    ) -> None:
        super().__init__(message, details=details, log=log, hint=hint)
        self.exit_code = exit_code


class InputError(KitlockError):
    """An option, a setting or a project file cannot be used."""

    exit_code = 2


class LockError(InputError):
    """`kitlock.lock` cannot be read, or is out of date where it must not be."""


class ConflictError(KitlockError):
    """No set of installs fits."""

    exit_code = 3

    def __init__(self, conflict: Conflict) -> None:
        super().__init__(conflict.summary)
        self.conflict = conflict


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a misspelt name."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"expected one of: {', '.join(names)}"
