import pytest

from kitlock import InputError, Options, compat
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.version import VersionRange


@pytest.mark.parametrize(
    ("tensorflow", "pins", "verdict"),
    [
        ("2.15.1", {}, "tested"),
        ("1.9.0", {"cuda": "9", "cudnn": "7", "gcc": "4.8", "bazel": "0.11.0", "python": "2.7"}, "tested"),
        ("2.15.1", {"cuda": "12.1.1", "cudnn": "8.9.2.26", "gcc": "12.3.0", "bazel": "6.1.0"}, "compatible"),
        ("2.5.0", {"cuda": "11.2", "gcc": "10"}, "compatible"),
        ("2.15", {"cuda": ">=11,<13", "gcc": "13"}, "compatible"),
        ("2.22", {}, "compatible"),
        ("2.5.0-rc2", {"cuda": "11.2", "gcc": "10.3"}, "risky"),
        ("1.13.1", {"cuda": "10.1"}, "risky"),
        ("2.17", {"gcc": "10.5.0"}, "risky"),
        ("2.0.0-alpha0", {"bazel": "0.20"}, "risky"),
        ("2.15", {"cuda": "12.2", "gcc": "14"}, "incompatible"),
        ("1.14", {"bazel": "0.26.1"}, "incompatible"),
        ("2.18", {"python": "3.13"}, "incompatible"),
        ("2.15", {"cuda": "12.2", "cudnn": "7.6"}, "incompatible"),
        ("1.9", {"cuda": "9.2", "xcode": "10.1"}, "incompatible"),
        ("2.40", {"python": "3.19", "bazel": "12"}, "unknown"),
        ("2.21", {"cuda": "14.0"}, "unknown"),
        ("1.2", {}, "unknown"),
        ("1.13", {"cuda": "10.0", "bazel": "0.21"}, "risky"),
        ("2.15", {"gcc": "<4"}, "incompatible"),
        ("2.15", {"gcc": ">99"}, "unknown"),
        ("2.18", {"cuda": ">12.6,<12.8"}, "unknown"),
        ("2.15", {"nccl": "99"}, "unknown"),
        ("2.15", {"tensorrt": "99"}, "incompatible"),
        ("2.15", {"mpi": "99"}, "unknown"),
        ("1.12", {"cuda": "9.2", "nccl": "2.3.7", "tensorrt": "4.0.1.6", "mpi": "2018.1.163"}, "compatible"),
    ],
)
def test_verdicts(tensorflow, pins, verdict):
    answer = compat(tensorflow, Options(pins=pins))
    assert answer.verdict == verdict
    assert answer.findings or verdict == "compatible"
    assert all(finding.source for finding in answer.findings)


@pytest.mark.parametrize(
    "rule",
    [rule for rule in builtin_rules() if rule.level == "tested"],
    ids=lambda rule: f"{rule.os}-{rule.when['tensorflow']}",
)
def test_no_rule_rejects_a_tested_configuration(rule):
    pins = {kind: str(versions) for kind, versions in rule.needs.items()}
    assert compat(str(rule.when["tensorflow"]), Options(pins=pins)).verdict == "tested"


def ask(line):
    """Ask `compat` a question that is written as on the command line, without the dashes."""
    tensorflow, *words = line.split()
    pins = dict(word.split("=") for word in words if word != "cpu")
    gpu_arch = pins.pop("arch", None)
    return compat(tensorflow, Options(pins=pins, gpu_arch=gpu_arch, cpu="cpu" in words))


@pytest.mark.parametrize(
    ("refused", "rule", "nearest_that_works"),
    [
        ("2.15 cuda=12.2 arch=8.5", "cuda-gpu-arch", "arch=8.6"),
        ("2.15 cuda=12.2 arch=8.8", "cuda-gpu-arch", "arch=8.9"),
        ("2.21 arch=9.9", "cuda-gpu-arch", "arch=9.0"),
        ("2.3 cuda=10.1 arch=4.0", "cuda-gpu-arch", "arch=3.7"),
        ("2.21 cuda=13.0 arch=10.1", "cuda-gpu-arch", "arch=11.0"),
        ("2.21 cuda=12.9 arch=11.0", "cuda-gpu-arch", "arch=10.1"),
        ("2.21 cuda=13.2 arch=10.7", "cuda-gpu-arch", "cuda=13.4"),
        ("2.21 cuda=12.8 arch=89a", "cuda-gpu-arch", "arch=90a"),
        ("2.15 arch=90a", "tensorflow-gpu-arch", "arch=90"),
        ("2.21 cuda=12.9 arch=100f", "tensorflow-gpu-arch", "arch=100a"),
        ("2.17 clang=17 arch=90a", "clang-gpu-arch", "arch=90"),
        ("2.21 clang=19 arch=compute_120", "clang-gpu-arch", "clang=20"),
        ("2.21 clang=21 arch=12.1", "clang-gpu-arch", "arch=12.0"),
        ("2.12 clang=15 arch=8.9", "clang-gpu-arch", "clang=16"),
        ("2.12 clang=15 cuda=12.2", "clang-cuda", "clang=16"),
        ("2.22 clang=21 cuda=13.0", "clang-cuda", "clang=22"),
        ("2.20 clang=18 cuda=12.0", "tensorflow-hermetic-clang", "cuda=12.1"),
        ("2.21 clang=22 cuda=12.9", "tensorflow-hermetic-clang", "clang=21"),
        ("2.21 clang=21 cuda=13.1", "tensorflow-hermetic-clang", "cuda=12.9"),
        ("2.19 cuda=13.0", "tensorflow-cuda", "cuda=12.9"),
        ("2.15 cudnn=9.1", "tensorflow-cudnn", "cudnn=8.9"),
        ("1.13 tensorrt=6.0", "tensorflow-tensorrt", "tensorrt=5.0"),
        ("2.3 tensorrt=8.0", "tensorflow-tensorrt", "tensorrt=6.0"),
        ("2.13 tensorrt=10.13", "tensorflow-tensorrt", "tensorrt=8.5"),
        ("2.13 tensorrt=6.0", "tensorflow-tensorrt", "tensorrt=7.2"),
        ("1.9 bazel=0.24", "tensorflow-bazel-workspace", "bazel=0.18"),
        ("2.15 bazel=8", "tensorflow-bazel-workspace", "bazel=6.5"),
        ("2.15 bazel=0.5.4", "tensorflow-bazel-options", "bazel=6.1"),
        ("2.15 python=2.7", "tensorflow-python", "python=3.9"),
        ("2.10 gcc=4.8", "tensorflow-language-standard", "gcc=9"),
    ],
)
def test_what_a_tool_refuses_is_incompatible(refused, rule, nearest_that_works):
    answer = ask(refused)
    assert answer.verdict == "incompatible"
    assert rule in [finding.rule for finding in answer.findings]
    assert ask(f"{refused} {nearest_that_works}").verdict in ("tested", "compatible")


@pytest.mark.parametrize(
    ("question", "verdict"),
    [
        ("2.18 clang=18.1.8", "compatible"),
        ("2.20 clang=19", "compatible"),
        ("2.21 clang=19", "compatible"),
        ("2.0.0 xcode=11", "risky"),
        ("2.2 xcode=11.4", "compatible"),
        ("2.13 tensorrt=8.6", "risky"),
        ("2.15 tensorrt=8.6", "compatible"),
        ("2.18 tensorrt=8.6", "incompatible"),
        ("2.4 cuda=10.2 cudnn=8.6", "compatible"),
        ("2.21 cudnn=9.3 arch=12.0", "risky"),
        ("2.21 clang=22 cpu", "compatible"),
        ("2.15 clang=14 cuda=11.8", "risky"),
        ("2.15 clang=14 cpu", "compatible"),
        ("2.15 gcc=13 cuda=12.2 cpu", "compatible"),
    ],
)
def test_known_breaks_are_risks_only_where_they_apply(question, verdict):
    assert ask(question).verdict == verdict


@pytest.mark.parametrize("release", ["1.9", "2.0", "2.8", "2.15", "2.21"])
def test_advice_includes_what_was_tested(release):
    for kind, advice in compat(release).advice.items():
        for version in VersionRange.parse(advice.tested).bounds if advice.tested else ():
            assert version in VersionRange.parse(advice.works), kind
            assert version in VersionRange.parse(advice.allowed), kind


def test_advice_names_no_limit_that_no_rule_sets():
    advice = compat("2.15").advice
    assert [advice[kind].allowed for kind in ("python", "bazel", "gcc")] == ["3.9-3.11", "5.0-7.7", ">=7.1"]
    assert (advice["xcode"].allowed, advice["xcode"].tested) == ("*", None)
    assert ask("2.15 cpu").advice.keys().isdisjoint(["cuda", "cudnn"])


def test_advice_narrows_with_the_pins():
    assert compat("2.3.1").advice["gcc"].works == "7.3-10.5"
    advice = compat("2.3.1", Options(pins={"cuda": "10.2"})).advice
    assert (advice["gcc"].works, advice["gcc"].tested, advice["bazel"].allowed) == ("7.3-8.5", "7.3", "3.1-3.7.2")
    assert advice.keys().isdisjoint(["cuda", "nccl", "tensorrt", "mpi"])


@pytest.mark.parametrize(
    ("tensorflow", "arch", "verdict"),
    [
        ("2.4", "8.0", "tested"),
        ("2.4", "8.6", "compatible"),
        ("2.4", "9.0", "risky"),
        ("2.3", "3.0", "risky"),
        ("2.16", "90a", "tested"),
    ],
)
def test_a_tested_rows_own_cuda_must_know_the_architecture(tensorflow, arch, verdict):
    answer = compat(tensorflow, Options(gpu_arch=arch))
    assert answer.verdict == verdict
    assert any(finding.rule.startswith("tested") for finding in answer.findings) == (verdict == "tested")


@pytest.mark.parametrize("pin", ["14", ">=13", "<4"])
def test_findings_echo_the_pin(pin):
    findings = compat("2.15", Options(pins={"cuda": "12.2", "gcc": pin})).findings
    assert any(finding.message.endswith(f"(this is gcc {pin})") for finding in findings)


def test_every_independent_objection_is_told():
    findings = compat("1.14", Options(pins={"bazel": "3", "cuda": "10.1", "gcc": "9"})).findings
    assert {finding.rule for finding in findings} == {"tensorflow-bazel", "cuda-gcc"}


def test_an_architecture_needs_a_toolkit_that_the_release_takes():
    assert compat("1.15", Options(gpu_arch="8.6")).verdict == "incompatible"


@pytest.mark.parametrize(
    ("tensorflow", "options"),
    [
        ("two", Options()),
        ("2", Options()),
        ("2.15", Options(pins={"cuda": "/opt/cuda"})),
        ("2.15", Options(gpu_arch="native")),
        *(("2.15", Options(pins={"cuda": empty})) for empty in (">12,<11", "12.3-12.1", ">12,<13", "12,!=12", "<0")),
    ],
)
def test_bad_questions(tensorflow, options):
    with pytest.raises(InputError):
        compat(tensorflow, options)
