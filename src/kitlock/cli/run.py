"""The `kitlock run` command."""

from __future__ import annotations

import shlex

import click

from kitlock.api.run import run
from kitlock.cli import json_output, results
from kitlock.cli.shared import EVERYTHING, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress
from kitlock.report.text import echo


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, metavar="[-- COMMAND]")
@shared_options(*EVERYTHING, "sanitize")
def command(arguments: tuple[str, ...], options: Options, dry_run: bool, as_json: bool) -> None:
    """Run a project's own build with the chosen toolchain, and verify the op libraries that it makes.

    The exit status is COMMAND's, or 1 if a library does not load. With no COMMAND, a shell is opened.

    \b
    Examples:
      kitlock run -- make -j 8
      kitlock run --gpu-arch 8.6 -- bash compile_ops.sh
      kitlock run --mpi -- pip wheel --no-build-isolation --no-deps horovod
    """
    with showing_progress() as listener:
        result = run(arguments, ".", options, dry_run=dry_run, stdout_to_stderr=as_json, listener=listener)
    if as_json:
        json_output.emit(results.as_document(result, dry_run))
    elif dry_run:
        results.show_files(result, dry_run)
        echo(f"would run {shlex.join(result.commands[0])}")
    else:
        # Standard output is the command's alone.
        results.show_verifications(result, err=True)
