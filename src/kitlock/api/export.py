"""`export conda` and `export easybuild`: a plan in the words of another tool."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from kitlock.api.build import load_project_or_release
from kitlock.api.session import BuildSession
from kitlock.export.conda import CondaEnvironment, make_environment
from kitlock.export.easybuild.candidates import Job
from kitlock.export.easybuild.locate import find_index
from kitlock.export.easybuild.recipe import EasyBuildRecipe, make_recipe
from kitlock.export.easybuild.wishes import Wishes
from kitlock.model.errors import InputError
from kitlock.model.install import GPU_KINDS, Inventory
from kitlock.model.options import Options, PathArgument
from kitlock.model.pin import Pin
from kitlock.model.version import Version, VersionRange
from kitlock.model.work import Event, Listener
from kitlock.planner.context import FROM_LOCK, ProjectContext
from kitlock.planner.plan import project_variants, scan_machine
from kitlock.planner.request import make_request
from kitlock.projects.tensorflow.project import TensorFlowProject
from kitlock.util.fs import file_errors


def export_conda(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    tensorflow: str | None = None,
    listener: Listener | None = None,
) -> CondaEnvironment:
    """The toolchain chosen for a project, as a conda environment. Needs neither conda nor the network.

    With `tensorflow` it is for building that release, and no folder is looked at.
    """
    with file_errors():
        project, context = load_project_or_release(directory, options or Options(), tensorflow)
        plan = BuildSession.prepare(project, context, "env", listener).plan
    if tensorflow is None:
        return make_environment(plan, Path(directory).resolve().name)
    return make_environment(plan, f"tf-{plan.selected['tensorflow'].version}")


def export_easybuild(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    tensorflow: str | None = None,
    eb: PathArgument | None = None,
    listener: Listener | None = None,
) -> EasyBuildRecipe:
    """An easyconfig that builds a checkout's release, or `tensorflow`, with what EasyBuild can install.

    `eb` is EasyBuild's program, its prefix or a folder of easyconfigs. The easyconfigs are returned, and not written.
    Raises ConflictError if EasyBuild could not build them.
    """
    options = options or Options()
    with file_errors():
        index = find_index(eb, os.environ if options.environ is None else options.environ)
        project, context = load_project_or_release(directory, options, tensorflow)
        if not isinstance(project, TensorFlowProject):
            raise InputError(
                "an EasyBuild recipe builds TensorFlow itself, and this project builds against an installed one",
                hint="name a TensorFlow checkout, or a release with --tf",
            )
        machine = scan_machine(context)
        (source,) = project_variants(project, context, machine, "env")[0].provided
        job = Job(
            tensorflow=source,
            supports_mpi=project.release.supports("mpi"),
            wishes=_wishes(context, machine),
            rules=context.rules,
            index=index,
        )
        recipe = make_recipe(job)
    if listener:
        listener(Event("planned", project.kind, plan=recipe.plan))
    return recipe


def _wishes(context: ProjectContext, machine: Inventory) -> Wishes:
    """The pins and the lock. The lock's paths mean nothing to EasyBuild, so `--locked` pins its GPU tools' versions."""
    entries = context.lock.entries if context.lock else {}
    locked = {kind: version for kind, entry in entries.items() if (version := Version.find(entry.version))}
    request = make_request(context, machine)
    if context.options.locked:
        pins = [Pin(kind, FROM_LOCK, VersionRange.parse(str(locked[kind]))) for kind in GPU_KINDS if kind in locked]
        request = replace(request, pins=(*request.pins, *pins))
    return Wishes(request, machine, locked)
