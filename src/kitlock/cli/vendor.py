"""The `kitlock vendor` command."""

from __future__ import annotations

import click

from kitlock.api.vendor import list_downloads, vendor
from kitlock.cli import json_output
from kitlock.cli.build import WithToolArguments
from kitlock.cli.shared import EVERYTHING, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress
from kitlock.report.text import echo, echo_labelled
from kitlock.util.text import format_size


@click.command("vendor", cls=WithToolArguments)
@click.argument("directory", default=".", metavar="[DIR] [-- ARGS]")
@click.option("-o", "--output", metavar="BUNDLE", help="The folder to fill. [default: the vendor setting]")
@click.option("--list", "lists", is_flag=True, help="Only print names, addresses and checksums. Needs no network.")
@shared_options(*EVERYTHING, "target")
def command(
    directory: str,
    arguments: tuple[str, ...],
    output: str | None,
    lists: bool,
    options: Options,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Gather what a Bazel build downloads, for a machine with no network.

    Give it the options and ARGS of the build that the bundle is for.

    \b
    Examples:
      kitlock vendor -o ../bundle
      kitlock build --offline --vendor ../bundle
      kitlock vendor --list
    """
    if lists:
        _show_list(directory, output, as_json)
        return
    with showing_progress() as listener:
        result = vendor(directory, options, output=output, arguments=arguments, dry_run=dry_run, listener=listener)
    if as_json:
        selected = json_output.of_selected(result.plan)
        json_output.emit({"bundle": result.bundle, "dry_run": dry_run, "selected": selected, "files": result.files})
    elif dry_run:
        echo(f"would gather the downloads in {result.bundle}")
    else:
        size = format_size(sum(file.stat().st_size for file in result.files))
        noun = "file" if len(result.files) == 1 else "files"
        echo(f"gathered {len(result.files)} {noun} ({size}) in {result.bundle}")


def _show_list(directory: str, bundle: str | None, as_json: bool) -> None:
    downloads = list_downloads(directory, bundle)
    if as_json:
        rows = [
            {"name": item.repository, "urls": item.urls, "sha256": item.sha256, "checksum": item.checksum}
            for item in downloads
        ]
        json_output.emit({"downloads": rows})
        return
    for item in downloads:
        echo(" ".join([item.repository, item.sha256 or item.checksum or "-", *item.urls]))
    notes = ["`kitlock build --offline` names any address that only Bazel can work out"]
    if not downloads:
        notes.insert(0, "no download was found in the workspace's files")
    elif bundle is None:
        notes.insert(0, "downloads may declare further ones: put them in a FOLDER, and list again with -o FOLDER")
    for note in notes:
        echo_labelled("note", note)
