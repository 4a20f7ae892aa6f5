"""Writing a `kitlock` command line. Every command that kitlock suggests is written here."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kitlock.model.options import Options, PathArgument


def kitlock_argv(
    command: str,
    options: Options,
    directory: PathArgument | None = None,
    flags: Sequence[str] = (),
    arguments: Sequence[str] = (),
) -> list[str]:
    """A command such as `build` or `export conda` for the project in `directory`, to be run in the working folder.

    `flags` are the command's own, and `arguments` go to the project's build tool.
    """
    argv = ["kitlock", *command.split()]
    if directory is not None and not _is_working_folder(Path(directory)):
        argv.append(os.fspath(directory))
    argv += [*options.to_argv(), *flags]
    # Nothing can be built or installed for another machine's root.
    if options.root is not None and command in ("build", "install", "run") and "--dry-run" not in flags:
        argv.append("--dry-run")
    if arguments:
        argv += ["--", *arguments]
    return argv


def _is_working_folder(directory: Path) -> bool:
    try:
        return directory in (Path(), Path.cwd())
    except FileNotFoundError:  # It has been deleted.
        return False
