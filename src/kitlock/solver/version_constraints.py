"""The constraints between versions: those of the rules, and the limits that installs state in their own files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from kitlock.model.gpu import GpuArch
from kitlock.model.install import KINDS, BuildTarget, Host, Install, Kind, Level, Limit, title
from kitlock.model.plan import Finding
from kitlock.model.profile import CudaCompiler
from kitlock.model.rule import Lift, Rule
from kitlock.model.version import Version, VersionRange
from kitlock.solver.search import Candidate, Candidates, Constraint

#: The versions that are fixed before solving, by subject. Only `gpu_arch` may have more than one.
HostFacts = Mapping[str, Sequence[Version]]


def host_facts(host: Host, archs: Sequence[GpuArch]) -> HostFacts:
    """Return what is known of the host, and the architectures to build for."""
    facts = {"gpu_arch": [arch.version for arch in archs]}
    if host.glibc:
        facts["glibc"] = [host.glibc]
    if host.driver:
        facts["driver"] = [host.driver]
    if host.os == "macos" and host.os_version:
        facts["macos"] = [host.os_version]
    return facts


def is_relevant(rule: Rule, host: Host, builds: BuildTarget, cuda_compiler: CudaCompiler = "nvcc") -> bool:
    """Whether a rule is meant for this host and this kind of build."""
    if builds == "tensorflow":
        cuda_compiler = "clang"  # The rules for that name a clang, and in this build any clang compiles the kernels.
    is_for_host = rule.os in (None, host.os) and rule.machine in (None, host.machine)
    return is_for_host and rule.builds in (None, builds) and rule.cuda_compiler in (None, cuda_compiler)


def from_rule(rule: Rule, candidates: Candidates, facts: HostFacts, lifts: Sequence[Lift] = ()) -> Iterator[Constraint]:
    """Yield a constraint for each thing that the rule needs, or one against its `when` if it needs nothing."""
    if not _could_apply(rule, candidates, facts):
        return
    when_kinds = tuple(subject for subject in rule.when if subject in KINDS)
    other_subjects = [subject for subject in rule.when if subject != when_kinds[0]]
    with_others = _describe_conditions(rule, other_subjects)

    def does_not_apply(*installs: Candidate) -> bool:
        # zip leaves out the last install if it is only the one that is needed.
        return not all(_triggers(install, rule) for _, install in zip(when_kinds, installs, strict=False))

    if not rule.needs:
        fault = "does not work" if rule.level == "hard" else "has a known problem"
        subject = other_subjects[0] if other_subjects else ""
        yield _rule_constraint(rule, when_kinds, does_not_apply, subject, f"{fault} {with_others}".rstrip())

    for subject, accepts in rule.needs.items():
        demand = f"{with_others} needs {title(subject)} {accepts.in_words()}".lstrip()
        if subject in candidates:
            cured = [lift.versions for lift in lifts if (lift.rule, lift.kind) == (rule.id, subject)]
            yield _range_constraint(rule, when_kinds, does_not_apply, cast(Kind, subject), demand, cured)
        elif any(version not in accepts for version in facts.get(subject, ())):
            yield _rule_constraint(rule, when_kinds, does_not_apply, subject, demand)


def _could_apply(rule: Rule, candidates: Candidates, facts: HostFacts) -> bool:
    """Whether each entry of the rule's `when` is met by some candidate or fact."""
    for subject, versions in rule.when.items():
        if subject in candidates:
            is_met = any(_triggers(install, rule) for install in candidates[cast(Kind, subject)])
        else:
            is_met = any(version in versions for version in facts.get(subject, ()))
        if not is_met:
            return False
    return True


def _triggers(install: Candidate, rule: Rule) -> bool:
    """Whether an install meets the entry for its kind in the rule's `when`."""
    return install is not None and install.version in rule.when[install.kind] and not _waives(install, rule)


def _waives(install: Install, rule: Rule) -> bool:
    """Whether the install has the trait, or a limit of its own, that the rule gives way to."""
    if not rule.waived_by:
        return False
    if rule.waived_by in install.traits:
        return True
    return any(rule.waived_by == f"{limit.subject}-limit" and _outranks(limit, rule) for limit in install.limits)


def _outranks(limit: Limit, rule: Rule) -> bool:
    # A CUDA guessed from a folder's name sets no hard rule aside. A header whose check was taken out does.
    is_guess = limit.subject == "cuda" and limit.level != "hard"
    return not (is_guess and rule.level == "hard")


def _describe_conditions(rule: Rule, subjects: list[str]) -> str:
    """Return these entries of the rule's `when` in words, as in "with gcc 11 and glibc from 2.34"."""
    if not subjects:
        return ""
    conditions = " and ".join(f"{title(subject)} {rule.when[subject].in_words()}" for subject in subjects)
    return f"with {conditions}".removesuffix(" of any version")


def _range_constraint(
    rule: Rule,
    when_kinds: tuple[Kind, ...],
    is_exempt: Callable[..., bool],
    subject: Kind,
    demand: str,
    cured: Sequence[VersionRange],
) -> Constraint:
    kinds = when_kinds if subject in when_kinds else (*when_kinds, subject)
    position = kinds.index(subject)
    accepts = rule.needs[subject]
    if cured and rule.level == "risk":
        accepts = VersionRange.parse("|".join(str(versions) for versions in (accepts, *cured)))

    def holds(*installs: Candidate) -> bool:
        return _in_range(installs[position], accepts) or is_exempt(*installs)

    return replace(_rule_constraint(rule, kinds, holds, subject, demand), accepts=lambda _: accepts)


def _in_range(install: Candidate, accepts: VersionRange) -> bool:
    """Whether an install is within a range. No data is not incompatible, so an absent or unknown version is."""
    return install is None or install.version is None or install.version in accepts


def _rule_constraint(
    rule: Rule, kinds: tuple[Kind, ...], holds: Callable[..., bool], subject: str, demand: str
) -> Constraint:
    owner = kinds[0]
    message = f"{demand}: {rule.why}" if rule.why else demand
    return Constraint(
        name=f"{title(owner)} {rule.when[owner].in_words()} {demand}",
        kinds=kinds,
        holds=holds,
        level=rule.level,
        explain=lambda _: Finding(rule.id, message, rule.source, rule.level, brief=demand),
        subject=subject,
        rule=rule,
    )


def from_limits(candidates: Candidates, facts: HostFacts, builds: BuildTarget) -> Iterator[Constraint]:
    """Yield a constraint for each subject and level at which the installs of a kind state limits."""
    for kind, installs in candidates.items():
        for subject, level in _limited_subjects(installs, builds):
            if subject in candidates or facts.get(subject):
                yield _limit_constraint(kind, subject, level, facts.get(subject, ()))


def _limited_subjects(installs: Sequence[Candidate], builds: BuildTarget) -> list[tuple[str, Level]]:
    subjects = []
    for install in installs:
        if install:
            subjects += [(limit.subject, limit.level) for limit in install.limits if limit.builds in (None, builds)]
    return list(dict.fromkeys(subjects))


def _limit_constraint(kind: Kind, subject: str, level: Level, fixed_versions: Sequence[Version]) -> Constraint:
    """Return the constraint that each install of a kind puts on another kind, or else on the fixed versions."""

    def find_limit(owner: Candidate) -> Limit | None:
        for limit in owner.limits if owner else ():
            if limit.subject == subject and limit.level == level:
                return limit
        return None

    def accepts_install(owner: Candidate, other: Candidate) -> bool:
        limit = find_limit(owner)
        return limit is None or _in_range(other, limit.accepts)

    def accepts_fixed_versions(owner: Candidate) -> bool:
        limit = find_limit(owner)
        return limit is None or all(version in limit.accepts for version in fixed_versions)

    def accepted_by(owner: Install) -> VersionRange:
        limit = find_limit(owner)
        assert limit
        return limit.accepts

    def explain(owner: Install) -> Finding:
        limit = find_limit(owner)
        assert limit
        rule_id = f"{kind}-{subject}".replace("_", "-")
        return Finding(rule_id, f"accepts {title(subject)} {limit.accepts.in_words()}", limit.source, level)

    name = f"what each {title(kind)} says of {title(subject)}"
    if fixed_versions:
        return Constraint(name, (kind,), accepts_fixed_versions, level, explain, subject)
    return Constraint(name, (kind, cast(Kind, subject)), accepts_install, level, explain, subject, accepts=accepted_by)
