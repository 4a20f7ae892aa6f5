"""Real Bazel fetches from a server on loopback, and then builds from the bundle once the server is gone."""

import hashlib
import io
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from tests import source_trees
from tests.machines import put
from tests.real.bazels import BAZELS, run_isolated

pytestmark = pytest.mark.real

SERVER = "http://127.0.0.1:8124"
HTTP_ARCHIVE = 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
#: A rule that fetches behind Bazel's back, as pip's does, with a program that kitlock has never heard of.
SCRIPTED = f"""
def _fetch(ctx):
    code = "import urllib.request; urllib.request.urlretrieve('{SERVER}/scripted.h', 'scripted.h')"
    if ctx.execute(["{sys.executable}", "-c", code]).return_code:
        fail("no scripted.h")
    ctx.file("where.sh", str(ctx.path("scripted.h")))
    ctx.file("BUILD", 'cc_library(name = "h", hdrs = ["scripted.h"], visibility = ["//visibility:public"])')

scripted = repository_rule(_fetch)
"""
HEADERS = ("direct", "indirect", "unchecked", "scripted")


def serve_archive(site, path, files):
    """Put a tar file on the site, and return the arguments of an http_archive for it."""
    (site / path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(site / path, "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f'urls = ["{SERVER}/{path}"]', f'sha256 = "{hashlib.sha256((site / path).read_bytes()).hexdigest()}"'


def header_library(name):
    build_file = f'cc_library(name = "h", hdrs = ["{name}.h"], visibility = ["//visibility:public"])'
    return {"BUILD": build_file, f"{name}.h": f"const int {name} = 1;"}


def declaration(name, *attributes):
    return f'http_archive(name = "{name}", {", ".join(attributes)})\n'


@pytest.fixture
def site(tmp_path):
    return put(tmp_path.resolve() / "site/scripted.h", "const int scripted = 1;").parent


@pytest.fixture
def original(tmp_path, site):
    """An op workspace with each kind of download. Two of its archives have the same file name."""
    root = source_trees.bazel_ops(tmp_path.resolve() / "original")
    indirect = declaration("indirect", *serve_archive(site, "indirect/v1.tar.gz", header_library("indirect")))
    rules = {"BUILD": "", "deps.bzl": f"{HTTP_ARCHIVE}def deps():\n    {indirect}"}
    put(root / "rules/scripted.bzl", SCRIPTED)
    # Without a checksum, Bazel refuses plain HTTP.
    unchecked = serve_archive(site, "unchecked.tar.gz", header_library("unchecked"))[0].replace(SERVER, site.as_uri())
    lines = [
        HTTP_ARCHIVE,
        declaration("rules_demo", *serve_archive(site, "rules.tar.gz", rules)),
        'load("@rules_demo//:deps.bzl", "deps")\ndeps()\n',
        declaration("direct", *serve_archive(site, "direct/v1.tar.gz", header_library("direct"))),
        declaration("unchecked", unchecked),
        declaration("unused", *serve_archive(site, "unused.tar.gz", {"BUILD": ""})),
        'load("//rules:scripted.bzl", "scripted")\nscripted(name = "scripted")\n',
    ]
    put(root / "WORKSPACE", (root / "WORKSPACE").read_text() + "".join(lines))
    dependencies = [f"@{name}//:h" for name in HEADERS]
    put(root / "own/BUILD", f'cc_library(name = "own", srcs = ["own.cc"], deps = {dependencies})')
    includes = "".join(f'#include "{name}.h"\n' for name in HEADERS)
    put(root / "own/own.cc", f'{includes}static_assert({" + ".join(HEADERS)} == 4, "");\n')
    return root


@pytest.fixture
def fresh_copy(tmp_path, original):
    """Makes a copy of the workspace that has an empty output base and an empty repository cache."""

    def copy(name):
        root = shutil.copytree(original, tmp_path.resolve() / name)
        rc_text = f"startup --output_base={root}.out\nbuild --repository_cache={root}.cache\n"
        return put(root / ".bazelrc", rc_text).parent

    return copy


@pytest.fixture
def kitlock(target):
    def run(*arguments, bazel, site=None):
        options = ["--python", target, "--cpu", "--bazel", BAZELS[bazel], "--json", "--", "//own"]
        argv = [sys.executable, "-m", "kitlock", *arguments, *options]
        if site:
            argv = [sys.executable, Path(__file__).with_name("with_files.py"), "8124", site, *argv]
        return run_isolated(argv, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("bazel", "other_bazel"), [("6", "7"), ("7", "6")])
def test_a_fresh_copy_builds_from_the_bundle_alone(tmp_path, site, fresh_copy, kitlock, bazel, other_bazel):
    bundle = tmp_path.resolve() / "it's a bündle"
    connected = fresh_copy("connected")
    put(connected / ".bazelrc", f"{(connected / '.bazelrc').read_text()}build --override_repository=unused={site}")
    run = kitlock("vendor", connected, "-o", bundle, bazel=bazel, site=site)
    assert run.returncode == 0, run.stderr
    assert "the bundle lacks @unused," in run.stderr and "its where.sh names a path of this run" in run.stderr
    files = json.loads((bundle / "kitlock-bundle.json").read_text())["files"]
    assert {file["repository"]: file["kind"] for file in files} == {
        **dict.fromkeys(["rules_demo", "direct", "indirect"], "archive"),
        **dict.fromkeys(["unchecked", "scripted"], "repository"),
    }

    shutil.rmtree(site)
    carried = shutil.move(bundle, tmp_path.resolve() / "carried")
    workspace = fresh_copy("isolated")
    build = ("build", workspace, "--offline", "--vendor", carried)
    run = kitlock(*build, bazel=bazel)
    assert run.returncode == 0, run.stderr
    assert (workspace / "bazel-bin/own/libown.a").is_file()

    run = kitlock(*build, bazel=other_bazel)
    assert run.returncode == 2 and f"Bazel: the bundle is for {bazel}." in run.stderr
    (carried / "rules.tar.gz").write_bytes(b"damaged")
    run = kitlock(*build, bazel=bazel)
    assert run.returncode == 2 and "is corrupt" in run.stderr and "rules.tar.gz" in run.stderr
    (carried / "rules.tar.gz").unlink()
    run = kitlock(*build, bazel=bazel)
    assert run.returncode == 2 and "is incomplete" in run.stderr and "rules.tar.gz" in run.stderr


def test_offline_asks_a_running_server_for_nothing_and_names_what_is_missing(tmp_path, site, fresh_copy, kitlock):
    workspace = fresh_copy("isolated")
    run = kitlock("build", workspace, "--offline", bazel="7", site=site)
    assert run.returncode == 1 and f"{SERVER}/rules.tar.gz" in run.stderr
    assert "may be needed: direct, unchecked, unused" in run.stderr

    # Files that were carried by hand, one of them under the name that a browser gave it.
    folder = tmp_path.resolve() / "by hand"
    folder.mkdir()
    shutil.copy(site / "rules.tar.gz", folder / "demo-rules (1).tar.gz")
    (folder / "v1.tar.gz").write_bytes(b"cut short")
    run = kitlock("build", workspace, "--offline", "--vendor", folder, bazel="7", site=site)
    assert run.returncode == 1 and "is incomplete for this build: 3 downloads are missing" in run.stderr
    for expected in ("direct/v1.tar.gz", "indirect/v1.tar.gz", "unchecked.tar.gz", "v1.tar.gz has another checksum"):
        assert expected in run.stderr
    assert "unused" not in run.stderr
    assert not Path(f"{site}.log").exists()
