"""`init`: what `build` infers about an op project, written down as its settings."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kitlock.config.settings import Settings, read_settings
from kitlock.model.errors import InputError
from kitlock.model.options import PathArgument
from kitlock.projects.op.project import OpProject
from kitlock.projects.op.settings_text import settings_text
from kitlock.projects.own_build.project import OwnBuildProject
from kitlock.projects.registry import recognise
from kitlock.util.fs import existing_folder, file_errors, write_atomically


@dataclass(frozen=True, kw_only=True)
class InferredSettings:
    """The `kitlock.toml` that `init` wrote, or would write."""

    file: Path
    text: str
    #: The names of the op libraries.
    libraries: tuple[str, ...]


def init(directory: PathArgument = ".", *, dry_run: bool = False) -> InferredSettings:
    """Write a commented `kitlock.toml` with the libraries that `build` finds by itself. No toolchain is needed."""
    with file_errors():
        folder = existing_folder(directory)
        existing = None if dry_run else read_settings(folder).file
        if existing:
            raise InputError(
                f"{existing} already has this project's settings",
                hint="`kitlock init --dry-run` prints what would be inferred without them",
            )
        project = recognise(folder, Settings())
        ops = project.survey.ops if isinstance(project, OwnBuildProject) else project
        if not isinstance(ops, OpProject) or ops.inference is None:
            raise InputError(f"{folder} holds a {project.kind} project, whose own build files say what to build")
        text = settings_text(ops.inference)
        if isinstance(project, OwnBuildProject):
            text = _build_system_setting(project) + text
        inferred = InferredSettings(
            file=folder / "kitlock.toml",
            text=text,
            libraries=tuple(library.name for library in ops.libraries),
        )
        if not dry_run:
            write_atomically(inferred.file, inferred.text)
        return inferred


def _build_system_setting(project: OwnBuildProject) -> str:
    """Return the setting that keeps a project's own build, which the list of libraries alone would replace."""
    why = " ".join(project.why.split())
    return (
        f"# The project's own build is driven, because {why}.\n"
        '# With "kitlock" instead, kitlock itself compiles the libraries below.\n'
        f'build-system = "{project.kind}"\n\n'
    )
