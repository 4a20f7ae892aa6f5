"""The `kitlock build` command."""

from __future__ import annotations

import click

from kitlock.api.build import build
from kitlock.cli import json_output, results
from kitlock.cli.shared import EVERYTHING, PROFILE, TARGET, shared_options
from kitlock.model.options import Options
from kitlock.report.progress import showing_progress


class WithToolArguments(click.Command):
    """Keeps what follows `--` apart, so that it is never taken for DIR."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        tool_arguments = tuple(args[end + 1 :])
        rest = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = tool_arguments
        return rest


@click.command("build", cls=WithToolArguments)
@click.argument("directory", default=".", metavar="[DIR] [-- ARGS]")
@click.option("--no-preflight", is_flag=True, help="Start a long build without trying the toolchain first.")
@click.option("--replace", is_flag=True, help="Put a library in its place even over a file that kitlock did not make.")
@shared_options(*EVERYTHING, *PROFILE, *TARGET, "jobs", "vendor")
def command(
    directory: str,
    arguments: tuple[str, ...],
    no_preflight: bool,
    replace: bool,
    options: Options,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Choose a toolchain, build the project, and verify that the result loads.

    ARGS go to the project's build tool.

    \b
    Examples:
      kitlock build
      kitlock build my_ops --python ~/envs/tf/bin/python --gpu-arch 8.6
      kitlock build --cuda-compiler clang -j 4
      kitlock build --debug --sanitize address,undefined
      kitlock build tensorflow --target lite --prefix ~/.local
    """
    with showing_progress() as listener:
        result = build(
            directory,
            options,
            arguments=arguments,
            dry_run=dry_run,
            preflight=not no_preflight,
            replace=replace,
            listener=listener,
        )
    if as_json:
        json_output.emit(results.as_document(result, dry_run))
    else:
        results.show_build(result, dry_run)
