"""The `kitlock env` command."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable

import click

from kitlock.api.build import environment
from kitlock.cli import json_output
from kitlock.cli.shared import EVERYTHING, PROFILE, refuse_folder_with_release, release_option, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress
from kitlock.report.text import echo_for_shell


def _fish(name: str, value: str) -> str:
    # fish keeps PATH as a list, and splits it at the colons itself.
    return "set -gx {} '{}';".format(name, re.sub(r"(['\\])", r"\\\1", value))


def _powershell(name: str, value: str) -> str:
    # PowerShell ends a string at a typographic quote too.
    return "$env:{} = '{}'".format(name, re.sub("(['\u2018-\u201b])", r"\1\1", value))


ASSIGNMENTS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": _fish,
    "powershell": _powershell,
}
_REMOVALS = {"sh": "unset {}", "fish": "set -e {};", "powershell": "$env:{} = $null"}


@click.command("env")
@click.argument("directory", required=False, metavar="[DIR]")
@click.option(
    "--format",
    "form",
    type=click.Choice([*ASSIGNMENTS, "json", "command"], case_sensitive=False),
    help="[default: sh]",
)
@release_option
@shared_options(*EVERYTHING, *PROFILE, "target", "vendor")
def command(
    directory: str | None, form: str | None, tensorflow: str | None, options: Options, dry_run: bool, as_json: bool
) -> None:
    """Print the build's environment variables, or a command that builds without kitlock.

    Nothing is written into the project.

    \b
    Examples:
      eval "$(kitlock env)"
      kitlock env my_ops --format command
      kitlock env --tf 1.14.0 --cuda 10.1 --mpi 3
    """
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    refuse_folder_with_release(directory, tensorflow)
    with showing_progress() as listener:
        found = environment(directory or ".", options, tensorflow=tensorflow, listener=listener)
    if as_json:
        json_output.emit_without_schema(dict(found.variables))
    elif form == "json":
        click.echo(json.dumps(dict(found.variables), indent=2))
    elif form == "command":
        echo_for_shell(found.command)
    else:
        shell = form or "sh"
        lines = [_REMOVALS[shell].format(name) for name in found.unset]
        lines += [ASSIGNMENTS[shell](name, value) for name, value in found.variables.items()]
        echo_for_shell("\n".join(lines))
