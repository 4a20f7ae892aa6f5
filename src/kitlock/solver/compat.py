"""Which versions go together, by the rules alone: the solver, run over releases instead of installs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from kitlock.model.install import COMPILERS, GPU_KINDS, Host, Install, Inventory, Kind, title
from kitlock.model.plan import Finding
from kitlock.model.request import Request, Requirements
from kitlock.model.rule import Rule
from kitlock.model.version import Version, VersionRange
from kitlock.solver.problem import Problem
from kitlock.solver.search import Choice, Constraint

Verdict = Literal["tested", "compatible", "risky", "incompatible", "unknown"]
Releases = Mapping[Kind, Sequence[Version]]


@dataclass(frozen=True)
class Advice:
    """For a kind that was not pinned. Ranges are in the syntax of pins, and None if nothing qualifies."""

    #: The known releases that add no risk.
    works: str | None
    #: The known releases that no hard rule rejects.
    allowed: str | None
    tested: str | None


@dataclass(frozen=True)
class Compatibility:
    verdict: Verdict
    findings: tuple[Finding, ...]
    advice: Mapping[Kind, Advice]


def judge(tensorflow: Version, request: Request, rules: Sequence[Rule], releases: Releases) -> Compatibility:
    pins = {pin.kind: pin.versions for pin in request.pins if pin.versions}
    host = Host(os="macos" if "xcode" in pins else "linux", machine="x86_64")
    meant: dict[Kind, Sequence[Version]] = {"tensorflow": [tensorflow]}
    meant |= {kind: _meant_by(versions, releases.get(kind, ())) for kind, versions in pins.items()}
    unknown = [
        _unknown(kind, found[0], releases[kind]) for kind, found in meant.items() if _beyond(kind, found, releases)
    ]
    if request.gpu_archs or any(kind in pins for kind in GPU_KINDS):
        meant.setdefault("cuda", releases["cuda"])

    def problem_for(versions: Mapping[Kind, Sequence[Version]]) -> Problem:
        installs = (Install(kind=kind, version=each, path=Path()) for kind in versions for each in versions[kind])
        way = Requirements(builds="tensorflow", kinds=tuple(versions))
        return Problem(Inventory(host, tuple(installs)), way, rules, replace(request, pins=()))

    problem = problem_for(meant)
    choice = problem.best()
    if choice is None:
        return Compatibility("incompatible", (*_objections(problem), *unknown), {})

    risks = [problem.finding(risk, choice) for risk in problem.risks if not risk.met_by(choice)]
    rows = [rule for rule in rules if rule.level == "tested" and tensorflow in rule.when.get("tensorflow", ())]
    match = next((row for row in rows if _is_the_point(row, pins, meant)), None)
    verdict: Verdict = "unknown" if unknown else "tested" if match else "risky" if risks else "compatible"
    findings = [*unknown, *risks]
    if match and not unknown:
        point = ", ".join(f"{title(kind)} {versions.in_words()}" for kind, versions in match.needs.items())
        message = f"TensorFlow {match.when['tensorflow']} was tested with {point}"
        findings.insert(0, Finding(match.id, message, match.source, "tested"))

    advice: dict[Kind, Advice] = {}
    accepted = {risk.name for risk in problem.risks if not risk.met_by(choice)}
    for kind in releases if not _beyond("tensorflow", [tensorflow], releases) else ():
        rival_compiler = kind in COMPILERS and any(other in pins for other in COMPILERS)
        gpu_unwanted = kind in GPU_KINDS and request.device == "cpu"
        if kind == "tensorflow" or kind in pins or rival_compiler or gpu_unwanted:
            continue
        with_cuda = {"cuda": releases["cuda"]} if kind == "cudnn" else {}
        wider = problem_for({**with_cuda, **meant, kind: releases[kind]})  # type: ignore[dict-item]
        careful = [*wider.hard, *(risk for risk in wider.risks if risk.name not in accepted)]
        for_this_os = (row for row in rows if row.os in (None, "macos" if kind == "xcode" else host.os))
        tested = next((str(row.needs[kind]) for row in for_this_os if kind in row.needs), None)
        advice[kind] = Advice(_range(wider, careful, kind), _range(wider, wider.hard, kind), tested)
    return Compatibility(verdict, tuple(findings), advice)


def _meant_by(versions: VersionRange, known: Sequence[Version]) -> list[Version]:
    """The known releases that a pin covers, and the pin's own numbers where they say more."""
    exact = versions.single
    covered = [each for each in known if each in versions and not (exact and len(each.parts) <= len(exact.parts))]
    if exact:
        return covered or [exact]
    # A bound can fall inside a known release, as `>=3.7.2` does in 3.7.
    bounds = [each for each in versions.bounds if each in versions]
    finer = [each for each in bounds if not any(each.agrees_with(other) and other >= each for other in covered)]
    coarse = [each for each in covered if not any(each.agrees_with(other) for other in finer)]
    return (
        coarse + finer
        or [Version.of(*each.parts[:-1], each.parts[-1] + 1) for each in versions.bounds[-1:]]
        or [Version.of(0)]
    )


def _beyond(kind: Kind, versions: Sequence[Version], releases: Releases) -> bool:
    """Whether none of the versions is a known release. A new minor of a known compiler is known enough."""
    if kind not in releases:
        return False
    parts = 1 if kind in (*COMPILERS, "bazel") else 2
    return not any(each.cut(parts).agrees_with(known) for each in versions for known in releases[kind])


def _unknown(kind: Kind, version: Version, known: Sequence[Version]) -> Finding:
    message = f"no rule covers {title(kind)} {version}; the rules know releases from {known[0]} to {known[-1]}"
    return Finding("no-data", message, "kitlock's list of releases", "risk")


def _is_the_point(row: Rule, pins: Mapping[Kind, VersionRange], meant: Mapping[Kind, Sequence[Version]]) -> bool:
    def agrees(kind: Kind) -> bool:
        tested = row.needs[kind]
        return any(each in tested for each in meant[kind]) or any(
            each in pins[kind] for each in tested.bounds[:1] if not pins[kind].single
        )

    # The official rows name no NCCL, TensorRT or MPI, so a pin on those leaves the tested point.
    return all(kind in row.needs and agrees(kind) for kind in pins)


def _objections(problem: Problem) -> list[Finding]:
    """Every independent reason: after each core is told, its rules are set aside and the search goes on."""
    findings: list[Finding] = []
    remaining = list(problem.hard)
    while problem.search.first(remaining) is None:
        core = problem.search.irreducible(remaining)
        demands = [each for each in core if each.explain]
        for demand in demands:
            # With only this demand lifted the rest of the core has a solution, which must break it.
            example: Choice | None = problem.search.first([each for each in core if each is not demand])
            assert example
            findings.append(problem.finding(demand, example))
        remaining = [each for each in remaining if each not in demands]
    return findings


def _range(problem: Problem, constraints: Sequence[Constraint], kind: Kind) -> str | None:
    def fits(install: Install) -> bool:
        return problem.search.first([*constraints, Constraint("", (kind,), lambda each: each is install)]) is not None

    oldest_first = [each for each in reversed(problem.candidates[kind]) if each]
    runs = [[each.version for each in run] for is_fit, run in groupby(oldest_first, fits) if is_fit]
    return "|".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs) or None
