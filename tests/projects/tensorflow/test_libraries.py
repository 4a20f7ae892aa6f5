import shutil
import sys

import pytest

from kitlock import BuildError, InputError, Options, build, environment
from kitlock.projects.tensorflow import recipe
from tests import library_stand_ins as stand_ins, machines, source_trees
from tests.machines import link, put

LITE = "//tensorflow/lite/c:tensorflowlite_c"


def with_libraries(tree):
    put(tree / "tensorflow/BUILD", 'a(name = "tensorflow")\nb(name = "install_headers")\n')
    put(tree / "tensorflow/lite/c/BUILD", 'a(name = "tensorflowlite_c")\n')
    stand_ins.put_all(tree, stand_ins.LITE_HEADERS)
    for name, text in stand_ins.C_HEADERS.items():
        put(tree / ("third_party/xla" if name.startswith("xla/") else "") / name, text)
    return tree


@pytest.fixture
def tree(tmp_path):
    return with_libraries(source_trees.hermetic_tensorflow(tmp_path.resolve() / "tensorflow"))


@pytest.fixture
def here(tmp_path):
    """Options for this machine, with a Bazel that builds nothing."""
    bazel = machines.script(tmp_path / "bin/bazel", 'echo "bazel 6.5.0"')
    return Options(pins={"python": sys.executable, "gcc": shutil.which("gcc"), "bazel": bazel}, cpu=True)


def bazel_arguments(result):
    return [word for word in result.commands[-1][2:] if not word.startswith(("--jobs", "--symlink_prefix"))]


def test_a_library_gets_none_of_the_wheels_options_or_needs(tree, on, monkeypatch):
    preflights = []
    make_preflight = recipe.make_preflight
    monkeypatch.setattr(recipe, "make_preflight", lambda *given: preflights.append(make_preflight(*given)))
    options = on(pins={"cuda": "hermetic"}, gpu_arch="8.6")
    assert "--config=cuda_wheel" in bazel_arguments(build(tree, options, target="wheel", dry_run=True))
    result = build(tree, options, target="lite", dry_run=True)
    assert bazel_arguments(result) == [LITE] and result.artifacts == (tree / ".kitlock/prefix",)
    wheel, lite = (bool(preflight.programs or preflight.obstacles) for preflight in preflights)
    assert wheel and not lite and any("no use for CUDA" in note for note in result.plan.notes)


def test_no_option_leaves_an_old_library_in_bazel_bin(tree, on):
    assert "--symlink_prefix=bazel-" in build(tree, on(cpu=True), target="lite", dry_run=True).commands[-1]
    for option in ("--nobuild", "--symlink_prefix=/"):
        with pytest.raises(InputError, match="would install what an earlier build has left"):
            build(tree, on(cpu=True), target="lite", arguments=[option], dry_run=True)


def test_env_prints_a_librarys_command(tree, on):
    assert LITE in environment(tree, on(cpu=True, target="lite")).command
    assert LITE in environment(options=on(cpu=True, target="lite"), tensorflow="2.19.0").command


def test_the_checkout_outranks_the_table(tree, on):
    (tree / "tensorflow/lite/c/BUILD").unlink()
    with pytest.raises(InputError, match=f"does not define {LITE}"):
        build(tree, on(cpu=True), target="lite", dry_run=True)
    put(tree / "tensorflow/lite/experimental/c/BUILD", 'a(name="libtensorflowlite_c.so")')
    result = build(tree, on(cpu=True), target="lite", dry_run=True)
    assert bazel_arguments(result) == ["//tensorflow/lite/experimental/c:libtensorflowlite_c.so"]


def test_the_pywrap_rules_are_turned_off_for_the_libraries_that_they_hide(tree, on):
    put(tree / "tensorflow/tensorflow.bzl", 'VERSION = "2.19.0"\nif use_pywrap_rules():\n')
    for target, is_off in (("c", True), ("cc", True), ("lite", False)):
        arguments = bazel_arguments(build(tree, on(cpu=True), target=target, dry_run=True))
        assert ("--repo_env=USE_PYWRAP_RULES=" in arguments) == is_off


def test_an_old_release_says_which_have_the_target(tmp_path, on):
    tree = source_trees.old_tensorflow(tmp_path / "old")
    with pytest.raises(InputError, match="has no --target cc") as caught:
        build(tree, on(cpu=True), target="cc", dry_run=True)
    assert "1.12" in caught.value.hint


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "light"], "did you mean 'lite'?"),
        (["--prefix", "out"], "add --target"),
        (["--target", "wheel", "--prefix", "out"], "add --target"),
        (["--target", "c", "--", "//mine"], "//mine is another"),
    ],
)
def test_bad_combinations_are_refused(cli, tree, here, flags, message):
    result = cli("build", tree, *here.to_argv(), *flags)
    assert result.exit_code == 2 and message in result.stderr and not (tree / "kitlock.lock").exists()


def test_other_projects_have_no_targets(project):
    with pytest.raises(InputError, match="for a checkout of TensorFlow itself"):
        build(project, target="c")


def test_the_wheels_libraries_are_mentioned_first_even_if_nothing_fits(cli, tree, root):
    result = cli("build", tree, "--target", "cc", "--root", root, "--dry-run")
    assert result.exit_code == 3 and "kitlock export sdk" in result.stderr.splitlines()[0]


def test_a_file_in_the_way_stops_the_build_before_it_starts(tree, here, tmp_path):
    put(tmp_path / "out/include/tensorflow/lite/builtin_ops.h", "mine")
    with pytest.raises(InputError, match="not made by kitlock"):
        build(tree, here, target="lite", prefix=tmp_path / "out")
    assert not (tree / ".tf_configure.bazelrc").exists()


def test_a_missing_output_is_an_error(tree, here):
    with pytest.raises(BuildError, match=r"left no .*libtensorflowlite_c\.so"):
        build(tree, here, target="lite", preflight=False)


def test_suggested_commands_keep_the_target():
    assert Options(target="lite", prefix="out").to_argv() == ["--target", "lite", "--prefix", "out"]


@pytest.mark.parametrize("has_xnnpack", [False, True])
def test_lite_gets_the_headers_of_what_it_exports(tree, here, has_xnnpack):
    source = stand_ins.LITE + "void TfLiteXNNPackDelegateCreate() {}" * has_xnnpack
    stand_ins.library(tree / "bazel-bin/tensorflow/lite/c/libtensorflowlite_c.so", source)
    (prefix,) = build(tree, here, target="lite", preflight=False).artifacts
    names = {path.name for path in prefix.rglob("*.h")}
    assert names == {"c_api.h", "types.h", "builtin_ops.h", *["xnnpack_delegate.h"] * has_xnnpack}


def test_c_and_cc_are_installed_as_they_were_built(cli, tree, here, tmp_path):
    built = tree / "bazel-bin/tensorflow"
    for stem in ("libtensorflow", "libtensorflow_cc"):
        real = stand_ins.tensorflow_libraries(built, f"{stem}.so.2", abi=0).rename(built / f"{stem}.so.2.19.0")
        link(built / f"{stem}.so", real.name)
    headers = {name.replace("external/highwayhash", "src"): text for name, text in stand_ins.CXX_HEADERS.items()}
    stand_ins.put_all(built / "include", headers)

    flags = [*here.to_argv(), "--no-preflight", "--prefix", tmp_path / "out", "--json"]
    for target, tried in (("c", ["c"]), ("cc", ["c", "cc"])):
        (verified,) = cli("build", tree, "--target", target, *flags).document["verified"]
        assert list(verified["programs"]) == tried and not verified["warnings"]
    assert "-D_GLIBCXX_USE_CXX11_ABI=0" in (tmp_path / "out/lib/pkgconfig/tensorflow_cc.pc").read_text()
    assert (tmp_path / "out/lib/libtensorflow.so.2").is_file()
