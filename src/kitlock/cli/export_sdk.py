"""The `kitlock export sdk` command."""

from __future__ import annotations

import click

from kitlock.api.sdk import export_sdk
from kitlock.cli import json_output, results
from kitlock.cli.shared import shared_options
from kitlock.model.options import Options
from kitlock.model.work import Event
from kitlock.report.progress import show_choices, showing_progress
from kitlock.report.text import echo


@click.command("sdk", short_help="Make a C and C++ prefix from the installed TensorFlow.")
@click.option("-o", "--output", metavar="DIR", required=True, help="The prefix to install in.")
@shared_options("python", "gcc", "clang", "cpu", "search", "offline", "dry-run")
def command(output: str, options: Options, dry_run: bool, as_json: bool) -> None:
    """Copy the installed TensorFlow's C and C++ libraries and headers to a prefix, with pkg-config and CMake files.

    Programs that use it need neither Python nor LD_LIBRARY_PATH. With --cpu, NVIDIA's libraries are left out.

    \b
    Examples:
      kitlock export sdk -o ~/tensorflow-sdk
      kitlock export sdk -o sdk --python ~/envs/tf/bin/python
    """
    with showing_progress() as show:

        def listener(event: Event) -> None:
            if event.plan:
                show_choices(event.plan)  # There is no project, and no device to build for.
            else:
                show(event)

        sdk = export_sdk(output, options, dry_run=dry_run, listener=listener)
    if as_json:
        json_output.emit(
            {
                "prefix": sdk.prefix,
                "dry_run": dry_run,
                "selected": json_output.of_selected(sdk.plan),
                "libraries": sdk.libraries,
                "files": sdk.files,
                "programs": sdk.programs,
                "notes": sdk.plan.notes,
                "warnings": sdk.warnings,
            }
        )
    elif dry_run:
        for file in (*sdk.libraries, *sdk.files):
            echo(f"would write {file}")
    else:
        results.show_prefix(sdk.prefix, str(sdk.plan.selected["tensorflow"].version), sdk.programs)
