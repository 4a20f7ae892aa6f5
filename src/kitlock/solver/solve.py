"""The solver's entry: a plan for the best variant that has a solution, or else a conflict with its fixes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kitlock.model.gpu import GpuArch
from kitlock.model.install import Inventory, TensorFlow, title
from kitlock.model.plan import Conflict, Finding, Fix, Plan, is_offer
from kitlock.model.request import BuildVariant, Request
from kitlock.model.rule import Rule
from kitlock.solver.conflict import describe_conflict
from kitlock.solver.fixes import propose_fixes
from kitlock.solver.problem import ConstraintProblem
from kitlock.solver.reasons import why_chosen, why_not_chosen
from kitlock.solver.search import Choice
from kitlock.solver.variants import describe_variant, rank_variants
from kitlock.util.log import Logger

log = Logger(__name__)


class _Attempt(NamedTuple):
    """A variant that was tried, with its best solution if it has any."""

    problem: ConstraintProblem
    choice: Choice | None


def solve(
    inventory: Inventory, variants: Sequence[BuildVariant], rules: Sequence[Rule], request: Request
) -> Plan | Conflict:
    """Choose the installs for a build, or say why no choice works and which changes of options would."""
    attempts, best = _try_variants(inventory, variants, rules, request)
    if log.enabled:
        _log_attempts(variants, attempts, best)
    if best and best.choice:
        return _make_plan(best.problem, best.choice, first_tried=attempts[0].problem)

    if not attempts:
        assert request.device, "an adapter has to give a default variant"
        summary = f"{request.device_origin} asks for a {request.device.upper()} build, and this project has none"
        return Conflict(summary=summary, demands=(str(request.device_origin),))

    # Report on the least demanding device, in the terms of its best variant.
    device = attempts[-1].problem.variant.device
    problem = next(attempt.problem for attempt in attempts if attempt.problem.variant.device == device)
    core = problem.minimal_core()
    fixes = propose_fixes(problem, core, retry=partial(find_choice, inventory, variants, rules))
    if problem.variant.cuda_compiler == "clang":
        fixes += _back_to_nvcc(inventory, variants, rules, request)
    conflict = describe_conflict(problem, core)
    return replace(conflict, fixes=fixes, notes=(*conflict.notes, *_overruled_pins(request, fixes)))


def _back_to_nvcc(
    inventory: Inventory, variants: Sequence[BuildVariant], rules: Sequence[Rule], request: Request
) -> tuple[Fix, ...]:
    """Return the fix of compiling the kernels with nvcc, if that works with either host compiler."""
    with_nvcc = []
    for variant in variants:
        if variant.cuda_compiler == "clang":
            with_gcc = tuple("gcc" if kind == "clang" else kind for kind in variant.kinds)
            with_nvcc += [replace(variant, cuda_compiler="nvcc", kinds=kinds) for kinds in (with_gcc, variant.kinds)]
    # As in `Options.with_fix`, a flag that chose the clang goes too.
    pins = tuple(pin for pin in request.pins if pin.kind != "clang" or pin.origin.source != "flag")
    if find_choice(inventory, with_nvcc, rules, replace(request, pins=pins)) is None:
        return ()
    return (Fix(cuda_compiler="nvcc", why="compiles the kernels with nvcc"),)


def _overruled_pins(request: Request, fixes: Sequence[Fix]) -> list[str]:
    """Return a note for each setting or variable that a fix overrules, and that would hold again in the next run."""
    notes = []
    for pin in request.pins:
        if pin.origin.source in ("settings", "variable") and any(pin.kind in fix.pins for fix in fixes):
            notes.append(f"a flag overrules {pin.origin} for one run; change that to make the fix last")
    return notes


def find_choice(
    inventory: Inventory, variants: Sequence[BuildVariant], rules: Sequence[Rule], request: Request
) -> Choice | None:
    """Return the installs that `solve` would choose, or None. It explains nothing and logs nothing."""
    _, best = _try_variants(inventory, variants, rules, request)
    return best.choice if best else None


def _try_variants(
    inventory: Inventory, variants: Sequence[BuildVariant], rules: Sequence[Rule], request: Request
) -> tuple[list[_Attempt], _Attempt | None]:
    """Return every attempt, and the best solved one of the first group of variants that has any."""
    attempts = []
    for group in rank_variants(inventory, variants, request):
        solved = []
        for variant in group:
            problem = ConstraintProblem(inventory, variant, rules, request)
            attempt = _Attempt(problem, problem.best())
            attempts.append(attempt)
            if attempt.choice:
                solved.append(attempt)
                if _cost(attempt) == (0, 0, 0):
                    break
        if solved:
            return attempts, min(solved, key=_cost)
    return attempts, None


def _cost(attempt: _Attempt) -> tuple[int, int, int]:
    """Return how many tools a solution would have to install, how many risks it takes, and how many edits it needs."""
    assert attempt.choice
    to_install = [install for install in attempt.choice.values() if is_offer(install)]
    problem = attempt.problem
    return len(to_install), len(problem.broken_risks(attempt.choice)), len(problem.needed_edits(attempt.choice))


def _make_plan(problem: ConstraintProblem, choice: Choice, first_tried: ConstraintProblem) -> Plan:
    request = problem.request
    selected = {kind: install for kind, install in choice.items() if install}
    reasons: dict[str, str] = {kind: why_chosen(problem, choice, kind) for kind in selected}

    gpu_fallback = None
    if first_tried.variant.device != problem.variant.device:
        gpu_fallback = describe_conflict(first_tried, first_tried.minimal_core())
        reasons["device"] = f"a GPU build is not possible: {gpu_fallback.summary}"
    elif request.device:
        reasons["device"] = f"asked for by {request.device_origin}"
    elif not problem.variant.by_default:
        reasons["device"] = "the lock has a toolkit, which --cpu would drop"
    else:
        reasons["device"] = problem.variant.why

    notes = []
    archs = problem.archs
    if archs:
        reasons["gpu_arch"] = f"from {request.gpu_archs_origin}"
    elif problem.variant.device == "gpu":
        archs, reasons["gpu_arch"] = _default_archs(problem, choice)
        if problem.variant.prefers_one_arch and not request.is_for_others and archs:
            archs = (replace(min(archs), form="compute"),)
            reasons["gpu_arch"] = "none was asked for, and no GPU was found; the oldest common one"
            notes.append(
                f"the kernels get machine code for {archs[0].version}, and PTX, which a newer GPU's driver compiles "
                "when it first loads them; name your GPU with --gpu-arch to avoid that wait"
            )

    unused_flags = [pin.origin for pin in request.pins if pin.kind not in choice and pin.origin.source == "flag"]
    notes += [f"{flag} is not used by this build" for flag in unused_flags]
    return Plan(
        host=problem.inventory.host,
        selected=selected,
        reasons=reasons,
        gpu_archs=archs,
        warnings=_warnings(problem, choice),
        notes=tuple(notes),
        gpu_fallback=gpu_fallback,
        cuda_components=problem.variant.cuda_components,
        cuda_compiler=problem.variant.cuda_compiler,
        cpu_arch=request.cpu_arch,
    )


def _default_archs(problem: ConstraintProblem, choice: Choice) -> tuple[tuple[GpuArch, ...], str]:
    """Return the architectures to build for when none was asked for, and the reason for them."""
    tensorflow = choice.get("tensorflow")
    if isinstance(tensorflow, TensorFlow):
        archs = _supported_archs(problem, choice, tensorflow.gpu_archs)
        if archs:
            return archs, "none was asked for; TensorFlow was built for these"

    # Imported here because few builds need the table.
    from kitlock.knowledge.gpus import common_archs

    archs = _supported_archs(problem, choice, common_archs())
    return archs, "none was asked for; these are the common ones that the toolkit knows"


def _supported_archs(problem: ConstraintProblem, choice: Choice, archs: Sequence[GpuArch]) -> tuple[GpuArch, ...]:
    supported = []
    for arch in archs:
        if problem.supports_arch(choice, arch):
            supported.append(arch)
        else:
            log.debug("leaving out GPU architecture %s, which the chosen installs do not support", arch)
    return tuple(supported)


def _warnings(problem: ConstraintProblem, choice: Choice) -> tuple[Finding, ...]:
    warnings = [problem.describe_breach(risk, choice) for risk in problem.broken_risks(choice)]
    for kind, install in choice.items():
        if install is None and kind in problem.variant.warn_if_missing:
            message = f"no usable {title(kind)} was found, and the build needs one"
            warnings.append(Finding("missing-install", message, "the scan", "risk"))
    return tuple(warnings)


def _log_attempts(variants: Sequence[BuildVariant], attempts: list[_Attempt], best: _Attempt | None) -> None:
    """Log how each variant fared, and then why each candidate of the best one was or was not chosen."""
    for attempt in attempts:
        name = describe_variant(attempt.problem.variant)
        if attempt.choice:
            log.debug("%s is possible (tools to install: %d, known risks: %d, edits: %d)", name, *_cost(attempt))
        else:
            _log_conflict(name, attempt.problem)

    tried = [attempt.problem.variant for attempt in attempts]
    untried = [describe_variant(variant) for variant in variants if variant not in tried]
    if untried:
        log.debug("not tried, because the options rule it out or it ranks lower: %s", ", ".join(untried))

    if best and best.choice:
        log.debug("choosing %s", describe_variant(best.problem.variant))
        _log_candidates(best.problem, best.choice)


def _log_conflict(variant_name: str, problem: ConstraintProblem) -> None:
    conflict = describe_conflict(problem, problem.minimal_core())
    log.debug("%s is not possible: %s", variant_name, conflict.summary)
    for party in conflict.sides:
        for finding in party.findings:
            log.debug("  %s at %s: %s [%s]", party.install.label, party.install.path, finding.message, finding.source)


def _log_candidates(problem: ConstraintProblem, choice: Choice) -> None:
    for kind, chosen in choice.items():
        if chosen:
            log.debug("chose %s at %s: %s", chosen.label, chosen.path, why_chosen(problem, choice, kind))
        else:
            log.debug("chose no %s", title(kind))
        for install in problem.installs(kind):
            if install is not chosen:
                log.debug("  not %s at %s: %s", install.label, install.path, why_not_chosen(problem, choice, install))
