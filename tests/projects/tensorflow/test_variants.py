"""What is chosen for a release, where a wrong choice would fail only in the build."""

import pytest

from kitlock import ConflictError, configure, environment
from tests import machines, source_trees
from tests.machines import put


def test_blackwell_gets_a_clang_that_knows_it(lab, on):
    for version in ("18.1.8", "20.1.8"):
        machines.clang(lab / f"usr/bin/clang-{version[:2]}", version)

    def clang_for(arch):
        options = on(pins={"cuda": "hermetic"}, gpu_arch=arch)
        return environment(options=options, tensorflow="2.20").plan.selected["clang"].version.major

    assert (clang_for("8.6"), clang_for("compute_120")) == (18, 20)


def test_a_workspace_with_the_native_http_archive_gets_no_bazel_that_lacks_it(lab, on, tmp_path):
    tree = source_trees.tensorflow(tmp_path / "tf", "1.9.0", marks="CUDA_TOOLKIT_PATH check_bazel_version('0.10.0')")
    assert str(configure(tree, on(cpu=True), dry_run=True).plan.selected["bazel"].version) == "0.15.0"
    (lab / "usr/bin/bazel-0.15.0").unlink()
    with pytest.raises(ConflictError, match="no installed Bazel works"):
        configure(tree, on(cpu=True), dry_run=True)
    put(tree / "WORKSPACE", 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")')
    assert str(configure(tree, on(cpu=True), dry_run=True).plan.selected["bazel"].version) == "0.24.1"


def test_the_newest_tensorrt_that_the_release_takes_is_chosen(lab, on):
    for version in ("6.0.1", "8.5.3", "10.13.0"):
        machines.tensorrt(lab / f"opt/TensorRT-{version}", version)
    plan = environment(options=on(pins={"tensorrt": "*"}), tensorflow="2.3").plan
    assert str(plan.selected["tensorrt"].version) == "6.0.1"


def test_the_warnings_on_upb_are_turned_off_instead_of_reported(lab, on):
    machines.clang(lab / "usr/bin/clang-19", "19.1.7")
    found = environment(options=on(cpu=True, pins={"clang": "19"}), tensorflow="2.18")
    assert "--copt=-Wno-c23-extensions" in found.command
    assert not found.plan.warnings
