"""The `kitlock port` command."""

from __future__ import annotations

import os
import sys

import click

from kitlock.api.port import port
from kitlock.cli import json_output
from kitlock.cli.failures import format_cause
from kitlock.cli.shared import EVERYTHING, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress
from kitlock.report.text import echo, echo_labelled


@click.command("port")
@click.argument("directory", default=".", metavar="[DIR]")
@click.option("--write", is_flag=True, help="Edit the sources instead of printing the diff.")
@shared_options(*EVERYTHING)
def command(directory: str, write: bool, options: Options, dry_run: bool, as_json: bool) -> None:
    """Print the source changes that the chosen TensorFlow and CUDA need.

    It also edits build files that fix the path of a compiler or of Python.
    In a checkout of TensorFlow, it cures the known breaks that the chosen toolchain would meet.
    The diff is for `git apply`. The exit status is 1 if something is left that cannot be ported.

    \b
    Examples:
      kitlock port | git apply
      kitlock port tensorflow --gcc 13 --write
      kitlock port my_ops --python ~/envs/tf/bin/python --write
    """
    writes = write and not dry_run
    with showing_progress() as listener:
        result = port(directory, options, write=writes, listener=listener)
    if as_json:
        json_output.emit(
            {
                "directory": result.directory,
                "written": writes,
                "files": result.files,
                "places": result.places,
                "diff": os.fsdecode(result.diff),
                "findings": [json_output.of_cause(cause) for cause in result.findings],
            }
        )
    elif writes:
        for file in result.files:
            echo(f"ported {file}")
    else:
        click.echo(result.diff, nl=False)
    if not result.files and not result.findings:
        echo_labelled("note", "the sources need no change")
    for finding in result.findings:
        echo(f"\n{format_cause(finding)}", err=True)
    if result.findings:
        sys.exit(1)
