"""The `kitlock explain` command."""

from __future__ import annotations

import sys

import click

from kitlock.api.explain import explain
from kitlock.cli import json_output
from kitlock.cli.failures import format_cause
from kitlock.cli.shared import PINS, PLACES, shared_options
from kitlock.model.errors import InputError
from kitlock.model.options import Options
from kitlock.report.text import echo
from kitlock.util.fs import readable_working_folder


@click.command("explain")
@click.argument("log", metavar="LOG|-")
@shared_options(*PINS, *PLACES)
def command(log: str, options: Options, as_json: bool) -> None:
    """Name the cause of a failed build, and the fix on this machine.

    \b
    Examples:
      kitlock explain build.log
      bazel build //... 2>&1 | kitlock explain -
    """
    if log == "-" and sys.stdin is None:
        raise InputError("standard input is closed")
    answer = explain(sys.stdin.buffer if log == "-" else log, options, readable_working_folder())
    if as_json:
        error = {"line": answer.first_error_line, "text": answer.first_error} if answer.first_error else None
        json_output.emit({"findings": [json_output.of_cause(cause) for cause in answer.findings], "first_error": error})
    elif answer.findings:
        echo("\n\n".join(format_cause(cause) for cause in answer.findings))
    elif answer.first_error:
        echo(f"No known toolchain problem. The first error is:\n  line {answer.first_error_line}: {answer.first_error}")
    else:
        echo("No error was found in this log.")
