"""Known breaks, as `env`, `configure`, `build`, `port` and `explain` meet them."""

import io
import subprocess
import sys

import pytest

from kitlock import InputError, configure, environment, explain, port
from kitlock.api.session import BuildSession
from kitlock.planner.context import load_project
from tests import machines, source_trees
from tests.machines import put
from tests.projects.java.test_project import java_tree
from tests.projects.tensorflow.test_cures import CACHE_H, REPLACEMENTS, declaration

FAULTY_HEADER = '#include "other.h"\nuint64_t next();\n'


@pytest.fixture
def tree(tmp_path, lab):
    """TensorFlow 2.14 with a header that gcc 13 refuses, on a machine that has gcc 12 and 13."""
    machines.gcc(lab / "usr/bin/gcc-13", "13.2.0")
    folder = source_trees.tensorflow(tmp_path.resolve() / "tf", "2.14.1", "TF_CUDA_PATHS")
    put(folder / CACHE_H, FAULTY_HEADER)
    return folder


@pytest.fixture
def with_gcc_13(on):
    return on(cpu=True, pins={"gcc": "13"})


@pytest.fixture
def old_tree(tmp_path, lab):
    """TensorFlow 1.14 with its gRPC, on a machine with glibc 2.31."""
    put(lab / f"usr/lib/{machines.TRIPLET}/libc-2.31.so")
    folder = source_trees.tensorflow(tmp_path.resolve() / "old")
    put(folder / "tensorflow/workspace.bzl", declaration("grpc", "grpc-4566c2a29ebec083"))
    return folder


def announced(plan):
    return [note.split()[2].rstrip(":") for note in plan.notes if note.startswith("known break")]


def planned(tree, options):
    return configure(tree, options, dry_run=True).plan


def obstacles(tree, options, *arguments):
    return BuildSession.prepare(*load_project(tree, options), "build", None, arguments).recipe.preflight.obstacles


def test_an_edit_is_announced_and_is_no_risk(tree, with_gcc_13):
    plan = planned(tree, with_gcc_13)
    assert (announced(plan), plan.warnings) == (["cache-cstdint"], ())
    assert (tree / CACHE_H).read_text() == FAULTY_HEADER


def test_a_compiler_that_needs_no_edit_is_preferred_until_the_edit_is_made(tree, on, with_gcc_13):
    plan = planned(tree, on(cpu=True))
    assert (plan.compiler.version.major, announced(plan)) == (12, [])
    assert "gcc from 13" in plan.reasons["gcc"]
    port(tree, with_gcc_13, write=True)
    plan = planned(tree, on(cpu=True))
    assert (plan.compiler.version.major, announced(plan), plan.warnings) == (13, [], ())


def test_an_edit_is_preferred_to_a_risk(tree, lab, on):
    (lab / "usr/bin/gcc-12").unlink()
    machines.gcc(lab / "usr/bin/gcc-14", "14.2.0")
    assert planned(tree, on(cpu=True)).compiler.version.major == 13


@pytest.mark.parametrize(
    ("arguments", "stops"),
    [([], True), (["//tensorflow:libtensorflow_cc.so"], True), (["//tensorflow/lite/c:tensorflowlite_c"], False)],
)
def test_a_build_that_would_reach_the_fault_does_not_start(tree, with_gcc_13, arguments, stops):
    found = [fault for fault in obstacles(tree, with_gcc_13, *arguments) if fault.code == "source-bug"]
    assert [fault.suggestions[0].argv for fault in found] == [("kitlock", "port", str(tree), "--write")] * stops


@pytest.mark.parametrize(("target", "stops"), [("c", True), ("lite", False)])
def test_the_c_library_has_the_runtime_and_lite_does_not(tree, on, target, stops):
    put(tree / "tensorflow/BUILD", 'name = "tensorflow"')
    put(tree / "tensorflow/lite/c/BUILD", 'name = "tensorflowlite_c"')
    for header in ("tensorflow/c/c_api.h", "tensorflow/lite/c/c_api.h"):
        put(tree / header)
    found = obstacles(tree, on(cpu=True, pins={"gcc": "13"}, target=target))
    assert [fault.code for fault in found] == ["source-bug"] * stops


def test_port_prints_a_diff_that_creates_the_patch(old_tree, on):
    options = on(cpu=True)
    assert announced(planned(old_tree, options)) == ["grpc-gettid"]
    ported = port(old_tree, options)
    patch = old_tree / "third_party/kitlock_grpc.patch"
    assert ported.files == (patch, old_tree / "tensorflow/workspace.bzl") and not patch.exists()
    subprocess.run(["git", "apply"], input=ported.diff, cwd=old_tree, check=True)
    assert "+#define gettid" in patch.read_text()
    assert (port(old_tree, options).diff, announced(planned(old_tree, options))) == (b"", [])


def test_port_needs_no_bazel_that_fits(old_tree, lab, on):
    (lab / "usr/bin/bazel-0.24.1").unlink()
    assert port(old_tree, on(cpu=True), write=True).places == 2


def test_port_follows_the_lock(tree, on, with_gcc_13):
    configure(tree, with_gcc_13)
    assert port(tree, on()).files == (tree / CACHE_H,)


def test_port_says_why_it_makes_no_edit(tree, with_gcc_13):
    put(tree / CACHE_H, "long next();\n")
    events = []
    assert port(tree, with_gcc_13, listener=events.append).files == ()
    assert f"known break cache-cstdint gets no edit: the faulty text is not in {CACHE_H}" in [e.text for e in events]


def test_an_edit_without_its_anchor_is_left_and_stays_a_risk(tree, lab, cli, with_gcc_13):
    put(tree / CACHE_H, "uint64_t next();\n")
    result = cli("port", tree, "--write", "--root", lab, "--cpu", "--gcc", "13", "--python", sys.executable)
    assert result.exit_code == 1 and f"{CACHE_H} has no #include to put <cstdint> beside" in result.stderr
    assert {warning.rule for warning in planned(tree, with_gcc_13).warnings} == {"cache-cstdint", "tensorflow-gcc"}


def test_port_edits_nothing_outside_the_checkout(tree, tmp_path, with_gcc_13):
    outside = (tree / CACHE_H).rename(tmp_path / "cache.h")
    (tree / CACHE_H).symlink_to(outside)
    with pytest.raises(InputError, match="leads out of the checkout"):
        port(tree, with_gcc_13, write=True)
    assert outside.read_text() == FAULTY_HEADER


def test_a_compilers_own_glibc_counts_instead_of_the_machines(old_tree, lab, on):
    gcc = machines.gcc(lab / "opt/env/bin/gcc", "7.5.0", target="x86_64-conda-linux-gnu")
    put(lab / "opt/env/x86_64-conda-linux-gnu/sysroot/usr/include/features.h", "#define\t__GLIBC_MINOR__\t17\n")
    assert announced(planned(old_tree, on(cpu=True, pins={"gcc": str(gcc)}))) == []


@pytest.mark.parametrize(("numpy", "is_announced", "stops"), [("1.18.5", 0, 0), ("1.19.0", 1, 1), (None, 1, 0)])
def test_numpy_is_that_of_the_chosen_python(old_tree, lab, on, numpy, is_announced, stops):
    put(old_tree / "tensorflow/python/lib/core/bfloat16.cc", REPLACEMENTS["numpy-ufunc-const"][0])
    python = machines.python(lab / "opt/py", "3.7.9")
    if numpy:
        put(machines.site_packages(lab / "opt/py") / f"numpy-{numpy}.dist-info/METADATA")
    options = on(cpu=True, pins={"python": str(python)})
    assert announced(planned(old_tree, options)).count("numpy-ufunc-const") == is_announced
    assert [fault.code for fault in obstacles(old_tree, options)].count("python-environment") == stops


@pytest.mark.parametrize(("newest", "breaks"), [("12", ["upb-offsetof"]), ("13", ["upb-offsetof", "cache-cstdint"])])
def test_clang_takes_the_library_of_the_newest_gcc(tree, lab, on, newest, breaks):
    machines.clang(lab / "usr/lib/llvm-16/bin/clang", "16.0.6")
    put(lab / f"usr/lib/{machines.TRIPLET}/libstdc++.so.6")
    for folder in (f"{machines.TRIPLET}/9", f"{machines.TRIPLET}/{newest}", "riscv64-linux-gnu/14"):
        put(lab / f"usr/lib/gcc/{folder}/crtbegin.o")
    (lab / f"usr/lib/gcc/{machines.TRIPLET}/15").mkdir()
    assert announced(planned(tree, on(cpu=True, pins={"clang": "16"}))) == breaks


@pytest.mark.parametrize(
    ("clang", "grpc", "rc", "flags"),
    [
        ("15.0.7", "b54a5b338637", "", []),
        ("16.0.6", "b54a5b338637", "", ["-Wno-gnu-offsetof-extensions"]),
        ("19.1.7", "b54a5b338637", "", ["-Wno-c23-extensions", "-Wno-unknown-warning-option"]),
        ("19.1.7", "1.74.0", "", []),
        ("19.1.7", "b54a5b338637", "build:linux --copt=-w\n", []),
    ],
)
def test_a_flag_is_written_only_where_it_is_needed(tree, lab, on, clang, grpc, rc, flags):
    machines.clang(lab / "usr/bin/clang", clang)
    put(tree / "tensorflow/workspace2.bzl", declaration("com_github_grpc_grpc", f"grpc-{grpc}"))
    put(tree / ".bazelrc", rc)
    configure(tree, on(cpu=True, pins={"clang": clang}))
    lines = (tree / ".tf_configure.bazelrc").read_text().splitlines()
    assert [line.partition("=")[2] for line in lines if "copt=" in line] == flags


def test_a_release_without_a_checkout_goes_by_its_number(tree, with_gcc_13):
    plan = environment(options=with_gcc_13, tensorflow="2.13").plan
    assert announced(plan) == ["cache-cstdint", "spectrogram-cstdint"]
    assert announced(environment(options=with_gcc_13, tensorflow="2.15").plan) == []


def test_an_edit_that_a_java_build_cannot_have_is_a_risk(tree, tmp_path, with_gcc_13):
    java_tree(tmp_path / "java", "2.13.0")
    plan = environment(tmp_path / "java", with_gcc_13).plan
    assert announced(plan) == []
    assert {"cache-cstdint", "tensorflow-gcc"} <= {warning.rule for warning in plan.warnings}


def test_explain_gives_the_command_only_for_a_checkout(tree, project, with_gcc_13):
    def fix_in(folder):
        log = io.BytesIO(f"./{CACHE_H}:9:3: error: 'uint64_t' does not name a type".encode())
        return explain(log, with_gcc_13, folder).findings[0].fix

    assert fix_in(tree).startswith(f"kitlock port {tree} --write")
    assert fix_in(project).startswith("In a checkout of TensorFlow 2.3 to 2.14")
