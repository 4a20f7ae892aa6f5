"""Changes of options that resolve a conflict. Each is proposed only after the solver has succeeded with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kitlock.model.gpu import GpuArch
from kitlock.model.install import GPU_KINDS, Install, Kind
from kitlock.model.pin import Origin, Pin
from kitlock.model.plan import Fix, is_offer
from kitlock.model.request import Request
from kitlock.model.version import VersionRange
from kitlock.solver.problem import ConstraintProblem
from kitlock.solver.search import Choice, Constraint
from kitlock.util.log import Logger

log = Logger(__name__)

#: Solves again for a changed request, with every variant open.
Retry = Callable[[Request], Choice | None]

#: How many parts of an installed version a user would type, where it is not two.
_PARTS_THAT_NAME_A_RELEASE = {"gcc": 1, "clang": 1, "bazel": 3}


def propose_fixes(problem: ConstraintProblem, core: Sequence[Constraint], retry: Retry) -> tuple[Fix, ...]:
    """Return the fixes for a problem with this minimal core: other pins, other architectures, or a CPU build."""
    blamed = list(dict.fromkeys(constraint.pin.kind for constraint in core if constraint.pin))
    proposals = [_change_pins(problem, [kind], retry) for kind in blamed]
    if not any(proposals):
        pinned = [pin.kind for pin in problem.request.pins if pin.kind in problem.candidates]
        proposals.append(_change_pins(problem, list(dict.fromkeys([*blamed, *pinned])), retry))
    if any(constraint.subject == "gpu_arch" for constraint in core):
        proposals.append(_drop_archs(problem.request, retry) or _fall_back_to_ptx(problem.request, retry))
    if problem.variant.device == "gpu":
        proposals.append(_build_for_cpu(problem.request, retry))
    return tuple(fix for fix in proposals if fix)


def release_of(installable: Install) -> str:
    """Return as much of the version of an installable candidate as a user would type."""
    assert installable.version
    return str(installable.version.truncate(2 if installable.kind in ("cuda", "bazel", "cmake") else 1))


def _without_pins(request: Request, kinds: Sequence[Kind]) -> Request:
    return replace(
        request,
        pins=tuple(pin for pin in request.pins if pin.kind not in kinds),
        default_python=None if "python" in kinds else request.default_python,
    )


def _change_pins(problem: ConstraintProblem, kinds: Sequence[Kind], retry: Retry) -> Fix | None:
    """Let the solver choose these kinds freely, and return the pins that lead to what it chose."""
    if not kinds:
        return None
    replacements = _find_replacements(problem, kinds)
    if not replacements:
        log.debug("no fix comes from other pins for %s", ", ".join(kinds))
        return None

    # A short version is the nicer pin, but may pick another install.
    for exact in (False, True):
        values = {kind: _pin_value(install, exact) for kind, install in replacements.items()}
        new_pins = [_make_pin(replacements[kind], value) for kind, value in values.items()]
        request = _without_pins(problem.request, list(replacements))
        choice = retry(replace(request, pins=(*request.pins, *new_pins)))
        if choice and all(choice.get(kind) == install for kind, install in replacements.items()):
            pins = {kind: str(value) for kind, value in values.items()}
            return Fix(pins=pins, why=_describe_replacements(replacements, choice))
        log.debug("not proposing %s: it leads to other installs", " ".join(pin.origin.text for pin in new_pins))
    return None


def _find_replacements(problem: ConstraintProblem, kinds: Sequence[Kind]) -> dict[Kind, Install]:
    """Solve the same variant without the pins on these kinds, and return the installs that those pins ruled out."""
    request = _without_pins(problem.request, kinds)
    if problem.variant.device == "gpu":
        request = replace(request, device="gpu")
    # A kind that joined only because it was pinned has to stay.
    variant = replace(problem.variant, kinds=tuple(problem.candidates))
    choice = ConstraintProblem(problem.inventory, variant, problem.rules, request).best()
    if choice is None:
        return {}

    old_pins = [pin for pin in (*problem.request.pins, problem.request.default_python) if pin]
    replacements = {}
    for kind in kinds:
        install = choice[kind]
        if install and any(pin.kind == kind and not pin.admits(install) for pin in old_pins):
            replacements[kind] = install
    return replacements


def _pin_value(install: Install, exact: bool) -> str | Path:
    """Return what a user would pin to get this install: a short version, or if `exact`, its path or whole version."""
    if install.is_download:
        return str(install.version if install.kind == "bazel" else install.path)
    if is_offer(install):
        return str(install.version) if exact else release_of(install)
    # An install that only a pinned path led to may not be found again once the pins change.
    if exact or install.found_indirectly or install.version is None or install.kind == "python":
        return install.path
    return str(install.version.truncate(_PARTS_THAT_NAME_A_RELEASE.get(install.kind, 2)))


def _make_pin(install: Install, value: str | Path) -> Pin:
    origin = Origin("flag", f"--{install.kind} {value}")
    if install.is_download:
        return Pin(install.kind, origin, VersionRange.parse(str(install.version)), download=True)
    if isinstance(value, Path):
        return Pin(install.kind, origin, paths=(value,))
    return Pin(install.kind, origin, VersionRange.parse(value))


def _describe_replacements(replacements: Mapping[Kind, Install], choice: Choice) -> str:
    """Return the remark beside a fix, which says where its installs come from."""
    installs = list(replacements.values())
    tensorflow = choice.get("tensorflow")
    if list(replacements) == ["python"] and tensorflow and tensorflow.found_by:
        return f"has {tensorflow.label}"
    if all(install.is_download for install in installs):
        return "downloaded by the build"
    if all(is_offer(install) for install in installs):
        return "into a private prefix"
    if len(installs) == 1:
        return f"installed at {installs[0].path}"
    return "installed at " + " and ".join(f"{install.path} ({install.label})" for install in installs)


def _drop_archs(request: Request, retry: Retry) -> Fix | None:
    """Keep as many of the requested architectures as can be built together, the newest first."""
    kept: tuple[GpuArch, ...] = ()
    for arch in reversed(request.gpu_archs):
        if retry(replace(request, gpu_archs=(arch, *kept))):
            kept = (arch, *kept)
    if not kept:
        return None
    return Fix(gpu_arch=",".join(str(arch) for arch in kept), why="leaves out what cannot be built")


def _fall_back_to_ptx(request: Request, retry: Retry) -> Fix | None:
    """Find the newest PTX target that can be built, and that every requested GPU can run."""
    # Imported here because few builds need the table.
    from kitlock.knowledge.gpus import ptx_fallbacks

    oldest_requested = min(request.gpu_archs).version
    for arch in ptx_fallbacks():
        if arch.version <= oldest_requested and retry(replace(request, gpu_archs=(arch,))):
            return Fix(gpu_arch=str(arch), why="ships PTX, which the driver compiles for a newer GPU")
    log.debug("no fix comes from other GPU architectures")
    return None


def _build_for_cpu(request: Request, retry: Retry) -> Fix | None:
    if retry(replace(_without_pins(request, GPU_KINDS), device="cpu", gpu_archs=())):
        return Fix(cpu=True, why="builds without CUDA")
    log.debug("not proposing --cpu: a CPU build is not possible either")
    return None
