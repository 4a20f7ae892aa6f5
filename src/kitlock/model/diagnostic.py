"""A fault, and what the user can do about it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.model.cause import Cause
from kitlock.model.command_line import kitlock_argv
from kitlock.model.options import Options
from kitlock.model.plan import Fix


@dataclass(frozen=True)
class Rebuild:
    """`kitlock build` with the same options, and perhaps more."""

    why: str
    #: Flags of `build` that are not among the shared options.
    flags: tuple[str, ...] = ()
    #: For the project's build tool.
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    """A command to run first, such as `git submodule update --init`."""

    argv: tuple[str, ...]
    why: str = ""


@dataclass(frozen=True)
class SourceEdit:
    """A change that the user has to make to a file."""

    file: Path
    line: int | None
    change: str


@dataclass(frozen=True)
class Advice:
    """A suggestion in plain text."""

    text: str


#: A `Fix` is the same build with changed options, or an install.
Suggestion = Fix | Rebuild | Command | SourceEdit | Advice


@dataclass(frozen=True)
class Diagnostic:
    """One fault in the toolchain, the project or its build."""

    #: A stable id, such as `cxx-abi-mismatch`. It becomes the public `Cause.cause`.
    code: str
    summary: str
    #: A tool's own words, or the facts that show the fault.
    evidence: str = ""
    #: The document or file that says why this is a fault.
    source: str = ""
    suggestions: tuple[Suggestion, ...] = ()
    #: Where a log has the evidence, counted from 1.
    line: int | None = None

    @classmethod
    def advising(cls, code: str, summary: str, evidence: str, advice: str) -> Diagnostic:
        """A diagnostic whose one suggestion is plain text."""
        return cls(code, summary, evidence, suggestions=(Advice(advice),))


def to_cause(diagnostic: Diagnostic, options: Options, directory: Path | None, run_argv: Sequence[str] = ()) -> Cause:
    """The public form of a diagnostic, for a build of the project in `directory` with these options.

    With a `run_argv`, the build is that command of `kitlock run`.
    """
    return Cause(
        cause=diagnostic.code,
        summary=diagnostic.summary,
        fix="\n".join(render_suggestions(diagnostic.suggestions, options, directory, run_argv)),
        evidence=diagnostic.evidence,
        line=diagnostic.line,
        source=diagnostic.source,
    )


def render_suggestions(
    suggestions: Sequence[Suggestion], options: Options, directory: Path | None, run_argv: Sequence[str] = ()
) -> list[str]:
    """The text of each suggestion. Those that can be pasted into a shell come first."""
    commands = []
    prose = []
    for suggestion in suggestions:
        if isinstance(suggestion, Advice):
            prose.append(suggestion.text)
        elif isinstance(suggestion, SourceEdit):
            place = f"{suggestion.file}:{suggestion.line}" if suggestion.line else str(suggestion.file)
            prose.append(f"{place}: {suggestion.change}")
        else:
            command = shlex.join(_argv(suggestion, options, directory, run_argv))
            commands.append(f"{command}   # {suggestion.why}" if suggestion.why else command)
    return commands + prose


def _argv(
    suggestion: Fix | Rebuild | Command, options: Options, directory: Path | None, run_argv: Sequence[str]
) -> Sequence[str]:
    if isinstance(suggestion, Command):
        return suggestion.argv
    if isinstance(suggestion, Fix):
        options = options.with_fix(suggestion)
        if suggestion.install:
            return kitlock_argv("install", options, directory)
        suggestion = Rebuild(suggestion.why)
    options = replace(options, locked=False)
    if run_argv:
        return kitlock_argv("run", options, arguments=(*run_argv, *suggestion.arguments))
    return kitlock_argv("build", options, directory, suggestion.flags, suggestion.arguments)
