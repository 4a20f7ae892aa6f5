"""The `kitlock compat` command."""

from __future__ import annotations

import sys

import click

from kitlock.api.compat import compat
from kitlock.cli import json_output
from kitlock.cli.shared import PINS, shared_options
from kitlock.model.errors import ConflictError
from kitlock.model.install import title
from kitlock.model.options import Options
from kitlock.model.version import VersionRange
from kitlock.report.text import columns, echo
from kitlock.util.fs import readable_working_folder


@click.command("compat")
@click.option("--tf", "tensorflow", metavar="VERSION", required=True, help="The TensorFlow release to build.")
@shared_options(*PINS, "offline")
def command(tensorflow: str, options: Options, as_json: bool) -> None:
    """Say whether versions go together, and which others would.

    The answer comes from kitlock's rules alone, whatever is installed here.

    \b
    Examples:
      kitlock compat --tf 2.15
      kitlock compat --tf 2.4.1 --cuda 11.1 --gcc 10.2
    """
    answer = compat(tensorflow, options, readable_working_folder())
    if as_json:
        json_output.emit(
            {
                "verdict": answer.verdict,
                "findings": [json_output.of_finding(finding) for finding in answer.findings],
                "advice": {kind: vars(advice) for kind, advice in answer.advice.items()},
                "breaks": [vars(known) for known in answer.breaks],
            }
        )
    else:
        echo(answer.verdict)
        for finding in answer.findings:
            label = f"known break {finding.rule}: " if finding.level == "curable" else ""
            echo(f"  {label}{finding.message}\n    source: {finding.source}")
        rows = [
            (title(kind), _in_words(advice.works), _in_words(advice.tested)) for kind, advice in answer.advice.items()
        ]
        if rows:
            echo("\n" + columns([("not pinned", "would work", "tested"), *rows], ""))
        if possible := [known for known in answer.breaks if not known.is_certain]:
            echo("\nknown breaks that depend on the machine, or on what is not pinned")
            for known in possible:
                echo(f"  {known.id}: {known.message}")
    if answer.verdict == "incompatible":
        sys.exit(ConflictError.exit_code)


def _in_words(versions: str | None) -> str:
    return VersionRange.parse(versions).in_words() if versions else "-"
