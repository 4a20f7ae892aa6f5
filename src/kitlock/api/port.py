"""`port`: the source changes that the chosen TensorFlow and CUDA need, as a diff or in the files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.config.settings import read_settings
from kitlock.model.cause import Cause
from kitlock.model.diagnostic import to_cause
from kitlock.model.errors import ConflictError, InputError
from kitlock.model.install import TensorFlow
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener
from kitlock.planner.context import ProjectContext, load_context
from kitlock.planner.install_variants import variants_for_pins
from kitlock.planner.plan import plan_project, plan_variants, project_variants, scan_machine
from kitlock.planner.suggest import FixSuggester
from kitlock.projects.op.infer.loads import find_loads
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.tree import Tree
from kitlock.projects.op.wrappers import import_problems
from kitlock.projects.own_build.known_edits import needed_edits
from kitlock.projects.registry import recognise
from kitlock.projects.support.blockers import blocker_diagnostics
from kitlock.projects.support.fixed_paths import build_files_of, edited_files, find_fixed_paths
from kitlock.projects.support.porting import Portable
from kitlock.projects.tensorflow.checkout import is_checkout
from kitlock.projects.tensorflow.project import TensorFlowProject
from kitlock.sources.lexer import encode_source
from kitlock.sources.port.diff import unified_diff
from kitlock.sources.port.python import port_python
from kitlock.sources.port.results import Edit, PortedFile, Porting
from kitlock.util.fs import existing_folder, file_errors, write_atomically
from kitlock.util.log import Logger

log = Logger(__name__)


@dataclass(frozen=True, kw_only=True)
class Port:
    """The changes that a project's sources need."""

    directory: Path
    plan: Plan
    #: The diff, for `git apply` in `directory`. It is bytes, since the files keep their encodings.
    diff: bytes
    files: tuple[Path, ...]
    #: The number of places in the files that change.
    places: int
    #: The code that no rewrite can change safely.
    findings: tuple[Cause, ...]


def port(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    write: bool = False,
    listener: Listener | None = None,
) -> Port:
    """Work out the changes that `build` makes in its copies, and those that `run` needs in the build files.

    In a checkout of TensorFlow, they are the cures of the known breaks. Only `write` edits the project's files.
    """
    options = options or Options()
    listener = listener or (lambda _: None)
    with file_errors():
        folder = existing_folder(directory)
        if is_checkout(folder) and isinstance(source := recognise(folder, read_settings(folder)), TensorFlowProject):
            return _port_tensorflow(source, options, write, listener)
        project, plan = _plan(folder, options, listener)
        tree = Tree.walk(folder)
        porting = Porting()
        wrappers: list[PortedFile] = []
        if project:
            porting = project.porting(plan)
            modules = PythonModules(tree.python)
            wrappers += _port_wrappers(modules, plan)
            for problem in _problems_left_in_wrappers(modules, folder, plan):
                listener(Event("warning", problem))
        if wrappers:
            listener(Event("note", "in Python files, only RegisterShape is ported; `tf_upgrade_v2` converts the rest"))
        build_files = edited_files(find_fixed_paths(build_files_of(tree), plan))
        build_files += [needed.as_ported_file() for needed in needed_edits(folder, plan)]
        files = _keep_inside(folder, [*porting.files.values(), *wrappers, *build_files], listener)
        if write:
            for ported in files:
                write_atomically(ported.path, encode_source(ported.ported))
        blockers = [blocker for blocker in porting.blockers if blocker.is_certain]
        suggester = FixSuggester(options, folder, plan)
        findings = [suggester.cause(diagnostic) for diagnostic in blocker_diagnostics(blockers, plan, folder)]
        return Port(
            directory=folder,
            plan=plan,
            diff=unified_diff(files, folder),
            files=tuple(ported.path for ported in files),
            places=sum(ported.places for ported in files),
            findings=tuple(findings),
        )


def _port_tensorflow(project: TensorFlowProject, options: Options, write: bool, listener: Listener) -> Port:
    from kitlock.projects.tensorflow.porting import cure_checkout

    folder = project.release.root
    plan = _plan_for_cures(project, load_context(folder, project.settings, options))
    listener(Event("planned", project.kind, plan=plan))
    cures = cure_checkout(project.release, plan)
    for ported in cures.files:
        # A cure is made whole or not at all.
        if not Path(os.path.realpath(ported.path)).is_relative_to(folder):
            raise InputError(f"{ported.path} needs an edit, but leads out of the checkout")
    files = [replace(ported, path=Path(os.path.realpath(ported.path))) for ported in cures.files]
    for note in cures.notes:
        listener(Event("note", note))
    if write:
        for ported in files:
            write_atomically(ported.path, encode_source(ported.ported))
    return Port(
        directory=folder,
        plan=plan,
        diff=unified_diff(files, folder),
        files=tuple(ported.path for ported in files),
        places=cures.places,
        findings=tuple(to_cause(diagnostic, options, folder) for diagnostic in cures.left),
    )


def _plan_for_cures(project: TensorFlowProject, context: ProjectContext) -> Plan:
    """Plan as `configure` does. No cure depends on Bazel, so a machine without a fitting one is no obstacle."""
    with log.ignoring(ConflictError, doing="planning with Bazel"):
        return plan_project(project, context, "configure")[0]
    inventory = scan_machine(context)
    variants = [
        replace(variant, kinds=tuple(kind for kind in variant.kinds if kind != "bazel"))
        for variant in project_variants(project, context, inventory, "env")
    ]
    return plan_variants(project.kind, variants, context, inventory)[0]


def _plan(folder: Path, options: Options, listener: Listener) -> tuple[Portable | None, Plan]:
    """Return the project, and its plan. The project is None if only the folder's build files can be edited."""
    settings = read_settings(folder)
    try:
        project = recognise(folder, settings)
    except InputError as error:
        plan = _plan_for_build_files(load_context(None, settings, replace(options, locked=False)))
        if plan is None or not find_fixed_paths(build_files_of(Tree.walk(folder)), plan):
            raise
        listener(Event("warning", f"only the build files are ported: {error}"))
        return None, plan
    if project.kind == "java":
        raise InputError(f"{folder} holds a java project, and only ops and TensorFlow itself are ported")
    plan, _ = plan_project(project, load_context(folder, settings, options), "configure")
    listener(Event("planned", project.kind, plan=plan))
    return project if isinstance(project, Portable) else None, plan


def _plan_for_build_files(context: ProjectContext) -> Plan | None:
    """Choose the Python, on which it depends whether a name such as `python3.6` has to change."""
    with log.ignoring(ConflictError, doing="planning for the build files alone"):
        return plan_variants("", variants_for_pins(["python"], ()), context, scan_machine(context))[0]
    return None


def _port_wrappers(modules: PythonModules, plan: Plan) -> Iterator[PortedFile]:
    tensorflow = plan.require("tensorflow", TensorFlow)
    for module in modules.mentioning("RegisterShape"):
        if ported := port_python(module.path, tensorflow):
            yield ported


def _problems_left_in_wrappers(modules: PythonModules, folder: Path, plan: Plan) -> Iterator[str]:
    wrappers = dict.fromkeys(load.wrapper for load in find_loads(modules, folder))
    for wrapper in wrappers:
        yield from import_problems(wrapper, folder, plan, after_porting=True)


def _keep_inside(folder: Path, files: Iterable[PortedFile], listener: Listener) -> list[PortedFile]:
    """Return each of the project's files once, by its real path, and warn of those outside the project."""
    by_path: dict[Path, PortedFile] = {}
    for ported in files:
        real = Path(os.path.realpath(ported.path))
        if real.is_relative_to(folder):
            earlier = by_path[real].edits if real in by_path else ()
            # A wrapper may have edits of both kinds. A file that two links lead to has each edit twice.
            added = [edit for edit in ported.edits if not any(_overlap(edit, other) for other in earlier)]
            edits = sorted([*earlier, *added], key=lambda edit: edit.start)
            by_path[real] = PortedFile(real, ported.original, tuple(edits))
        else:
            listener(Event("warning", f"{real} needs changes too, but is outside the project"))
    return [by_path[path] for path in sorted(by_path)]


def _overlap(one: Edit, other: Edit) -> bool:
    return one.start == other.start or (one.start < other.end and other.start < one.end)
