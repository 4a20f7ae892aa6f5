"""`configure`, `build` and `environment`: a plan, then as much of its recipe as each one needs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.building.execute import Execution
from kitlock.building.scripts import is_current, run_script
from kitlock.building.workspace import exclusive, fresh_log, lay_out
from kitlock.compatibility import release
from kitlock.files import write_atomically
from kitlock.lock import NAME, Lock
from kitlock.model.errors import InputError, KitlockError
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Finding, Plan
from kitlock.model.work import Environment, Event, Listener, Recipe, Result
from kitlock.planning import make_plan
from kitlock.projects.adapter import Invocation, Project, Purpose
from kitlock.projects.recognise import recognise
from kitlock.projects.tensorflow.project import TensorFlowProject
from kitlock.projects.tensorflow.release import Release
from kitlock.scanning import existing_folder
from kitlock.settings import Settings, read_settings


def configure(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    dry_run: bool = False,
    listener: Listener | None = None,
) -> Result:
    """Choose a toolchain, and write `kitlock.lock` and the project's configuration."""
    with _file_errors():
        run = _Run.prepare(directory, options or Options(), "configure", listener)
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
    preflight: bool = True,
    listener: Listener | None = None,
) -> Result:
    """Configure, build, and prove the result. `arguments` go to the project's build tool."""
    options = options or Options()
    if options.root is not None and not dry_run:
        raise InputError("--root describes another machine, so nothing can be built with it", hint="add --dry-run")
    with _file_errors():
        run = _Run.prepare(directory, options, "build", listener, arguments)
        if dry_run:
            return run.result()
        with exclusive(run.project.work_dir, run.listener):
            run.configure()
            return run.build(preflight)


def environment(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    tensorflow: str | None = None,
    listener: Listener | None = None,
) -> Environment:
    """The variables and the explicit command for a project. Writes nothing into it.

    With `tensorflow` they are for building that release, and no folder is looked at.
    """
    with _file_errors():
        numbered = None if tensorflow is None else TensorFlowProject(Release.numbered(release(tensorflow)))
        run = _Run.prepare(numbered or directory, options or Options(), "env", listener)
        lay_out(run.recipe.cached)
        recipe = run.recipe
        return Environment(plan=run.plan, variables=recipe.variables, command=recipe.command, unset=recipe.unset)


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
        cls,
        subject: PathArgument | TensorFlowProject,
        options: Options,
        purpose: Purpose,
        listener: Listener | None,
        arguments: Sequence[str] = (),
    ) -> _Run:
        directory = None if isinstance(subject, TensorFlowProject) else existing_folder(subject)
        settings = read_settings(directory) if directory else Settings()
        project: Project = (
            subject if isinstance(subject, TensorFlowProject) else recognise(directory or Path(), settings)
        )
        plan, lock = make_plan(project, directory, settings, options, purpose)
        environ = os.environ if options.environ is None else options.environ
        invocation = Invocation(purpose=purpose, environ=environ, arguments=tuple(arguments), offline=options.offline)
        recipe = project.recipe(plan, invocation)
        warnings = (Finding("project", text, "the project's files", "risk") for text in recipe.warnings)
        plan = replace(plan, notes=(*plan.notes, *recipe.notes), warnings=(*plan.warnings, *warnings))
        listener = listener or (lambda _: None)
        listener(Event("planned", project.kind, plan=plan))
        return cls(directory or Path(), project, options, plan, lock, invocation, recipe, listener)

    def result(self) -> Result:
        script = self.recipe.script
        return Result(
            project=self.project.kind,
            directory=self.directory,
            plan=self.plan,
            files=(self.directory / NAME, *self.recipe.layout.files, *([script.writes] if script else [])),
            artifacts=tuple(output.path for output in self.recipe.outputs),
            commands=tuple(step.argv for step in (*([script.step] if script else []), *self.recipe.steps)),
        )

    def configure(self) -> None:
        for layout in (self.recipe.cached, self.recipe.support, self.recipe.layout):
            lay_out(layout)
        script = self.recipe.script
        if script and not (self.invocation.purpose == "build" and is_current(script)):
            run_script(script, self.project.work_dir, self.listener)
        if not self.options.locked:
            write_atomically((self.directory / NAME).resolve(), self.lock.text())

    def build(self, preflight: bool) -> Result:
        log = fresh_log(self.project.work_dir / "build.log")
        execution = Execution(self.recipe, self.plan, log, self.listener)
        execution.build(preflight)
        proofs = execution.prove(self.invocation.environ, self.options.offline)
        artifacts = (*(proof.artifact for proof in proofs), *execution.products())
        return replace(self.result(), artifacts=artifacts, proofs=proofs, log=log)
