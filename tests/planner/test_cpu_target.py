import platform
import shutil
import subprocess
from dataclasses import replace

import pytest

from kitlock import InputError, Options, build, configure
from kitlock.discovery import host
from kitlock.knowledge import processors
from tests import machines
from tests.stand_in import op

X86_ONLY = pytest.mark.skipif(platform.machine() != "x86_64", reason="the compiler has to know x86-64")
NEHALEM = processors.sets_of_level("x86-64-v2")


def test_a_name_that_the_compiler_does_not_know_is_refused_and_not_locked(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A")})
    configure(project, replace(on_cpu, cpu_arch="native"))
    with pytest.raises(InputError, match="does not know the CPU architecture 'haswel'"):
        configure(project, replace(on_cpu, cpu_arch="haswel"))
    assert configure(project, on_cpu).plan.cpu_arch == "native"
    configure(project, replace(on_cpu, cpu_arch="default"))
    assert configure(project, on_cpu).plan.cpu_arch is None


def macros(*flags):
    output = subprocess.check_output(["gcc", *flags, "-dM", "-E", "-x", "c", "/dev/null"], text=True)
    return {line.split()[1] for line in output.splitlines()}


@X86_ONLY
@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_a_compiler_without_the_levels_gets_the_same_instructions(folder_with, on_cpu, tmp_path, level):
    for name in ("gcc", "g++"):
        body = f'case "$*" in *-march=x86-64-v*) exit 1;; esac; exec {shutil.which(name)} "$@"'
        machines.script(tmp_path / "old/bin" / name, body)
    options = replace(on_cpu, pins={**on_cpu.pins, "gcc": tmp_path / "old/bin/gcc"}, cpu_arch=level)
    target = configure(folder_with({"op.cc": op("A")}), options, dry_run=True).plan.cpu_target
    assert target.flags[0] == "-march=x86-64"
    if subprocess.run(["gcc", f"-march={level}", "-E", "-"], input=b"").returncode == 0:  # gcc 10 cannot compare.
        assert macros(*target.flags) == macros(f"-march={level}")
        assert set(processors.sets_in_macros(macros(*target.flags))) == set(target.features)


@pytest.mark.parametrize(("gcc", "first_flag"), [("9", "-march=x86-64"), ("12", "-march=x86-64-v3")])
def test_under_a_root_the_compilers_version_decides(workstation, project, gcc, first_flag):
    machines.put(workstation / f"usr/lib/{machines.TRIPLET}/libc.so.6")
    options = Options(root=workstation, cpu=True, pins={"gcc": gcc}, cpu_arch="x86-64-v3")
    plan = configure(project, options, dry_run=True).plan
    assert plan.cpu_target.flags[0] == first_flag and plan.runs_here


@pytest.mark.parametrize(
    ("triplet", "name", "flag"),
    [
        ("aarch64-linux-gnu", "armv8.2-a+sve", "-march=armv8.2-a+sve"),
        ("aarch64-linux-gnu", "neoverse-n1", "-mcpu=neoverse-n1"),
        ("powerpc64le-linux-gnu", "power9", "-mcpu=power9"),
    ],
)
def test_other_processors_have_their_own_option(root, project, triplet, name, flag):
    machines.environment(root / "opt/conda/envs/tf")
    machines.gcc(root / "usr/bin/gcc", "12.2.0", target=triplet)
    machines.put(root / "usr/lib" / triplet / "libc.so.6")
    options = Options(root=root, cpu=True, cpu_arch=name)
    assert configure(project, options, dry_run=True).plan.cpu_target.flags == (flag,)
    with pytest.raises(InputError, match="does not know the CPU architecture 'x86-64-v3'"):
        configure(project, replace(options, cpu_arch="x86-64-v3"), dry_run=True)


@X86_ONLY
def test_what_this_processor_cannot_run_is_built_but_not_loaded(folder_with, on_cpu, monkeypatch):
    monkeypatch.setattr(host, "instruction_sets", lambda machine, is_macos: NEHALEM)
    dies_when_loaded = "#ifdef __AVX__\nint dies = (__builtin_trap(), 0);\n#endif\n"
    project = folder_with({"op.cc": op("A") + dies_when_loaded})
    result = build(project, replace(on_cpu, cpu_arch="sandybridge"))
    assert any("lacks AVX, XSAVE" in warning.message for warning in result.plan.warnings)
    assert not result.proofs[0].was_loaded and result.artifacts[0].is_file()
    assert "A" in build(project, replace(on_cpu, cpu_arch="x86-64-v2")).proofs[0].ops


def test_on_arm_the_compiler_says_what_this_machine_lacks(folder_with, on_cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_processor", lambda machine, folders: "aarch64")
    body = """case "$*" in
      -v) printf 'Target: aarch64-linux-gnu\\ngcc version 12.2.0\\n' >&2 ;;
      *-march=neoverse*) exit 1 ;;
      *-mcpu=neoverse-v1*) printf '#define __ARM_FEATURE_CRC32 1\\n#define __ARM_FEATURE_SVE 1\\n' ;;
      *) echo '#define __ARM_FEATURE_CRC32 1' ;;
    esac"""
    for name in ("gcc", "g++"):
        machines.script(tmp_path / "arm/bin" / name, body)
    options = replace(on_cpu, pins={**on_cpu.pins, "gcc": tmp_path / "arm/bin/gcc"})
    project = folder_with({"op.cc": op("A")})
    for name, lacking in (("neoverse-v1", ("SVE",)), ("neoverse-n1", ())):
        target = configure(project, replace(options, cpu_arch=name), dry_run=True).plan.cpu_target
        assert (target.flags, target.lacking) == ((f"-mcpu={name}",), lacking)


def test_a_projects_own_build_refuses_it(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A"), "Makefile": "all:\n", "kitlock.toml": 'build-system = "make"'})
    with pytest.raises(InputError, match="--cpu-arch is for"):
        configure(project, replace(on_cpu, cpu_arch="native"))
