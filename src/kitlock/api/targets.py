"""What `--target` and `--prefix` ask of a build."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from kitlock.model.errors import InputError, suggest
from kitlock.model.libraries import LIBRARY_TARGETS, TARGETS, LibraryTarget
from kitlock.model.options import Options
from kitlock.model.work import Event, Listener
from kitlock.projects.base import Project


class TargetRequest(NamedTuple):
    """The library to build instead of the wheel, and the prefix that the user has named for it."""

    library: LibraryTarget | None = None
    prefix: Path | None = None


def requested_target(project: Project, options: Options, listener: Listener | None) -> TargetRequest:
    """Check the two options against the project. Before any planning, say so if a wheel could spare the build."""
    if options.target is None and options.prefix is None:
        return TargetRequest()
    if options.target not in (None, *TARGETS):
        raise InputError(f"--target {options.target!r} is not a target", hint=suggest(str(options.target), TARGETS))
    if project.kind != "tensorflow":
        raise InputError(
            f"--{'target' if options.target else 'prefix'} is for a checkout of TensorFlow itself, "
            f"and this project's kind is {project.kind}",
            hint="`kitlock export sdk -o DIR` takes the C and C++ libraries from an installed TensorFlow",
        )
    library = next((name for name in LIBRARY_TARGETS if name == options.target), None)
    if library is None:
        if options.prefix is not None:
            raise InputError("--prefix is for a library, and a wheel is being built", hint="add --target c, cc or lite")
        return TargetRequest()

    # A build of an op has no need of these.
    from kitlock.builder.prefix.destination import prefix_path
    from kitlock.knowledge.libraries import library_table

    prefix = None if options.prefix is None else prefix_path(options.prefix)
    if listener and library != "lite":
        releases = library_table().wheel.when.range_of("tensorflow")
        text = (
            f"you may need no build: the wheels of TensorFlow {releases} hold the C and C++ libraries, "
            "and `kitlock export sdk -o DIR` makes a prefix from the installed one in seconds"
        )
        listener(Event("note", text))
    return TargetRequest(library, prefix)
