"""Choosing, locking and leaving the clang route, on a mock machine. `tests/real` compiles with it."""

import subprocess

import pytest

from kitlock import ConflictError, LockError, Options, configure
from kitlock.projects.op.commands import LIBSTDCXX_GUARDS
from tests import machines
from tests.machines import put


@pytest.fixture
def machine(workstation):
    for version in ("16.0.6", "22.1.0"):
        machines.clang(workstation / f"usr/bin/clang-{version[:2]}", version)
    for toolkit in workstation.glob("opt/cuda-*"):
        for program in ("ptxas", "fatbinary"):
            put(toolkit / "bin" / program)
    return workstation


def test_the_route_and_the_processor_stay_in_the_lock(machine, project):
    first = configure(project, Options(root=machine, cuda_compiler="clang", cpu_arch="x86_64-v3")).plan
    assert first.compiler.kind == "clang"
    again = configure(project, Options(root=machine, locked=True)).plan
    assert (again.cuda_compiler, again.cpu_arch) == ("clang", "x86-64-v3")
    commands = (project / "build/kitlock/build.ninja").read_text()
    assert "--cuda-device-only" in commands and "-march=x86-64-v3" in commands and "bin/nvcc" not in commands

    with pytest.raises(LockError, match="the CUDA compiler from clang to nvcc"):
        configure(project, Options(root=machine, cuda_compiler="nvcc", locked=True))
    assert configure(project, Options(root=machine, cuda_compiler="nvcc")).plan.compiler.kind == "gcc"


def test_a_clang_may_be_too_new_to_be_nvccs_host_and_yet_compile_kernels(machine, project):
    pins = {"cuda": "12.2", "clang": "22"}
    with pytest.raises(ConflictError):
        configure(project, Options(root=machine, pins=pins))
    assert configure(project, Options(root=machine, pins=pins, cuda_compiler="clang")).plan.compiler.version.major == 22


def test_a_clang_that_lacks_the_architecture_gets_another_or_nvcc(machine, project):
    options = Options(root=machine, pins={"clang": "16"}, gpu_arch="12.0", cuda_compiler="clang")
    with pytest.raises(ConflictError) as raised:
        configure(project, options)
    plans = [configure(project, options.with_fix(fix), dry_run=True).plan for fix in raised.value.conflict.fixes]
    assert {("clang", "clang"), ("nvcc", "gcc")} <= {(plan.cuda_compiler, plan.compiler.kind) for plan in plans}


def test_without_a_clang_the_fix_installs_one(workstation, project, cli):
    result = cli("configure", project, "--root", workstation, "--cuda-compiler", "clang", "--json")
    installing = [fix["arguments"] for fix in result.document["fixes"] if "kitlock install" in fix["command"]]
    assert "--cuda-compiler" in installing[0] and "--clang" in installing[0]


@pytest.mark.parametrize(("clang", "is_guarded"), [("16", True), ("22", False)])
def test_only_an_old_clang_gets_guards_for_libstdcxx(machine, project, clang, is_guarded):
    configure(project, Options(root=machine, pins={"clang": clang}, cuda_compiler="clang"))
    assert any(project.glob("build/kitlock/include/*/bits/shared_ptr_base.h")) == is_guarded


def test_the_guards_keep_cudas_macro_from_libstdcxx_and_then_restore_it():
    source = (
        "#define __noinline__ __attribute__((noinline))\n#include <memory>\n#include <string>\n__noinline__ int f();"
    )
    command = ["g++", "-fsyntax-only", "-std=c++17", "-isystem", LIBSTDCXX_GUARDS.parent, "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
