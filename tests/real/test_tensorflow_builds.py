"""Real Bazel, g++ and Python on a stand-in for TensorFlow's tree, with no network."""

import json
import os
import sys
import zipfile

import pytest

from tests import machines, source_trees
from tests.machines import put
from tests.real.bazels import BAZELS, run_isolated

pytestmark = pytest.mark.real

RULES = """
NAMES = ["CC", "HERMETIC_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_CUDA_VERSION", "CUDA_NVCC", "WHEEL_NAME"]

def _probe(ctx):
    ctx.file("seen.json", json.encode({name: ctx.os.environ.get(name) for name in NAMES}))
    ctx.file("BUILD", 'exports_files(["seen.json"])')

probe = repository_rule(_probe, environ = NAMES)

def _made(ctx):
    out = ctx.actions.declare_file(ctx.attr.out)
    ctx.actions.run_shell(
        inputs = ctx.files.srcs, outputs = [out], command = ctx.attr.command, use_default_shell_env = True,
        arguments = [out.path] + [file.path for file in ctx.files.srcs],
    )
    return DefaultInfo(files = depset([out]))

ATTRS = {"srcs": attr.label_list(allow_files = True), "out": attr.string(), "command": attr.string()}
made = rule(_made, attrs = ATTRS)
"""
PACK = """
import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    wheel.writestr("tensorflow/__init__.py", "__version__ = '2.19.0'")
    wheel.write(sys.argv[2], "tensorflow/seen.json")
    wheel.writestr("tensorflow-2.19.0.dist-info/METADATA", "Name: tensorflow\\nVersion: 2.19.0\\n")
    wheel.writestr("tensorflow-2.19.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
"""
WHEEL = "tensorflow-2.19.0-py3-none-any.whl"


@pytest.fixture
def tree(tmp_path):
    tree = source_trees.hermetic_tensorflow(tmp_path.resolve() / "tensorflow", bazel="7.4.1")
    put(
        tree / ".bazelrc", f"common --noenable_bzlmod\nstartup --output_base={tmp_path}/out\n{source_trees.HERMETIC_RC}"
    )
    put(tree / "rules.bzl", RULES)
    put(tree / "BUILD")
    put(tree / "WORKSPACE", 'load("//:rules.bzl", "probe")\nprobe(name = "probe")\n')
    package = put(tree / "tensorflow/tools/pip_package/pack.py", PACK).parent
    rule = f'made(name = "wheel", srcs = ["pack.py", "@probe//:seen.json"], out = "wheel_house/{WHEEL}", '
    put(package / "BUILD", f'load("//:rules.bzl", "made")\n{rule}command = "python $2 $1 $3")\n')
    return tree


def kitlock(*arguments):
    argv = [sys.executable, "-m", "kitlock", *arguments, "--bazel", BAZELS["7"], "--python", sys.executable, "--json"]
    return run_isolated(argv, capture_output=True, text=True, env={**os.environ, "CC": "gcc"})


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_bazel_sees_the_plan_and_the_wheel_is_imported(tree, tmp_path, compiler):
    if compiler == "gcc":
        flags = ["--cuda", "hermetic:12.4"]
    else:
        flags = ["--clang", machines.clang(tmp_path / "bin/clang", "18.1.8"), "--no-preflight"]
    run = kitlock("build", tree, "--gpu-arch", "7.5,8.6", *flags)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert result["verified"][0]["tensorflow_version"] == "2.19.0"
    with zipfile.ZipFile(result["artifacts"][0]) as wheel:
        seen = json.loads(wheel.read("tensorflow/seen.json"))
    assert seen["HERMETIC_CUDA_COMPUTE_CAPABILITIES"] == "sm_75,compute_86"
    assert (seen["CC"], seen["WHEEL_NAME"]) == (result["selected"][compiler]["path"], "tensorflow")
    assert seen["CUDA_NVCC"] == ("1" if compiler == "gcc" else None)


def test_preflight_stops_a_flag_of_the_checkout_before_bazel_builds(tree):
    put(tree / ".bazelrc.user", "build --copt=-fno-such-option\n")
    run = kitlock("build", tree, "--cpu")
    assert run.returncode == 1 and "-fno-such-option" in run.stderr and ".bazelrc.user" in run.stderr
    assert not (tree / "bazel-bin").exists()


def test_a_build_from_another_shell_does_nothing_again(tree, tmp_path, monkeypatch):
    assert kitlock("build", tree, "--cpu").returncode == 0
    wheel = tree / "bazel-bin/tensorflow/tools/pip_package/wheel_house" / WHEEL
    made = wheel.stat().st_mtime_ns
    monkeypatch.setenv("PATH", f"{tmp_path}/other/bin:{os.environ['PATH']}")
    run = kitlock("build", tree)
    assert run.returncode == 0 and "keeping the last build's PATH" in run.stderr
    assert wheel.stat().st_mtime_ns == made

    put(tree / ".bazelrc.user", "build --copt=-O1\n")
    (warning,) = json.loads(kitlock("build", tree, "--dry-run").stdout)["warnings"]
    assert "compile everything again" in warning["message"] and "--copt=-O1 is new" in warning["message"]
