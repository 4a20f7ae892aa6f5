from __future__ import annotations

import click

from kitlock.cli.export_conda import command as conda
from kitlock.cli.export_easybuild import command as easybuild

command = click.Group(
    "export",
    commands=[easybuild, conda],
    help="Hand the chosen toolchain to another tool.",
)
