"""The `kitlock export` command."""

from __future__ import annotations

import click

from kitlock.cli.export_conda import command as conda
from kitlock.cli.export_easybuild import command as easybuild
from kitlock.cli.export_sdk import command as sdk
from kitlock.cli.verbose import verbose_option


@click.group("export", commands=[easybuild, conda, sdk])
@verbose_option
def command() -> None:
    """Write the chosen toolchain as an EasyBuild recipe or a conda environment, or make a C and C++ SDK."""
