"""The `kitlock configure` command."""

from __future__ import annotations

import click

from kitlock.api.build import configure
from kitlock.cli import json_output, results
from kitlock.cli.shared import EVERYTHING, PROFILE, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress


@click.command("configure")
@click.argument("directory", default=".", metavar="[DIR]")
@shared_options(*EVERYTHING, *PROFILE, "vendor")
def command(directory: str, options: Options, dry_run: bool, as_json: bool) -> None:
    """Choose a toolchain, and write kitlock.lock and the project's configuration.

    \b
    Examples:
      kitlock configure
      kitlock configure my_ops --cuda 12 --gpu-arch 7.5,8.6
    """
    with showing_progress() as listener:
        result = configure(directory, options, dry_run=dry_run, listener=listener)
    if as_json:
        json_output.emit(results.as_document(result, dry_run))
    else:
        results.show_files(result, dry_run)
