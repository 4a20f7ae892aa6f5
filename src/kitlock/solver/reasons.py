"""Why a solution has the installs that it has, and not the others."""

from __future__ import annotations

from kitlock.model.install import Install, Kind
from kitlock.model.plan import is_offer
from kitlock.solver.problem import ConstraintProblem
from kitlock.solver.search import Choice, Constraint


def why_chosen(problem: ConstraintProblem, choice: Choice, kind: Kind) -> str:
    """Return the reason that a plan gives for its install of a kind."""
    install = choice[kind]
    assert install

    pins = [constraint.name for constraint in problem.hard if _is_users_pin(problem, constraint, kind)]
    if pins:
        reason = f"chosen by {' and '.join(pins)}"
        return f"{reason}; the build downloads it" if install.is_download else reason
    if is_offer(install):
        return "no installed one fits"
    if install.is_download:
        is_locked = problem.request.locked.get(kind) == install.path
        reason = "kept from kitlock.lock" if is_locked else "no installed one fits as well"
        return f"{reason}; the build downloads it"
    if install in problem.variant.provided:
        return ", ".join(install.found_by)
    if kind == "tensorflow":
        return "installed in that Python"

    for constraint in problem.soft_constraints(choice):
        avoids_a_risk = constraint.level == "risk" or constraint.role == "no-risky-install"
        if constraint.owner == kind and not avoids_a_risk and constraint.met_by(choice):
            return constraint.name
    return _why_by_version(problem, choice, install)


def _is_users_pin(problem: ConstraintProblem, constraint: Constraint, kind: Kind) -> bool:
    # The default Python is a pin too, but is not among the request's.
    return constraint.owner == kind and constraint.pin in problem.request.pins


def _why_by_version(problem: ConstraintProblem, choice: Choice, install: Install) -> str:
    """Return the reason for an install that no pin or preference picked: it is the newest, or the newest that fits."""
    installs = problem.installs(install.kind)
    if len(installs) == 1:
        return "the only one found"
    newest = installs[0]
    if newest.version == install.version:
        return f"the newest of {len(installs)} found"

    with_newest = {**choice, install.kind: newest}
    for constraint in (*reversed(problem.hard), *problem.risks, *problem.edits):
        if constraint.explain and constraint.met_by(choice) and not constraint.met_by(with_newest):
            owner = with_newest[constraint.owner]
            assert owner
            finding = constraint.explain(owner)
            separator = " " if constraint.subject else ": "
            return f"the newest that fits ({owner.label}{separator}{finding.brief or finding.message})"
    return "the newest that fits"


def why_not_chosen(problem: ConstraintProblem, choice: Choice, rival: Install) -> str:
    """Return what would go wrong, or be lost, if a rival took the place of the chosen install of its kind."""
    with_rival = {**choice, rival.kind: rival}
    broken = [constraint for constraint in problem.hard if not constraint.met_by(with_rival)]
    if broken:
        objections = "; ".join(_describe_objection(constraint, with_rival) for constraint in reversed(broken))
        depends_on_others = all(len(constraint.kinds) > 1 for constraint in broken)
        return f"it does not fit with the others chosen: {objections}" if depends_on_others else objections

    for constraint in problem.soft_constraints(choice):
        if constraint.met_by(choice) and not constraint.met_by(with_rival):
            if constraint.level == "risk":
                return f"it fits, but is a risk: {_describe_objection(constraint, with_rival)}"
            return f"it fits, but loses on this preference: {constraint.name}"

    chosen = choice[rival.kind]
    if chosen and chosen.version != rival.version:
        return "it fits, but is older"
    return "it fits, but the chosen one has the same version, and fewer defects or an earlier path"


def _describe_objection(constraint: Constraint, choice: Choice) -> str:
    if constraint.pin:
        return f"it does not match {constraint.name}"
    owner = choice[constraint.owner]
    if owner is None or constraint.explain is None:
        return constraint.name
    finding = constraint.explain(owner)
    separator = " " if constraint.subject else ": "
    return f"{owner.label}{separator}{finding.message} [{finding.source}]"
