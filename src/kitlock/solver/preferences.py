"""The soft constraints. The name of each is the reason that is shown for an install that it picks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import cast

from kitlock.model.install import COMPILERS, Kind, Library, Preference, TensorFlow
from kitlock.model.pin import Pin
from kitlock.model.plan import is_offer
from kitlock.model.request import Request
from kitlock.model.rule import Rule
from kitlock.model.version import Version, VersionRange, gap
from kitlock.solver.search import Candidate, Candidates, Choice, Constraint

#: Compares the version that is wanted with that of a candidate.
_VersionMatch = Callable[[Version, Version], bool]


def prefer_users_choice(request: Request, candidates: Candidates) -> Iterator[Constraint]:
    """Prefer what is locked, and then what variables, modules and the active environment point at."""
    for kind in candidates:
        if kind in request.locked:
            yield Constraint("kept from kitlock.lock", (kind,), partial(_is_at, request.locked[kind]))

    default_python = request.default_python
    if default_python and "python" in candidates:
        yield Constraint(default_python.origin.text, ("python",), partial(_is_admitted, default_python))

    yield from prefer_favoured(candidates, weak=False)


def prefer_favoured(candidates: Candidates, weak: bool) -> Iterator[Constraint]:
    """Prefer the installs that have a strong Preference, or those that have a weak one."""
    preferred: list[tuple[Preference, Kind]] = []
    for kind, installs in candidates.items():
        preferred += [(install.favour, kind) for install in installs if install and install.favour]
    for preference, kind in sorted(dict.fromkeys(preferred), key=lambda pair: pair[0].rank):
        if preference.is_weak == weak:
            yield Constraint(preference.why, (kind,), partial(_has_preference, preference))


def _is_at(path: Path, install: Candidate) -> bool:
    return install is not None and (install.path == path or path in install.aliases)


def _is_admitted(pin: Pin, install: Candidate) -> bool:
    return install is not None and pin.admits(install)


def _has_preference(preference: Preference, install: Candidate) -> bool:
    return install is not None and install.favour == preference


def avoid_installing(candidates: Candidates, risks: Sequence[Constraint]) -> Iterator[Constraint]:
    """Install nothing that is a known risk, and then as little as possible. An existing risk is no cause to install."""
    installable_kinds = [kind for kind, installs in candidates.items() if any(map(is_offer, installs))]
    if not installable_kinds:
        return
    for risk in risks:
        yield Constraint("no known risk", risk.kinds, partial(_installs_no_risk, risk), role="no-risky-install")
    for kind in installable_kinds:
        yield Constraint("installed already", (kind,), lambda install: not is_offer(install))


def _installs_no_risk(risk: Constraint, *installs: Candidate) -> bool:
    return not any(map(is_offer, installs)) or risk.holds(*installs)


def prefer_nearest(risk: Constraint, choice: Choice, candidates: Candidates) -> Iterator[Constraint]:
    """For a risk that cannot be avoided, prefer the version nearest to those that it accepts, then the next nearest."""
    owner = choice[risk.owner]
    if risk.accepts is None or owner is None:
        return
    accepted = risk.accepts(owner)
    kind = cast(Kind, risk.subject)
    # Within a compiler's major, a later release only mends bugs.
    parts = 1 if kind in COMPILERS else 2
    versions = {install.version for install in candidates[kind] if install and install.version}
    distances = {version: _distance(version, accepted, parts) for version in versions if version not in accepted}
    # The last step would admit every candidate.
    for step in sorted(set(distances.values()))[:-1]:
        near = {version for version, distance in distances.items() if distance <= step}
        yield Constraint(f"the nearest to what works ({accepted.in_words()})", (kind,), partial(_is_among, near))


def _distance(version: Version, accepted: VersionRange, parts: int) -> tuple[int, ...]:
    """Return how far a version is from the nearest bound, by so many of its leading parts. Nearer sorts first."""
    have = (*version.parts, 0)[:parts]
    return min(gap(have, (*bound.parts, 0)[:parts]) for bound in accepted.bounds)


def _is_among(versions: Collection[Version], install: Candidate) -> bool:
    return install is not None and install.version in versions


def avoid_downloads(candidates: Candidates) -> Iterator[Constraint]:
    """Prefer what is installed to what the build would download."""
    for kind, installs in candidates.items():
        if not any(install and install.is_download for install in installs):
            continue
        if kind == "cudnn":
            # Whoever downloads the toolkit wants a build that does not depend on the machine.
            yield Constraint("installed, as the toolkit is", (kind, "cuda"), _both_or_neither_downloaded)
        else:
            yield Constraint("installed, so not downloaded", (kind,), _is_not_downloaded)


def _both_or_neither_downloaded(first: Candidate, second: Candidate) -> bool:
    return first is not None and second is not None and first.is_download == second.is_download


def _is_not_downloaded(install: Candidate) -> bool:
    return install is not None and not install.is_download


def prefer_system_compiler(candidates: Candidates) -> Iterator[Constraint]:
    """Prefer a compiler in /usr/bin. One with a sysroot of its own does not see the system's libraries."""
    for kind in candidates:
        if kind in COMPILERS:
            yield Constraint("it sees the system's libraries, which the code uses", (kind,), _is_in_usr_bin)


def _is_in_usr_bin(compiler: Candidate) -> bool:
    return compiler is not None and compiler.path.parent.parts[-2:] == ("usr", "bin")


def prefer_known_good(tested_rules: Sequence[Rule], candidates: Candidates) -> Iterator[Constraint]:
    """Prefer what TensorFlow was built with, then what it was tested with, then a library made for the chosen CUDA."""
    for kind in candidates:
        if kind in ("cuda", "cudnn") and "tensorflow" in candidates:
            for reason, matches in _CLOSENESS_TO_TENSORFLOW.items():
                yield Constraint(reason, (kind, "tensorflow"), partial(_matches_tensorflow, matches))
        yield from _prefer_tested(kind, tested_rules, candidates)
        if kind in ("cudnn", "nccl", "tensorrt") and "cuda" in candidates:
            yield Constraint("built for this CUDA", (kind, "cuda"), partial(_is_built_for, _same_release))
            yield Constraint("built for this CUDA major", (kind, "cuda"), partial(_is_built_for, _same_major))


def _same_release(wanted: Version, version: Version) -> bool:
    # Build records often give only a major, which names no release.
    return len(wanted.parts) > 1 and wanted.truncate(2).agrees_with(version)


def _same_major(wanted: Version, version: Version) -> bool:
    return wanted.major == version.major


def _adjacent_major(wanted: Version, version: Version) -> bool:
    return abs(wanted.major - version.major) == 1


_CLOSENESS_TO_TENSORFLOW: dict[str, _VersionMatch] = {
    "TensorFlow was built with this release": _same_release,
    "the same major as TensorFlow was built with": _same_major,
    "the nearest major to the one that TensorFlow was built with": _adjacent_major,
}


def _matches_tensorflow(matches: _VersionMatch, install: Candidate, tensorflow: Candidate) -> bool:
    if install is None or install.version is None or not isinstance(tensorflow, TensorFlow):
        return False
    wanted = tensorflow.cuda_version if install.kind == "cuda" else tensorflow.cudnn_version
    return wanted is not None and matches(wanted, install.version)


def _is_built_for(matches: _VersionMatch, library: Candidate, cuda: Candidate) -> bool:
    if not isinstance(library, Library) or library.built_for_cuda is None:
        return False
    return cuda is not None and cuda.version is not None and matches(library.built_for_cuda, cuda.version)


def _prefer_tested(kind: Kind, tested_rules: Sequence[Rule], candidates: Candidates) -> Iterator[Constraint]:
    """Prefer a tested version of a kind, or else its major. Rules with the same `when` kinds form one constraint."""
    groups: dict[tuple[Kind, ...], list[Rule]] = {}
    for rule in tested_rules:
        if kind in rule.needs and kind not in rule.when and rule.when.keys() <= candidates.keys():
            when_kinds = cast(tuple[Kind, ...], tuple(rule.when))
            groups.setdefault(when_kinds, []).append(rule)

    for when_kinds, rules in groups.items():
        tested = _TestedVersions(kind, rules)
        yield Constraint("a tested version", (kind, *when_kinds), tested.include_version)
        if kind != "python":
            yield Constraint("the same major as a tested version", (kind, *when_kinds), tested.include_major)


class _TestedVersions:
    """The versions of one kind that some `tested` rules list, given the installs of the kinds in their `when`."""

    def __init__(self, kind: Kind, rules: Sequence[Rule]) -> None:
        self._kind = kind
        self._rules = rules
        self._ranges_for = cache(self._find_ranges)

    def include_version(self, install: Candidate, *others: Candidate) -> bool:
        if install is None or install.version is None:
            return False
        return self._include(install.version, others)

    def include_major(self, install: Candidate, *others: Candidate) -> bool:
        if install is None or install.version is None:
            return False
        # Before 1.0, as for old Bazels, the minor counts as the major.
        major = install.version.truncate(2 if install.version.major == 0 else 1)
        return self._include(major, others)

    def _include(self, version: Version, others: Sequence[Candidate]) -> bool:
        other_versions = tuple(other.version if other else None for other in others)
        return any(version in tested for tested in self._ranges_for(other_versions))

    def _find_ranges(self, other_versions: tuple[Version | None, ...]) -> list[VersionRange]:
        ranges = []
        for rule in self._rules:
            pairs = zip(other_versions, rule.when.values(), strict=True)
            if all(version in accepts for version, accepts in pairs):
                ranges.append(rule.needs[self._kind])
        return ranges
