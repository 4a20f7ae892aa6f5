import hashlib
import json
from dataclasses import replace

import pytest

from kitlock import ConflictError, Download, InputError, build, configure, environment, list_downloads, vendor
from kitlock.api.session import BuildSession
from kitlock.formats import bazelrc
from kitlock.installer.vendor import BundleWriter
from kitlock.planner.context import load_project
from tests import source_trees
from tests.machines import put

ARCHIVE = Download("zlib", ("https://host.example/v1.zip",), f"sha256:{hashlib.sha256(b'zlib').hexdigest()}")
WORKSPACE = f"""
http_archive(name = "zlib", urls = {list(ARCHIVE.urls)}, sha256 = "{ARCHIVE.sha256}")
git_repository(name = "cloned", remote = "https://host.example/cloned", commit = "1")
"""


@pytest.fixture
def tree(tmp_path):
    tree = source_trees.hermetic_tensorflow(tmp_path.resolve() / "tensorflow")
    return put(tree / "WORKSPACE", WORKSPACE).parent


def recipe_of(tree, options):
    return BuildSession.prepare(*load_project(tree, options), "build", None).recipe


@pytest.fixture
def make_bundle(tmp_path, tree):
    def make(options):
        fetch = recipe_of(tree, options).fetch
        writer = BundleWriter(tmp_path.resolve() / "bundle", fetch.made_for, None)
        writer.add_archive(ARCHIVE, put(tmp_path / "cached", "zlib"))
        cloned = put(tmp_path / "cloned/BUILD", "cloned").parent
        writer.add_folder("repository", cloned, "cloned", fetch.declarations().definition("cloned"))
        writer.add_folder("bazelisk", put(tmp_path / "bazelisk/downloads/bazel", "binary").parents[1])
        return writer.finish().folder

    return make


def configured(tree, name):
    options = bazelrc.resolve_options(bazelrc.read(tree / ".bazelrc", tree), "linux")
    return [option.value for option in options if option.name == name]


def test_plain_bazel_is_configured_for_the_bundle_in_the_settings(tree, on, make_bundle, tmp_path):
    bundle = make_bundle(on(cpu=True))
    put(tree / "kitlock.toml", 'vendor = "../bundle"')
    configure(tree, on(cpu=True))
    assert configured(tree, "--distdir") == [str(bundle)]
    ((name, folder),) = (value.split("=") for value in configured(tree, "--override_repository"))
    assert name == "cloned" and (tmp_path / folder / "BUILD").read_text() == "cloned"
    home = recipe_of(tree, on(cpu=True)).steps[0].environ["BAZELISK_HOME"]
    assert (tmp_path / home / "downloads/bazel").read_text() == "binary"
    assert ARCHIVE in list_downloads(tree)
    assert f"--override_repository=cloned={folder}" in environment(tree, on(cpu=True)).command


def test_a_bundle_lets_an_offline_build_have_its_hermetic_cuda_and_no_other(tree, on, make_bundle):
    hermetic = on(pins={"cuda": "hermetic:12.4"}, gpu_arch="8.6")
    bundle = make_bundle(hermetic)
    with pytest.raises(ConflictError):
        build(tree, replace(hermetic, offline=True), dry_run=True)
    assert build(tree, replace(hermetic, offline=True, vendor=bundle), dry_run=True).plan.selected["cuda"].is_download
    with pytest.raises(
        InputError, match=r"CUDA: the bundle is for hermetic:12\.4\.1, and this build has hermetic:12\.5"
    ):
        build(tree, on(pins={"cuda": "hermetic:12.5"}, gpu_arch="8.6", vendor=bundle), dry_run=True)


def test_a_bundle_for_another_release_is_refused(tree, on, make_bundle, tmp_path):
    bundle = make_bundle(on(cpu=True))
    other = source_trees.hermetic_tensorflow(tmp_path.resolve() / "other", version="2.19.1")
    with pytest.raises(InputError, match=r"TensorFlow: the bundle is for 2\.19\.0, and this build has 2\.19\.1"):
        build(other, on(cpu=True, vendor=bundle), dry_run=True)


def test_a_repository_that_the_workspace_has_changed_is_not_taken_from_the_bundle(tree, on, make_bundle):
    bundle = make_bundle(on(cpu=True))
    put(tree / "WORKSPACE", WORKSPACE.replace('commit = "1"', 'commit = "2"'))
    with pytest.raises(InputError, match="out of date: the workspace has changed @cloned"):
        build(tree, on(cpu=True, vendor=bundle), dry_run=True)


def test_a_plain_folder_offers_files_under_the_names_that_bazel_looks_for(tree, on, tmp_path):
    folder = put(tmp_path.resolve() / "by hand/zlib-1.zip", "zlib").parent
    put(folder / "wheels/numpy-2.0-py3-none-any.whl")
    configure(tree, on(cpu=True, vendor=folder))
    offered = [tmp_path / distdir / "v1.zip" for distdir in configured(tree, "--distdir")]
    assert [path.read_text() for path in offered if path.exists()] == ["zlib"]
    environ = recipe_of(tree, on(cpu=True, vendor=folder)).steps[0].environ
    assert environ["PIP_FIND_LINKS"] == (folder / "wheels").as_uri()


def test_an_offline_build_may_read_a_local_file(tree, on, tmp_path):
    local = put(tmp_path.resolve() / "my mirror/z.zip", "zlib")
    put(tree / "WORKSPACE", WORKSPACE.replace("v1.zip'", f"v1.zip', '{local.as_uri()}'"))
    configure(tree, on(cpu=True, offline=True))
    (distdir,) = configured(tree, "--distdir")
    assert (tmp_path / distdir / "v1.zip").read_text() == "zlib"


def test_a_setting_for_a_bundle_that_is_not_there_says_how_to_make_it(tree, on):
    put(tree / "kitlock.toml", 'vendor = "absent"')
    with pytest.raises(InputError, match="'vendor' names the bundle") as caught:
        build(tree, on(cpu=True), dry_run=True)
    assert "kitlock vendor" in caught.value.hint and ARCHIVE in list_downloads(tree)


def test_offline_blocks_the_build_and_not_the_users_shell(tree, on):
    options = on({"no_proxy": "mirror.example"}, cpu=True, offline=True)
    (step,) = recipe_of(tree, options).steps
    assert "--experimental_repository_disable_download" in step.argv
    assert (step.environ["https_proxy"], step.environ["no_proxy"]) == ("offline://kitlock:offline", "")
    assert "https_proxy" not in environment(tree, options).variables
    assert "https_proxy" not in recipe_of(tree, on(cpu=True)).steps[0].environ


def test_the_list_needs_no_toolchain(tree, cli):
    lines = cli("vendor", tree, "--list").stdout.splitlines()
    assert lines == ["cloned - https://host.example/cloned", f"zlib {ARCHIVE.sha256} https://host.example/v1.zip"]
    rows = json.loads(cli("vendor", tree, "--list", "--json").stdout)["downloads"]
    assert (rows[1]["name"], rows[1]["urls"], rows[1]["sha256"]) == ("zlib", list(ARCHIVE.urls), ARCHIVE.sha256)


def test_what_cannot_be_vendored_says_why(tree, project, on_cpu, tmp_path):
    with pytest.raises(InputError, match="the bundle needs a folder"):
        vendor(tree)
    with pytest.raises(InputError, match="is not a folder"):
        vendor(tree, output=tree / "WORKSPACE")
    with pytest.raises(InputError, match="not of this op project"):
        vendor(project, on_cpu, output=tmp_path / "new")
    with pytest.raises(InputError, match="--vendor is for TensorFlow and Bazel op projects"):
        build(project, replace(on_cpu, vendor=tmp_path))
    with pytest.raises(InputError, match="has no WORKSPACE"):
        list_downloads(project)
    assert not (tmp_path / "new").exists()
