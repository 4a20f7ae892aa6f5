"""`configure`, `build` and `environment`: a plan, then as much of its recipe as each one needs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.building.runner import run_step
from kitlock.building.verify import prove_library
from kitlock.building.workspace import exclusive, fresh_log, lay_out
from kitlock.files import write_atomically
from kitlock.lock import NAME, Lock
from kitlock.model.errors import InputError, KitlockError
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Plan
from kitlock.model.work import Environment, Event, Listener, Recipe, Result
from kitlock.planning import make_plan
from kitlock.projects.adapter import Invocation, Project
from kitlock.projects.recognise import recognise
from kitlock.scanning import existing_folder
from kitlock.settings import read_settings


def configure(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    dry_run: bool = False,
    listener: Listener | None = None,
) -> Result:
    """Choose a toolchain, and write `kitlock.lock` and the project's configuration."""
    with _file_errors():
        run = _Run.prepare(directory, options or Options(), (), listener)
        if not dry_run:
            with exclusive(run.project.work_dir, run.listener):
                run.configure()
        return run.result()


def build(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    arguments: Sequence[str] = (),
    dry_run: bool = False,
    listener: Listener | None = None,
) -> Result:
    """Configure, build, and prove the result. `arguments` go to the project's build tool."""
    options = options or Options()
    if options.root is not None and not dry_run:
        raise InputError("--root describes another machine, so nothing can be built with it", hint="add --dry-run")
    with _file_errors():
        run = _Run.prepare(directory, options, arguments, listener)
        if dry_run:
            return run.result()
        with exclusive(run.project.work_dir, run.listener):
            run.configure()
            return run.build()


def environment(
    directory: PathArgument = ".", options: Options | None = None, *, listener: Listener | None = None
) -> Environment:
    """The variables and the explicit command for a project. Writes nothing into it."""
    with _file_errors():
        run = _Run.prepare(directory, options or Options(), (), listener)
        return Environment(plan=run.plan, variables=run.recipe.variables, command=run.recipe.command)


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    """A full disk or a read-only folder is the user's to mend, and no bug."""
    try:
        yield
    except OSError as error:
        where = error.filename2 or error.filename
        raise KitlockError(f"{where}: {error.strerror}" if where else str(error)) from error


@dataclass(frozen=True)
class _Run:
    directory: Path
    project: Project
    options: Options
    plan: Plan
    lock: Lock
    invocation: Invocation
    recipe: Recipe
    listener: Listener

    @classmethod
    def prepare(
        cls, folder: PathArgument, options: Options, arguments: Sequence[str], listener: Listener | None
    ) -> _Run:
        directory = existing_folder(folder)
        settings = read_settings(directory)
        project = recognise(directory, settings)
        plan, lock = make_plan(project, directory, settings, options)
        environ = os.environ if options.environ is None else options.environ
        invocation = Invocation(environ=environ, arguments=tuple(arguments), offline=options.offline)
        recipe = project.recipe(plan, invocation)
        plan = replace(plan, notes=(*plan.notes, *recipe.notes))
        listener = listener or (lambda _: None)
        listener(Event("planned", project.kind, plan=plan))
        return cls(directory, project, options, plan, lock, invocation, recipe, listener)

    def result(self) -> Result:
        return Result(
            project=self.project.kind,
            directory=self.directory,
            plan=self.plan,
            files=(self.directory / NAME, *self.recipe.layout.files),
            artifacts=tuple(output.path for output in self.recipe.outputs),
            commands=tuple(step.argv for step in self.recipe.steps),
        )

    def configure(self) -> None:
        lay_out(self.recipe.support)
        lay_out(self.recipe.layout)
        if not self.options.locked:
            write_atomically(self.directory / NAME, self.lock.text())

    def build(self) -> Result:
        log = fresh_log(self.project.work_dir / "build.log")
        for step in self.recipe.steps:
            run_step(step, log, self.listener)
        proofs = []
        for output in self.recipe.outputs:
            self.listener(Event("step", f"loading {output.path.name}"))
            proofs.append(prove_library(output, self.plan, self.invocation.environ, log))
            for warning in proofs[-1].warnings:
                self.listener(Event("warning", warning))
        return replace(self.result(), proofs=tuple(proofs), log=log)
