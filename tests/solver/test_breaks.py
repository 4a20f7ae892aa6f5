import pytest

from tests.solver.test_compat import ask


@pytest.mark.parametrize(
    ("question", "verdict", "cures"),
    [
        ("2.14 gcc=12 cpu", "compatible", []),
        ("2.14 gcc=13 cpu", "compatible", ["cache-cstdint"]),
        ("2.14 gcc=14 cpu", "risky", ["cache-cstdint"]),
        ("2.10.1 gcc=13 cpu", "risky", ["cache-cstdint", "spectrogram-cstdint"]),
        ("2.17 gcc=11", "compatible", ["xnnpack-avx512fp16"]),
        ("2.16 clang=17", "tested", ["upb-offsetof"]),
        ("1.15 cuda=10.2", "compatible", ["nccl-bin2c-path"]),
        ("1.15 cuda=10.2 nccl=2.5", "compatible", []),
    ],
)
def test_a_cure_lifts_its_own_risk_and_no_other(question, verdict, cures):
    answer = ask(question)
    assert answer.verdict == verdict
    assert [finding.rule for finding in answer.findings if finding.level == "curable"] == cures


def test_a_break_that_depends_on_the_machine_is_announced_as_such():
    breaks = {known.id: known for known in ask("1.14 gcc=7 python=3.6 cpu").breaks}
    assert set(breaks) == {"grpc-gettid", "clock-gettime", "numpy-ufunc-const"}
    assert (breaks["grpc-gettid"].is_certain, breaks["grpc-gettid"].condition) == (False, "glibc from 2.30")
    assert "grpc-gettid" not in [known.id for known in ask("1.14 xcode=10.1").breaks]


def test_the_command_prints_the_breaks_with_their_cures(cli):
    text = cli("compat", "--tf", "2.13", "--gcc", "13").stdout
    assert "known break cache-cstdint: " in text and "  cub-volatile-load: with CUDA from 12.8" in text
    first = cli("compat", "--tf", "2.18", "--clang", "19", "--json").document["breaks"][0]
    assert (first["id"], first["cured_by"], first["is_certain"]) == ("upb-offsetof-c23", "flag", True)
