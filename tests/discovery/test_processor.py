import pytest

from kitlock import Options, configure, scan
from tests import machines
from tests.discovery.helpers import defects_of, only_install
from tests.machines import put

CORE_2 = "fpu sse sse2 pni ssse3 cx16 sse4_1 lahf_lm"
NEHALEM = f"{CORE_2} sse4_2 popcnt"
SANDY_BRIDGE = f"{NEHALEM} xsave avx"
HASWELL = f"{SANDY_BRIDGE} fma movbe f16c abm bmi1 avx2 bmi2"
SKYLAKE = f"{HASWELL} avx512f avx512dq avx512cd avx512bw avx512vl"


def with_processor(root, flags):
    put(root / f"usr/lib/{machines.TRIPLET}/libc.so.6")
    put(root / "proc/cpuinfo", f"processor\t: 0\nvmx flags\t: avx2\nflags\t\t: {flags}\n\n" * 200)
    return root


@pytest.mark.parametrize(
    ("flags", "level", "shown"),
    [
        (CORE_2, "x86-64", "x86-64 without AVX"),
        (NEHALEM, "x86-64-v2", "x86-64-v2 without AVX"),
        (SANDY_BRIDGE, "x86-64-v2", "x86-64-v2 with AVX"),
        (HASWELL, "x86-64-v3", "x86-64-v3"),
        (f"{HASWELL} avx512f avx512cd avx512er", "x86-64-v3", "x86-64-v3"),
        (SKYLAKE, "x86-64-v4", "x86-64-v4"),
    ],
)
def test_the_level_is_the_highest_with_every_instruction_set(root, cli, flags, level, shown):
    with_processor(root, flags)
    assert cli("scan", "--root", root, "--json").document["host"]["cpu_level"] == level
    assert f"(level {shown})" in cli("scan", "--root", root).stdout


def test_an_image_says_nothing_of_the_processor(root):
    machines.environment(root / "opt/conda/envs/tf")
    inventory = scan(Options(root=root))
    assert inventory.host.cpu_level is inventory.host.cpu_features is None
    assert not inventory.of("tensorflow")[0].problems


def test_a_mac_is_asked_through_sysctl(root):
    machines.macos(root, "10.13.6")
    report = "machdep.cpu.features: SSE3 SSSE3 CX16 SSE4.1 SSE4.2 POPCNT XSAVE AVX1.0\\nmachdep.cpu.extfeatures: LAHF"
    machines.script(root / "usr/sbin/sysctl", f"printf '{report}\\n'; echo 'unknown oid' >&2; exit 1")
    host = scan(Options(root=root)).host
    assert host.cpu_level == "x86-64-v2" and "avx" in host.cpu_features


@pytest.mark.parametrize(
    ("flags", "version", "needed"),
    [
        (NEHALEM, "1.5.1", None),
        (NEHALEM, "1.6.0", "AVX"),
        (SANDY_BRIDGE, "2.15.1", None),
        (SANDY_BRIDGE, "2.4.0", "AVX2"),
        (SANDY_BRIDGE, "2.4.1", None),
        (SANDY_BRIDGE, "2.20.0", None),
        (SANDY_BRIDGE, "2.21.0", "F16C"),
        (NEHALEM, "2.15.1+site", None),
    ],
)
def test_a_wheel_that_needs_more_has_a_problem_but_stays_usable(root, flags, version, needed):
    machines.environment(with_processor(root, flags) / "opt/conda/envs/tf", version)
    install = only_install(root, "tensorflow")
    assert install.usable
    assert f"needs {needed}," in defects_of(install) if needed else not install.problems


@pytest.mark.parametrize(
    ("files", "is_official"),
    [
        ({"WHEEL": "Tag: cp311-cp311-manylinux_2_17_x86_64\n", "direct_url.json": "{}"}, True),
        ({"WHEEL": "Tag: cp311-cp311-linux_x86_64\n"}, False),
        ({"WHEEL": "Tag: cp311-cp311-macosx_10_15_x86_64\n", "direct_url.json": "{}"}, False),
        ({"WHEEL": "Tag: cp311-cp311-manylinux_2_17_x86_64\n", "INSTALLER": "conda\r\n"}, False),
    ],
)
def test_nothing_is_assumed_of_somebody_elses_build(root, files, is_official):
    prefix = with_processor(root, NEHALEM) / "opt/conda/envs/tf"
    machines.environment(prefix)
    for name, text in files.items():
        put(machines.site_packages(prefix) / "tensorflow-2.15.1.dist-info" / name, text)
    assert bool(only_install(root, "tensorflow").problems) == is_official


@pytest.mark.parametrize(("flags", "has_problem"), [(SANDY_BRIDGE, True), (HASWELL, False)])
def test_a_conda_package_states_its_own_level(root, flags, has_problem):
    prefix = with_processor(root, flags) / "opt/conda/envs/tf"
    machines.environment(prefix)
    put(prefix / "conda-meta/tensorflow-base-2.15.1-cpu_0.json", '{"depends": ["_x86_64-microarch-level >=3"]}')
    assert ("needs x86-64-v3" in defects_of(only_install(root, "tensorflow"))) == has_problem


def test_scan_and_a_plan_both_warn(workstation, project, cli):
    with_processor(workstation, NEHALEM)
    assert "warning: the official wheel needs AVX" in cli("scan", "--root", workstation).stdout
    warnings = configure(project, Options(root=workstation), dry_run=True).plan.warnings
    assert [warning.rule for warning in warnings if "AVX" in warning.message] == ["installed-tensorflow"]
