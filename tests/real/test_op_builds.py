"""Real g++, nvcc, Ninja and TensorFlow. No kernel runs on a GPU."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from kitlock import BuildError, Options, build, environment, run
from tests.machines import put
from tests.stand_in import commit_all, git

pytestmark = pytest.mark.real


def build_and_list_work(project, options):
    events = []
    result = build(project, options, listener=events.append)
    return result, sorted(event.text for event in events if event.kind == "progress" and "compiling" in event.text)


def test_the_example_builds_computes_and_rebuilds_only_what_changed(copy_example, options, evaluate, target):
    project = copy_example('it\'s a "$(touch hacked)" café')
    put(project / "kitlock.toml", """name = "scale"\ndefines = ['GREETING="a, $b `c`"']""")
    put(project / "more.cu", 'namespace { __global__ void K() {} }\nstatic_assert(sizeof(GREETING) == 10, "");\n')
    installed = {path: path.stat().st_mtime_ns for path in target.parents[1].glob("lib/*/site-packages/*")}

    result, compiled = build_and_list_work(project, options)
    (proof,) = result.proofs
    assert proof.ops == {"Scale": ("CPU", "GPU")}
    assert proof.gpu_code == ("sm_75", "compute_86", "sm_86")
    assert len(compiled) == 3
    assert evaluate(proof.artifact, "ops.scale([1.0, 2.0], factor=2.5)") == "[2.5 5. ]"

    assert build_and_list_work(project, Options())[1] == []
    result, compiled = build_and_list_work(project, replace(options, gpu_arch="sm_90a"))
    assert (compiled, result.proofs[0].gpu_code) == (["compiling more.cu", "compiling scale.cu.cc"], ("sm_90a",))
    put(project / "scale.h", (project / "scale.h").read_text() + "// edited\n")
    assert build_and_list_work(project, Options())[1] == ["compiling scale.cc", "compiling scale.cu.cc"]

    assert not list(project.parent.rglob("hacked"))
    assert installed == {path: path.stat().st_mtime_ns for path in target.parents[1].glob("lib/*/site-packages/*")}


def test_an_old_project_builds_unedited_and_its_own_python_runs(copy_example, target):
    project = commit_all(copy_example("paper", example="paper"))
    result = build(project, Options(pins={"python": target}))
    assert result.artifacts == (project / "ops/nearest/nearest_so.so",)
    assert subprocess.run([target, project / "run.py"], capture_output=True, text=True).stdout == "[1 2 0]\n"
    assert git(project, "diff") == ""


def test_a_ported_kernel_in_an_awkward_folder_is_compiled_once(tmp_path, options):
    project = tmp_path / 'it\'s "$old"'
    put(project / "sum.cuh", "__device__ inline int neighbour(int x) { return __shfl_down(x, 1); }\n")
    put(project / "sum.cu", '#include "sum.cuh"\n__global__ void sum(int* x) { *x += neighbour(*x); }\n')
    result, compiled = build_and_list_work(project, options)
    assert compiled == ["compiling sum.cu"] and "sm_86" in result.proofs[0].gpu_code
    assert build_and_list_work(project, options)[1] == []


def test_the_explicit_command_builds_without_kitlock(copy_example, options, evaluate):
    project = copy_example("my ops")
    put(project / "old_style.cc", '#include "third_party/eigen3/Eigen/Core"\nEigen::Vector2f point;\n')
    subprocess.run(["sh", "-c", environment(project, replace(options, gpu_arch=None, cpu=True)).command], check=True)
    assert evaluate(project / "build/kitlock/my_ops.so", "ops.scale([3.0], factor=2.0)") == "[6.]"


def test_errors_are_shown_and_a_library_that_does_not_load_fails(tmp_path, target):
    options = Options(pins={"python": target})
    put(tmp_path / "op.cc", "int f() { return mistake; }\n")
    with pytest.raises(BuildError, match="compiling failed") as caught:
        build(tmp_path, options)
    assert "op.cc:1:18: error" in caught.value.details and "mistake" in caught.value.log.read_text()
    put(tmp_path / "op.cc", "int nowhere(); int value = nowhere();\n")
    with pytest.raises(BuildError, match="does not load") as caught:
        build(tmp_path, options)
    assert "undefined symbol: _Z7nowherev" in caught.value.details


def test_a_replaced_compiler_rebuilds_even_if_it_is_older(tmp_path, target):
    for name in ("gcc", "g++"):
        put(tmp_path / "bin" / name, f'#!/bin/sh\nexec {name} "$@"\n').chmod(0o755)
    options = Options(pins={"python": target, "gcc": tmp_path / "bin/gcc"})
    project = put(tmp_path / "project/op.cc", "int value;\n").parent
    assert "registers no op" in build(project, options).proofs[0].warnings[0]
    os.utime(tmp_path / "bin/gcc", (0, 0))
    assert build_and_list_work(project, options)[1] == ["compiling op.cc"]


def test_interrupted_builds_and_two_at_once_leave_a_working_project(copy_example, target):
    argv = [sys.executable, "-m", "kitlock", "build", copy_example(), "--python", target, "--cpu"]
    # A shell's background job inherits an ignored SIGINT.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as run:
            next(line for line in run.stderr if line.startswith("compiling"))
            run.send_signal(stop)
            assert "Traceback" not in run.stderr.read()
        assert run.returncode == status
    runs = [subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sum("compiling scale.cc" in output for output in outputs) == 1


def test_the_example_runs_under_both_sanitizers(copy_example, options, capfd):
    project = copy_example()
    (proof,) = build(project, replace(options, gpu_arch="8.6", debug=True, sanitize="address,undefined")).proofs
    program = "import sys, tensorflow as tf; print(tf.load_op_library(sys.argv[1]).scale([2.0], factor=2.5).numpy())"
    run(["python", "-c", program, proof.artifact], project)
    printed = capfd.readouterr()
    assert "[5.]" in printed.out and "runtime error" not in printed.err
