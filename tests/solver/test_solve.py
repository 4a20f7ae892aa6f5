import logging
import random
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from kitlock import Conflict, Plan
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Defect, Inventory, Preference
from kitlock.model.pin import Origin, Pin
from kitlock.model.request import BuildVariant, Request
from kitlock.model.version import Version, VersionRange
from kitlock.solver.solve import solve
from tests.solver.helpers import HOST, VARIANTS, chosen, install, limit, pin


def random_case(rng):
    def broken():
        return (Defect("broken"),) if rng.random() < 0.15 else ()

    def cuda(number):
        limits = (limit("gcc", f"<={rng.randint(9, 13)}"), limit("gpu_arch", rng.choice(("5.0-8.0", "7.5-12.0"))))
        return install("cuda", f"12.{rng.randint(0, 3)}.1", f"/cuda/{number}", limits=limits, problems=broken())

    installs = [cuda(number) for number in range(rng.randint(0, 4))]
    installs += [
        install("gcc", f"{rng.randint(9, 14)}.1", f"/gcc/{n}", problems=broken()) for n in range(rng.randint(1, 4))
    ]
    pins = [pin("cuda", f"12.{rng.randint(0, 3)}"), pin("gcc", str(rng.randint(9, 14)))]
    archs = tuple(sorted(map(GpuArch.parse, rng.sample(("5.0", "8.0", "12.0"), rng.randint(1, 2)))))
    return installs, Request(pins=tuple(given for given in pins if rng.random() < 0.4), device="gpu", gpu_archs=archs)


def fitting_pairs(installs, request):
    """The same question, answered without the solver."""

    def open_to(kind):
        pins = [given for given in request.pins if given.kind == kind]
        usable = [candidate for candidate in installs if candidate.kind == kind and not candidate.problems]
        return [candidate for candidate in usable if all(given.admits(candidate) for given in pins)]

    return [
        (cuda, gcc)
        for cuda, gcc in product(open_to("cuda"), open_to("gcc"))
        if gcc.version in cuda.limits[0].accepts and all(a.version in cuda.limits[1].accepts for a in request.gpu_archs)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_plans_match_brute_force_and_every_fix_solves(seed):
    rng = random.Random(seed)
    seen = Counter()
    for _ in range(100):
        installs, request = random_case(rng)
        inventory = Inventory(HOST, tuple(installs))
        outcome = solve(inventory, VARIANTS, builtin_rules(), request)
        assert outcome == solve(
            Inventory(HOST, tuple(rng.sample(installs, len(installs)))), VARIANTS, builtin_rules(), request
        )
        pairs = fitting_pairs(installs, request)
        assert isinstance(outcome, Plan) == bool(pairs)
        if pairs:
            seen["plans"] += 1
            assert (outcome.selected["cuda"], outcome.selected["gcc"]) in pairs
            assert outcome.selected["cuda"].version == max(cuda.version for cuda, _ in pairs)
            continue
        for fix in outcome.fixes:
            seen.update(cpu=fix.cpu, archs=bool(fix.gpu_arch), pins=bool(fix.pins))
            kept = [given for given in request.pins if given.kind not in fix.pins]
            fixed = replace(request, pins=(*kept, *(pin(kind, text) for kind, text in fix.pins.items())))
            if fix.gpu_arch:
                fixed = replace(fixed, gpu_archs=tuple(map(GpuArch.parse, fix.gpu_arch.split(","))))
            assert fix.cpu or fitting_pairs(installs, fixed)
            assert isinstance(
                solve(inventory, VARIANTS, builtin_rules(), replace(fixed, device="cpu") if fix.cpu else fixed), Plan
            )
    assert min(seen[kind] for kind in ("plans", "cpu", "archs", "pins")) > 3


def test_the_install_outranks_the_table():
    compilers = [install("gcc", "12.2.0"), install("gcc", "14.2.0")]
    assert chosen([install("cuda", "12.2.140"), *compilers])[0]["gcc"] == "12.2.0"
    assert chosen([install("cuda", "12.2.140", limits=(limit("gcc", "<=14"),)), *compilers])[0]["gcc"] == "14.2.0"


def test_an_unknown_release_is_not_rejected():
    assert chosen([install("cuda", "19.0.1"), install("gcc", "30.1")])[0] == {"cuda": "19.0.1", "gcc": "30.1"}


def test_the_lock_outranks_variables_which_outrank_newness():
    installs = [
        install("gcc", "14.1"),
        install("gcc", "12.1", favour=Preference(0, "CC names it")),
        install("gcc", "9.1"),
    ]
    assert chosen(installs)[1].reasons["gcc"] == "CC names it"
    assert chosen(installs, Request(locked={"gcc": Path("/gcc-9.1")}))[0] == {"gcc": "9.1"}


def test_a_risk_is_avoided_where_it_can_be_and_reported_where_not():
    cuda, risky, safe = install("cuda", "11.3.58"), install("gcc", "10.3.0"), install("gcc", "9.5.0")
    assert chosen([cuda, risky, safe])[0]["gcc"] == "9.5.0"
    assert "<chrono>" in chosen([cuda, risky])[1].warnings[0].message


@pytest.mark.parametrize(
    ("tensorflow", "kind", "versions", "nearest"),
    [
        ("1.9", "gcc", ["9.1.0", "9.5.0", "12.2.0", "14.2.0"], "9.5.0"),
        ("2.18", "gcc", ["8.5.0", "11.4.0"], "11.4.0"),
        ("2.15", "bazel", ["7.1.0", "7.7.1"], "7.1.0"),
        ("2.4", "python", ["2.7.18", "3.10.1", "3.13.0"], "3.10.1"),
        ("2.11", "cuda", ["12.0.76", "12.9.86"], "12.0.76"),
        ("2.16", "cudnn", ["9.1.0", "9.10.2"], "9.1.0"),
        ("2.15", "clang", ["17.0.6", "19.1.7"], "17.0.6"),
        ("2.8", "tensorrt", ["8.4.3", "8.6.1"], "8.4.3"),
    ],
)
def test_where_every_candidate_is_at_risk_the_nearest_is_taken(tensorflow, kind, versions, nearest):
    installs = (install("tensorflow", tensorflow), *(install(kind, version) for version in versions))
    variant = BuildVariant(builds="tensorflow", kinds=("tensorflow", kind))
    plan = solve(Inventory(HOST, installs), [variant], builtin_rules(), Request())
    assert str(plan.selected[kind].version) == nearest
    assert plan.reasons[kind].startswith("the nearest to what works")
    assert plan.warnings


def test_an_installs_own_limit_has_a_nearest_too():
    source = install("tensorflow", "3.0", limits=(limit("bazel", "7.4-7")._replace(level="risk"),))
    installs = (source, *(install("bazel", version) for version in ("6.0.0", "7.3.1", "9.0.0")))
    variant = BuildVariant(builds="tensorflow", kinds=("tensorflow", "bazel"))
    assert solve(Inventory(HOST, installs), [variant], (), Request()).selected["bazel"] == installs[2]


def test_a_patched_header_waives_its_rule():
    host = replace(HOST, glibc=Version.parse("2.41"))
    cuda, gcc = install("cuda", "12.9.86"), install("gcc", "14.2.0")
    assert [warning.rule for warning in chosen([cuda, gcc], host=host)[1].warnings] == ["cuda-glibc"]
    assert chosen([replace(cuda, traits=frozenset(["sinpi-noexcept"])), gcc], host=host)[1].warnings == ()


def test_without_a_fitting_toolkit_the_build_is_for_the_cpu_unless_cuda_is_pinned():
    installs = (install("cuda", "12.2.140"), install("gcc", "14.2.0"))
    selected, plan = chosen(installs)
    assert selected == {"gcc": "14.2.0"}
    assert "no installed compiler can be the host for CUDA 12.2" in plan.reasons["device"]
    outcome = solve(Inventory(HOST, installs), VARIANTS, builtin_rules(), Request(pins=(pin("cuda", "12"),)))
    assert isinstance(outcome, Conflict)


def test_a_cpu_build_for_want_of_a_toolkit_carries_the_conflict():
    gcc = install("gcc", "12.2")
    assert chosen([gcc])[1].gpu_fallback.code == "not-found"
    assert chosen([gcc], Request(device="cpu"))[1].gpu_fallback is None
    assert chosen([gcc, install("cuda", "12.2")])[1].gpu_fallback is None


def test_a_pin_counts_by_its_source_and_not_by_its_wording():
    def notes(source):
        unused = Pin("bazel", Origin(source, "this pin"), VersionRange.parse("6"))
        return chosen([install("gcc", "12.2"), install("bazel", "6.5")], Request(pins=(unused,)))[1].notes

    assert (notes("flag"), notes("variable")) == (("this pin is not used by this build",), ())


def test_an_architecture_with_a_suffix_needs_a_toolkit_that_knows_it():
    request = Request(device="gpu", gpu_archs=(GpuArch.parse("90a"),), locked={"cuda": Path("/cuda-11.8")})
    installs = [install("cuda", "11.8"), install("cuda", "12.2"), install("gcc", "11.4")]
    assert chosen(installs, request)[0]["cuda"] == "12.2"


def test_the_log_says_why_a_variant_failed(caplog):
    with caplog.at_level(logging.DEBUG, logger="kitlock"):
        chosen([install("cuda", "12.2", limits=(limit("gcc", "<=12"),)), install("gcc", "14.2")])
    assert caplog.messages == [
        "a GPU build with gcc is not possible: no installed compiler can be the host for CUDA 12.2",
        "  CUDA 12.2 at /cuda-12.2: accepts gcc up to 12 [its header]",
        "a CPU build with gcc is possible (tools to install: 0, known risks: 0, edits: 0)",
        "choosing a CPU build with gcc",
        "chose gcc 14.2 at /gcc-14.2: the only one found",
    ]
