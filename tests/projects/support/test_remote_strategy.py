import pytest

from kitlock import Options, configure
from kitlock.formats import bazelrc
from tests import machines, source_trees
from tests.machines import put
from tests.projects.java.test_project import java_tree

EXECUTOR = 'remote-executor = "grpc://127.0.0.1:1"'


def strategy(workspace, name=".bazelrc"):
    options = bazelrc.resolve_options(bazelrc.read(workspace / name, workspace), "linux")
    return [option.value for option in options if option.name == "--spawn_strategy"][-1]


@pytest.mark.parametrize(
    ("version", "settings", "expected"),
    [("2.19.0", EXECUTOR, "remote,standalone"), ("2.19.0", "", "standalone"), ("1.14.0", EXECUTOR, "remote")],
)
def test_tensorflows_own_strategy_does_not_keep_the_build_local(tmp_path, on, version, settings, expected):
    make = source_trees.tensorflow if version == "1.14.0" else source_trees.hermetic_tensorflow
    tree = make(tmp_path.resolve() / "tensorflow", version)
    put(tree / ".bazelrc", source_trees.HERMETIC_RC)
    put(tree / "kitlock.toml", settings)
    configure(tree, on(cpu=True))
    assert strategy(tree) == expected


def test_nor_does_that_of_java(tmp_path, on):
    module = java_tree(tmp_path.resolve() / "java", "2.18.0", "tensorflow-core-native")
    put(module / "kitlock.toml", EXECUTOR)
    configure(module, on(cpu=True))
    assert strategy(module, "tensorflow.bazelrc") == "remote,standalone"


@pytest.mark.parametrize(("own", "expected"), [("standalone", "remote,standalone"), ("remote,worker", "remote,worker")])
def test_nor_does_that_of_an_op_workspace(tmp_path, workstation, own, expected):
    machines.bazel(workstation / "usr/bin/bazel", "6.5.0")
    workspace = source_trees.bazel_ops(tmp_path.resolve() / "ops")
    put(workspace / ".bazelrc", f"build --spawn_strategy={own}\n")
    put(workspace / "kitlock.toml", EXECUTOR)
    for _ in range(2):
        configure(workspace, Options(root=workstation, cpu=True))
        assert strategy(workspace) == expected
