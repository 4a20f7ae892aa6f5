"""Which versions go together, by the rules alone: the solver, run over releases instead of installs."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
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
from kitlock.solver.search import Constraint

Verdict = Literal["tested", "compatible", "risky", "incompatible", "unknown"]
Releases = Mapping[Kind, Sequence[Version]]

_EARLY_RELEASE = re.compile(r"alpha|beta|dev|[0-9][ab][0-9]")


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


@dataclass(frozen=True)
class _Question:
    request: Request
    rules: Sequence[Rule]
    releases: Releases
    #: The versions that TensorFlow and each pin may stand for.
    meant: Releases

    def problem(self, *free: Kind) -> Problem:
        """The pinned kinds, with every known release of the `free` ones."""
        kinds = [*self.meant, *free]
        if self.request.gpu_archs or any(kind in GPU_KINDS for kind in kinds):
            kinds.append("cuda")
        versions = {kind: self.meant.get(kind) or self.releases[kind] for kind in kinds}
        installs = (Install(kind=kind, version=each, path=Path()) for kind in versions for each in versions[kind])
        host = Host(os="macos" if "xcode" in versions else "linux", machine="x86_64")
        way = Requirements(builds="tensorflow", kinds=tuple(versions))
        return Problem(Inventory(host, tuple(installs)), way, self.rules, replace(self.request, pins=()))


def judge(tensorflow: Version, request: Request, rules: Sequence[Rule], releases: Releases) -> Compatibility:
    meant: dict[Kind, Sequence[Version]] = {"tensorflow": [tensorflow]}
    meant |= {pin.kind: _meant_by(pin.versions, releases.get(pin.kind, ())) for pin in request.pins if pin.versions}
    is_early = bool(_EARLY_RELEASE.search(tensorflow.text))
    if is_early:
        rules = [
            replace(rule, level="risk") if rule.level == "hard" and "tensorflow" in rule.when else rule
            for rule in rules
        ]
    question = _Question(request, rules, releases, meant)
    beyond = [kind for kind, found in meant.items() if _beyond(kind, found, releases)]
    findings = [_unknown(kind, meant[kind][0], releases[kind]) for kind in beyond]

    if is_early:
        message = f"{tensorflow} is an early pre-release, whose limits may differ from those of the release"
        findings.append(
            Finding("pre-release", message, "https://github.com/tensorflow/tensorflow/issues/27575", "risk")
        )

    problem = question.problem()
    unpinned = [kind for kind in problem.candidates if kind not in meant]
    choice = problem.best()
    if choice is None:
        return Compatibility("incompatible", (*_objections(problem, unpinned), *findings), {})

    risks = [risk for risk in problem.risks if not risk.met_by(choice)]
    findings += [problem.finding(risk, choice, unpinned) for risk in risks]
    rows = [rule for rule in rules if rule.level == "tested" and tensorflow in rule.when.get("tensorflow", ())]
    match = None if beyond or is_early else next((row for row in rows if _is_the_point(row, meant)), None)
    if match:
        point = ", ".join(f"{title(kind)} {versions.in_words()}" for kind, versions in match.needs.items())
        message = f"TensorFlow {match.when['tensorflow']} was tested with {point}"
        findings.insert(0, Finding(match.id, message, match.source, "tested"))
    verdict: Verdict = "unknown" if beyond else "tested" if match else "risky" if findings else "compatible"
    advice = {} if "tensorflow" in beyond else _advise(question, rows, {risk.name for risk in risks})
    return Compatibility(verdict, tuple(findings), advice)


def _advise(question: _Question, tested_rows: Sequence[Rule], accepted_risks: Collection[str]) -> dict[Kind, Advice]:
    settled = set(question.meant)
    if not settled.isdisjoint(COMPILERS):
        settled.update(COMPILERS)
    if question.request.device == "cpu":
        settled.update(GPU_KINDS)
    advice = {}
    for kind in question.releases:
        if kind not in settled:
            wider = question.problem(kind)
            careful = [*wider.hard, *(risk for risk in wider.risks if risk.name not in accepted_risks)]
            rows = (row for row in tested_rows if row.os in (None, wider.inventory.host.os) and kind in row.needs)
            tested = next((str(row.needs[kind]) for row in rows), None)
            advice[kind] = Advice(_range(wider, careful, kind), _range(wider, wider.hard, kind), tested)
    return advice


def _meant_by(versions: VersionRange, known: Sequence[Version]) -> list[Version]:
    """The known releases that a pin covers, and the pin's own numbers where they say more."""
    own = [each for each in versions.bounds if each in versions]
    covered = [each for each in known if each in versions]

    def is_refined(version: Version, others: Sequence[Version]) -> bool:
        return any(other.agrees_with(version) and len(other.parts) > len(version.parts) for other in others)

    everything = list(dict.fromkeys([*covered, *own]))
    # `>99` covers nothing known and has no version of its own but the one after its bound.
    after = [Version.of(*each.parts[:-1], each.parts[-1] + 1) for each in versions.bounds]
    return [each for each in everything if not is_refined(each, everything)] or after or [Version.of(1)]


def _beyond(kind: Kind, versions: Sequence[Version], releases: Releases) -> bool:
    """Whether none of the versions is a known release. A new minor of a known compiler is known enough."""
    if kind not in releases:
        return False
    parts = 1 if kind in (*COMPILERS, "bazel") else 2
    return not any(each.cut(parts).agrees_with(known) for each in versions for known in releases[kind])


def _unknown(kind: Kind, version: Version, known: Sequence[Version]) -> Finding:
    message = f"no rule covers {title(kind)} {version}; the rules know releases from {known[0]} to {known[-1]}"
    return Finding("no-data", message, "kitlock's list of releases", "risk")


def _is_the_point(row: Rule, meant: Releases) -> bool:
    pinned = (kind for kind in meant if kind != "tensorflow")
    return all(kind in row.needs and any(each in row.needs[kind] for each in meant[kind]) for kind in pinned)


def _objections(problem: Problem, unpinned: Collection[Kind]) -> list[Finding]:
    """Every independent reason: after each core is told, its rules are set aside and the search goes on."""
    findings: list[Finding] = []
    remaining = list(problem.hard)
    while problem.search.first(remaining) is None:
        core = problem.search.irreducible(remaining)
        demands = [each for each in core if each.explain]
        for demand in demands:
            # With only this demand lifted the rest of the core has a solution, which must break it.
            example = problem.search.first([each for each in core if each is not demand])
            assert example
            findings.append(problem.finding(demand, example, unpinned))
        remaining = [each for each in remaining if each not in demands]
    return findings


def _range(problem: Problem, constraints: Sequence[Constraint], kind: Kind) -> str | None:
    def fits(install: Install) -> bool:
        return problem.search.first([*constraints, Constraint("", (kind,), lambda each: each is install)]) is not None

    oldest_first = [each for each in reversed(problem.candidates[kind]) if each]
    runs = [[each.version for each in run] for is_fit, run in groupby(oldest_first, fits) if is_fit]
    return "|".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs) or None
