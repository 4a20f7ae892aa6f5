"""Making a plan in three steps: scan the machine, ask the project for its variants, and solve. Nothing is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from kitlock.config.lockfile import LOCK_NAME, Lock
from kitlock.config.settings import OwnSystem
from kitlock.discovery.scan import NamedPath
from kitlock.model.errors import ConflictError, InputError, LockError
from kitlock.model.install import KINDS, Install, Inventory, Kind
from kitlock.model.plan import Conflict, Finding, Plan
from kitlock.model.request import BuildVariant, Request
from kitlock.planner.context import ProjectContext, locked_paths
from kitlock.planner.inventory import scan_inventory
from kitlock.planner.request import make_request, requested_cuda_compiler, requested_device
from kitlock.projects.base import PlanContext, Project, Purpose
from kitlock.solver.solve import solve
from kitlock.util.log import Logger

log = Logger(__name__)

_UNLOCK_HINT = "run without --locked to update it"
_TOOLS_OF_OWN_BUILDS: tuple[Kind, ...] = ("cmake", "bazel")
#: The kinds of project whose own files alone decide the compiler's flags.
_OWN_BUILDS = get_args(OwnSystem)


def plan_project(project: Project, context: ProjectContext, purpose: Purpose) -> tuple[Plan, Lock]:
    """Return the plan for a project, and the lock that records it."""
    if project.kind != "op":
        _refuse_op_options(project.kind, context, purpose)
    planned = _plan_from_lock(project, context, purpose)
    if planned is None:
        inventory = scan_machine(context)
        variants = project_variants(project, context, inventory, purpose)
        planned = plan_variants(project.kind, variants, context, inventory)
    plan, lock = planned
    if plan.cpu_arch and project.kind not in _OWN_BUILDS:
        from kitlock.planner.cpu_target import with_cpu_target  # Most plans have no need of it.

        plan = with_cpu_target(plan, context)
    return _with_tensorflow_warnings(plan), lock


def _with_tensorflow_warnings(plan: Plan) -> Plan:
    """Warn of what is wrong with the installed TensorFlow, although ops can be compiled against it."""
    tensorflow = plan.selected.get("tensorflow")
    if tensorflow is None or not tensorflow.problems:
        return plan
    messages = [f"{tensorflow.label}: {defect.message}" for defect in tensorflow.problems]
    warnings = [Finding("installed-tensorflow", message, str(tensorflow.path), "risk") for message in messages]
    return replace(plan, warnings=(*plan.warnings, *warnings))


def _refuse_op_options(kind: str, context: ProjectContext, purpose: Purpose) -> None:
    """Raise InputError for an option that only kitlock's own build of an op can follow."""
    if context.config.cpu_arch and kind in _OWN_BUILDS:
        raise InputError(
            f"--cpu-arch is for what kitlock or Bazel compiles, and this is a {kind} project",
            hint="give the compiler -march through the build's own flags, such as CXXFLAGS",
        )
    given = {
        "cuda-compiler clang": context.config.cuda_compiler == "clang",
        "debug": context.options.debug,
        # `run` and `env` only preload the runtime, which serves any project.
        "sanitize": context.options.sanitize and purpose != "env",
    }
    for name, value in given.items():
        if value:
            raise InputError(
                f"--{name} is for ops that kitlock compiles itself, and this is a {kind} project",
                hint="give the build tool its own option after `--`",
            )


def scan_machine(context: ProjectContext, only_locked: bool = False) -> Inventory:
    """Scan for a plan. With `only_locked`, look only at the pinned and the locked paths."""
    entries = context.lock.entries if context.lock else {}
    named = locked_paths(entries)
    if python := context.default_python:
        named.append(NamedPath("python", python.paths[0], python.origin.text))
    kinds = tuple(entries) if only_locked else KINDS
    return scan_inventory(context.options, context.config, named, kinds, only_locked)


def project_variants(
    project: Project, context: ProjectContext, inventory: Inventory, purpose: Purpose
) -> Sequence[BuildVariant]:
    """Ask a project how it can be built on this machine."""
    device, _ = requested_device(context)
    locked_kinds = frozenset(context.lock.entries if context.lock else ())
    frozen_kinds = locked_kinds if context.options.locked else None
    cuda_compiler = requested_cuda_compiler(context)
    variants = project.variants(
        PlanContext(inventory, context.config.pins, purpose, device, frozen_kinds, cuda_compiler)
    )
    return [_keeping_tools(variant, locked_kinds) for variant in variants]


def _keeping_tools(variant: BuildVariant, locked_kinds: frozenset[Kind]) -> BuildVariant:
    """Keep the tools that `run` has locked for a project's own build, so that it and `build` agree on one lock."""
    tools = [kind for kind in _TOOLS_OF_OWN_BUILDS if kind in locked_kinds and kind not in variant.kinds]
    if variant.builds != "ops" or not tools:
        return variant
    return replace(variant, kinds=(*variant.kinds, *tools), if_available=variant.if_available.union(tools))


def plan_variants(
    project_kind: str,
    variants: Sequence[BuildVariant],
    context: ProjectContext,
    inventory: Inventory,
    suggest_install: bool = True,
) -> tuple[Plan, Lock]:
    """Solve for the first variant that fits, and return the plan and its lock. Raises ConflictError or LockError."""
    provided: list[Install] = []
    not_scanned: list[Install] = []
    for variant in variants:
        provided += variant.provided
        not_scanned += [*variant.provided, *variant.downloadable]
    candidates = replace(inventory, installs=(*not_scanned, *inventory.installs))
    if context.lock:
        context = context._replace(lock=context.lock.relocated(provided))
    notes = _check_drift(context, candidates)

    request = make_request(context, candidates)
    outcome = solve(inventory, variants, context.rules, request)
    if isinstance(outcome, Conflict):
        if suggest_install and context.directory:
            from kitlock.planner.install_fix import with_install_fix  # Its table is slow to load.

            outcome = with_install_fix(outcome, inventory, variants, context.rules, request)
        raise ConflictError(replace(outcome, notes=(*notes, *outcome.notes)))

    new_lock = Lock.of(
        project_kind, outcome, cpu=request.device == "cpu", default_archs=_has_default_archs(request, context.lock)
    )
    notes += _check_lock_changes(context, new_lock, outcome)
    return replace(outcome, notes=(*notes, *outcome.notes)), new_lock


def _plan_from_lock(project: Project, context: ProjectContext, purpose: Purpose) -> tuple[Plan, Lock] | None:
    """Plan without a full scan. A lock that still holds outranks whatever else is installed."""
    options = context.options
    if not context.lock or not project.trusts_lock or options.root is not None or "LOADEDMODULES" in options.variables:
        return None
    log.debug("trying the pinned and locked installs alone, before scanning the machine")
    with log.ignoring(ConflictError, LockError, doing="planning with the locked installs alone"):
        inventory = scan_machine(context, only_locked=True)
        variants = project_variants(project, context, inventory, purpose)
        plan, lock = plan_variants(project.kind, variants, context, inventory, suggest_install=False)
        # A build that fell back to the CPU needs a full scan, as a toolkit may have been installed since.
        if lock == context.lock and plan.gpu_fallback is None:
            log.debug("%s still holds, so the rest of the machine is not scanned", LOCK_NAME)
            return plan, lock
    return None


def _check_drift(context: ProjectContext, candidates: Inventory) -> list[str]:
    """Return a note for each locked install that has changed. With `--locked`, any change is an error."""
    drift = context.lock.drift(candidates) if context.lock else []
    if drift and context.options.locked:
        raise LockError(f"{LOCK_NAME} is out of date: {'; '.join(drift)}", hint=_UNLOCK_HINT)
    return [f"{LOCK_NAME}: {change}; solving again" for change in drift]


def _check_lock_changes(context: ProjectContext, new_lock: Lock, plan: Plan) -> list[str]:
    """Return a note for each choice that differs from the lock's. With `--locked`, any difference is an error."""
    if context.lock is None:
        return []
    if context.is_for_others and context.lock.default_archs and new_lock.default_archs:
        new_lock = replace(new_lock, gpu_archs=context.lock.gpu_archs)  # Nobody asked for either list.
    changes = context.lock.differences(new_lock)
    if changes and context.options.locked:
        raise LockError(f"{LOCK_NAME} would have to change: {'; '.join(changes)}", hint=_UNLOCK_HINT)
    # What `install` has yet to fetch has no path to show.
    to_fetch = [kind for kind, install in plan.selected.items() if install.availability == "installable"]
    return [f"{LOCK_NAME}: {change}" for change in context.lock.differences(new_lock, ignored=to_fetch)]


def _has_default_archs(request: Request, lock: Lock | None) -> bool:
    """Whether kitlock chose the GPU architectures, in this run or in the one that wrote the lock."""
    if not request.gpu_archs:
        return True
    return lock is not None and lock.default_archs and request.gpu_archs_origin.source == "lock"
