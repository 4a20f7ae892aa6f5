"""Real Bazel, g++, nvcc and TensorFlow, with no network but loopback. No kernel runs on a GPU."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests import source_trees
from tests.machines import put
from tests.real.bazels import BAZELS, run_isolated

pytestmark = pytest.mark.real


@pytest.fixture
def make_workspace(tmp_path):
    def make(name, with_op=True):
        root = source_trees.bazel_ops(tmp_path.resolve() / name)
        put(root / ".bazelrc", f"startup --output_base={tmp_path}/out-{len(list(tmp_path.iterdir()))}\n")
        if not with_op:  # Without TensorFlow's headers it compiles in a moment.
            put(root / "ops/scale.cc", "static_assert(__cplusplus == 201703L && _GLIBCXX_USE_CXX11_ABI);\n")
        return root

    return make


@pytest.fixture
def command(options):
    def make(workspace, bazel, arch="8.6"):
        pins = [word for kind, path in options.pins.items() for word in (f"--{kind}", path)]
        flags = ["--bazel", BAZELS[bazel], "--gpu-arch", arch, "--offline", "--json"]
        return list(map(str, [sys.executable, "-m", "kitlock", "build", workspace, *pins, *flags]))

    return make


def succeed(argv, **kwargs):
    run = run_isolated(argv, capture_output=True, text=True, **kwargs)
    assert run.returncode == 0, run.stderr
    return run


@pytest.mark.parametrize("bazel", BAZELS)
def test_a_stale_workspace_builds_loads_and_tests_with_plain_bazel(make_workspace, command, bazel):
    workspace = make_workspace("ops")
    (proof,) = json.loads(succeed(command(workspace, bazel)).stdout)["verified"]
    assert (proof["ops"], proof["gpu_code"]) == ({"Scale": ["CPU", "GPU"]}, ["compute_86", "sm_86"])
    assert proof["artifact"] == str(workspace / "bazel-bin/ops/_scale.so")
    environ = {**os.environ, "JAVA_HOME": str(BAZELS[bazel].parents[1] / "lib/jvm")}
    assert "1 test passes" in succeed([BAZELS[bazel], "test", "//ops:all"], cwd=workspace, env=environ).stdout
    assert not (workspace / "MODULE.bazel").exists()


def test_a_changed_architecture_or_header_rebuilds_the_kernels(make_workspace, command):
    workspace = make_workspace("it's $x", with_op=False)
    kernels = workspace / "ops/scale.cu.cc"
    put(kernels, kernels.read_text() + 'static_assert(sizeof(TEXT) == 10, "");\n')
    put(workspace / ".bazelrc", (workspace / ".bazelrc").read_text() + """build '--copt=-DTEXT="a, $b `c`"'\n""")
    for arch, code in (("sm_75", ["sm_75"]), ("sm_90", ["sm_90"])):
        assert json.loads(succeed(command(workspace, "7", arch)).stdout)["verified"][0]["gpu_code"] == code
    put(workspace / "ops/scale.h", "#error edited\n")
    run = run_isolated(command(workspace, "7", "sm_90"), capture_output=True, text=True)
    assert run.returncode == 1 and "#error edited" in run.stderr


def test_a_shared_cache_hits_only_with_the_same_toolchain(make_workspace, command):
    first, same, other = (make_workspace(name, with_op=False) for name in ("first", "same", "other"))
    for workspace in (first, same, other):
        put(workspace / "kitlock.toml", 'remote-cache = "http://127.0.0.1:8123"')
    # As for another user: the generated repositories are somewhere else.
    elsewhere = ["env", f"KITLOCK_CACHE_DIR={same.parent}/cache"]
    commands = [command(first, "6"), [*elsewhere, *command(same, "6")], command(other, "6", "9.0")]
    succeed([sys.executable, Path(__file__).with_name("with_cache.py"), "8123", json.dumps(commands)])
    logs = [(workspace / ".kitlock/build.log").read_text() for workspace in (first, same, other)]
    assert ["remote cache hit" in log for log in logs] == [False, True, False]
    assert " local." not in logs[1]
