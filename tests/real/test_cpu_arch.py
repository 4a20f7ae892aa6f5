"""Real Bazel and gcc: the order in which a compile gets its flags lets `--cpu-arch` win where it should."""

import platform
import sys

import pytest

from tests import source_trees
from tests.machines import put
from tests.real.bazels import BAZELS, run_isolated

pytestmark = [pytest.mark.real, pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about AVX")]

BUILD = """
cc_library(name = "plain", srcs = ["level_2.cc", "level_2_c.c"])
cc_library(name = "dispatched", srcs = ["avx2.cc"], copts = ["-mavx2"])
cc_binary(name = "tool", srcs = ["tool.c"])
genrule(name = "generated", outs = ["generated.txt"], tools = [":tool"], cmd = "$(location :tool) > $@")
"""


def refusing(condition):
    return f"#if {condition}\n#error wrong instruction sets\n#endif\n"


def test_it_overrides_a_config_but_not_a_rules_own_flags(tmp_path, target):
    # An op workspace, since Bazel 6 builds C++ offline only with the stubs that kitlock gives to those.
    workspace = source_trees.bazel_ops(tmp_path.resolve() / "ops")
    rc = "build:avx_linux --copt=-mavx --host_copt=-mavx --copt=-march=native\n"
    put(workspace / ".bazelrc", f"startup --output_base={tmp_path}/out\n{rc}")
    put(workspace / "cpu/BUILD", BUILD)
    for name in ("level_2.cc", "level_2_c.c"):
        put(workspace / "cpu" / name, refusing("defined(__AVX__) || !defined(__SSE4_2__)"))
    put(workspace / "cpu/avx2.cc", refusing("!defined(__AVX2__)"))
    put(workspace / "cpu/tool.c", refusing("defined(__SSE3__)") + "int main(void) { return 0; }\n")

    flags = ["--cpu", "--cpu-arch", "x86-64-v2", "--offline", "--python", target, "--bazel", BAZELS["6"]]
    argv = [sys.executable, "-m", "kitlock", "build", workspace, *flags, "--", "--config=avx_linux", "//cpu:all"]
    argv.append("-//cpu:tool")
    run = run_isolated(argv, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (workspace / "bazel-bin/cpu/libplain.a").exists() and (workspace / "bazel-bin/cpu/generated.txt").exists()
