from __future__ import annotations

import click

from kitlock.cli import export_conda, export_easybuild

command = click.Group(
    "export",
    commands=[export_easybuild.command, export_conda.command],
    help="Hand the chosen toolchain to another tool.",
)
