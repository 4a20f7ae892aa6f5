"""`configure`, `build` and `environment`: a plan, then as much of its recipe as each one needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from kitlock.api.session import BuildSession, build_until_current
from kitlock.config.settings import Settings, read_settings
from kitlock.model.errors import InputError
from kitlock.model.options import Options, PathArgument
from kitlock.model.version import parse_release
from kitlock.model.work import Environment, Listener, Result
from kitlock.planner.context import ProjectContext, load_context, load_project
from kitlock.projects.base import Project
from kitlock.projects.registry import numbered_tensorflow
from kitlock.util.fs import existing_folder, file_errors


def configure(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    dry_run: bool = False,
    listener: Listener | None = None,
) -> Result:
    """Choose a toolchain, and write `kitlock.lock` and the project's configuration."""
    with file_errors():
        project, context = load_project(directory, options or Options())
        session = BuildSession.prepare(project, context, "configure", listener)
        return session.result() if dry_run else session.with_cached_files().configure()


def build(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    arguments: Sequence[str] = (),
    dry_run: bool = False,
    preflight: bool = True,
    replace: bool = False,
    target: str | None = None,
    prefix: PathArgument | None = None,
    listener: Listener | None = None,
) -> Result:
    """Configure, build, and verify the result. `arguments` go to the project's build tool.

    With `replace`, an op library takes its place even from a file that is tracked, or that kitlock did not make.
    In TensorFlow's source, a `target` of "c", "cc" or "lite" installs that library in `prefix`, and makes no wheel.
    """
    options = options or Options()
    if target is not None:
        options = dataclasses.replace(options, target=target)
    if prefix is not None:
        options = dataclasses.replace(options, prefix=prefix)
    if options.root is not None and not dry_run:
        raise InputError("--root describes another machine, so nothing can be built with it", hint="add --dry-run")

    def prepare(listener: Listener | None) -> BuildSession:
        project, context = load_project(directory, options)
        session = BuildSession.prepare(project, context, "build", listener, arguments, replace)
        return session if dry_run else session.with_cached_files()

    with file_errors():
        return prepare(listener).result() if dry_run else build_until_current(prepare, listener, preflight=preflight)


def environment(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    tensorflow: str | None = None,
    listener: Listener | None = None,
) -> Environment:
    """The variables with which `run` starts a command, and the explicit build command. Writes nothing into the project.

    With `tensorflow` they are for building that release, and no folder is looked at.
    """
    options = options or Options()
    with file_errors():
        if tensorflow is None:
            project, context = _load_for_commands(directory, options)
        else:
            project, context = load_project_or_release(directory, options, tensorflow)
        session = BuildSession.prepare(project, context, "env", listener).with_cached_files()
        recipe = session.recipe
        return Environment(plan=session.plan, variables=recipe.variables, command=recipe.command, unset=recipe.unset)


def _load_for_commands(directory: PathArgument, options: Options) -> tuple[Project, ProjectContext]:
    from kitlock.projects.any_folder import CommandProject, project_folder  # A build has no need of them.

    folder = project_folder(existing_folder(directory))
    settings = read_settings(folder)
    return CommandProject.read(folder, settings), load_context(folder, settings, options)


def load_project_or_release(
    directory: PathArgument, options: Options, tensorflow: str | None
) -> tuple[Project, ProjectContext]:
    """Load the project in `directory`, or with `tensorflow` that release, of which there is no checkout."""
    if tensorflow is None:
        return load_project(directory, options)
    project = numbered_tensorflow(parse_release(tensorflow))
    return project, load_context(None, Settings(), options)
