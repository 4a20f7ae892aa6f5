"""The options that commands share, and the one place where errors become exit statuses."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from kitlock.model.errors import KitlockError
from kitlock.model.install import PINNABLE, title
from kitlock.model.options import Options

Command = Callable[..., None]

_FLAGS: dict[str, dict[str, Any]] = {
    **{kind: {"metavar": "PIN", "help": f"Use this {title(kind)}: a version, a range or a path."} for kind in PINNABLE},
    **{
        kind: {
            "metavar": "[PIN]",
            "is_flag": False,
            "flag_value": "*",
            "help": f"Build with {title(kind)}: any that fits, or a version, a range or a path.",
        }
        for kind in ("nccl", "tensorrt", "mpi")
    },
    "gpu-arch": {
        "metavar": "LIST",
        "multiple": True,
        "help": "Build for these GPUs: 8.6, sm_86, compute_86, 90a, native.",
    },
    "cpu": {"is_flag": True, "help": "Build without CUDA."},
    "search": {
        "metavar": "DIR",
        "multiple": True,
        "help": "Also look in DIR and its child folders (repeatable).",
    },
    "root": {"metavar": "DIR", "help": "Look at the machine unpacked at DIR instead of this one."},
    "locked": {"is_flag": True, "help": "Refuse to change kitlock.lock."},
    "offline": {"is_flag": True, "help": "Use nothing that has to be downloaded."},
    "dry-run": {"is_flag": True, "help": "Say what would be done, and write nothing."},
}
PINS = (*PINNABLE, "gpu-arch", "cpu")
PLACES = ("search", "root")
EVERYTHING = (*PINS, *PLACES, "locked", "offline", "dry-run")


def shared_options(*names: str) -> Callable[[Command], Command]:
    """Add these flags and `--json`. The command gets `options` and `as_json`, and its errors are reported."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def wrapper(**given: Any) -> None:
            archs = given.pop("gpu_arch", ())
            options = Options(
                pins={kind: pin for kind in PINNABLE if (pin := given.pop(kind, None)) is not None},
                gpu_arch=",".join(archs) if archs else None,
                **{name: given.pop(name) for name in ("cpu", "search", "root", "locked", "offline") if name in given},
            )
            try:
                function(options=options, **given)
            except KitlockError as error:
                from kitlock.cli.failures import report

                report(error, options, given["as_json"])
                sys.exit(error.exit_code)
            except KeyboardInterrupt:
                click.echo("interrupted", err=True)
                sys.exit(130)

        command: Command = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(wrapper)
        for name in reversed(names):
            command = click.option(f"--{name}", **_FLAGS[name])(command)
        return command

    return decorate
