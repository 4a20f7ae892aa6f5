import shutil
from pathlib import Path

import pytest

from kitlock import Download, list_downloads
from kitlock.projects.support.bazel.declarations import read_declarations
from kitlock.util.hashing import file_sha256
from tests.machines import put

SHA = "ab" * 32
MACRO = """
def mirrored(url):
    return ["https://mirror.example/" + url[8:], url]

_archive = repository_rule(implementation = None)

def archive(name, **kwargs):
    _archive(name = name, **kwargs)
"""
DEPENDENCIES = f"""
load(":macro.bzl", "archive", "mirrored")
load("@far//:defs.bzl", "FAR_VERSION")

def repo():
    COMMIT = "c0ffee"
    archive(name = "near", sha256 = "{SHA.upper()}", urls = mirrored("https://host.example/%s.zip" % COMMIT))
    archive(name = "later", sha256 = "{SHA}", urls = ["https://host.example/%s.zip" % FAR_VERSION])

    filegroup_external(name = "files", sha256_urls = {{"{SHA}": ["u/LICENSE"]}})

def never_called():
    archive(name = "never", urls = ["https://host.example/never.zip"])
"""
WORKSPACE = """
workspace(name = "org_own")
http_archive(name = "far", url = "https://host.example/far.tar.gz", integrity = "sha384-3q2+7w==")
load("@org_own//third_party:deps.bzl", deps = "repo")
deps()
git_repository(name = "cloned", remote = "https://host.example/cloned.git", commit = "1")
tf_vendored(name = "local_part", relpath = "third_party/part")
load("@local_part//:workspace.bzl", "part")
part()
"""


@pytest.fixture
def workspace(tmp_path):
    put(tmp_path / "third_party/macro.bzl", MACRO)
    put(tmp_path / "third_party/deps.bzl", DEPENDENCIES)
    put(tmp_path / "third_party/part/versions/all.bzl", 'V = "3"')
    part = 'load("//versions:all.bzl", "V")\ndef part():\n  maybe(http_archive, name = "inner", urls = ["u/" + V])\n'
    put(tmp_path / "third_party/part/workspace.bzl", part)
    return put(tmp_path / "WORKSPACE", WORKSPACE).parent


def test_downloads_are_found_through_macros_and_local_repositories(workspace):
    found = read_declarations(workspace)
    near_urls = ("https://mirror.example/host.example/c0ffee.zip", "https://host.example/c0ffee.zip")
    assert found.downloads == (
        Download("far", ("https://host.example/far.tar.gz",), "sha384:deadbeef"),
        Download("near", near_urls, f"sha256:{SHA}"),
        Download("files", ("u/LICENSE",), f"sha256:{SHA}"),
        Download("cloned", ("https://host.example/cloned.git",)),
        Download("inner", ("u/3",)),
    )
    assert found.loaded == {"far"}


def test_a_file_from_windows_reads_like_a_clean_one(workspace):
    clean = read_declarations(workspace)
    (workspace / "WORKSPACE").write_bytes(WORKSPACE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_declarations(workspace) == clean


def test_a_definition_changes_only_with_its_own_repository(workspace):
    before = read_declarations(workspace)
    put(workspace / "WORKSPACE", WORKSPACE.replace('commit = "1"', 'commit = "2"'))
    after = read_declarations(workspace)
    assert [before.definition(name) == after.definition(name) for name in ("cloned", "far", "pypi_numpy")] == [
        False,
        True,
        True,
    ]
    put(workspace / "requirements_lock_3_11.txt", "numpy==2")
    assert read_declarations(workspace).definition("pypi_numpy") != after.definition("pypi_numpy")


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("p/git.patch", "1", "2", {"git"}),
        ("WORKSPACE", "True", "False", {"git"}),
        ("p/requirements.txt", "1", "2", {"undeclared"}),
        ("WORKSPACE", SHA, "cd" * 32, {"undeclared"}),
        ("p/rules.patch", "1", "2", set()),
    ],
)
def test_a_definition_covers_what_the_repository_is_made_from(tmp_path, file, old, new, changed):
    lines = [
        'git_repository(name = "git", patches = ["//p:git.patch"], init_submodules = True)',
        f'http_archive(name = "rules", url = "u", sha256 = "{SHA}", patches = ["@//p:rules.patch"])',
        'load("@rules//:pip.bzl", "pip_parse")',
        'pip_parse(name = "pypi", requirements = "//p:requirements.txt")',
        'load("@pypi//:requirements.bzl", "install_deps")',
    ]
    put(tmp_path / "WORKSPACE", "\n".join(lines))
    for name in ("git.patch", "rules.patch", "requirements.txt"):
        put(tmp_path / "p" / name, "1")
    before = read_declarations(tmp_path)
    put(tmp_path / file, (tmp_path / file).read_text().replace(old, new))
    after = read_declarations(tmp_path)
    assert {name for name in ("git", "undeclared") if before.definition(name) != after.definition(name)} == changed


def test_loops_and_remote_patches_are_listed(tmp_path):
    loop = '[rule(name = n, url = "u%d" % i) for n, i in zip(["a", "b"], range(1, 3))]'
    put(tmp_path / "WORKSPACE", f'{loop}\nrule(name = "c", remote_patches = {{"p": "sha384-3q2+7w=="}})')
    expected = (Download("a", ("u1",)), Download("b", ("u2",)), Download("c", ("p",), "sha384:deadbeef"))
    assert read_declarations(tmp_path).downloads == expected


def test_a_cycle_of_loads_ends(tmp_path):
    put(tmp_path / "a.bzl", 'load(":a.bzl", "x")\nrule(name = "n", url = "u")')
    put(tmp_path / "WORKSPACE", 'load("//:a.bzl", "x")')
    assert read_declarations(tmp_path).downloads == (Download("n", ("u",)),)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_in_a_folder_shows_what_it_declares(tmp_path, kind):
    put(tmp_path / "rules/rules-1/lib/versions.bzl", 'URL = "https://host.example/deep.zip"')
    text = 'load(":versions.bzl", "URL")\ndef deps():\n  rule(name = "deep", url = URL)'
    put(tmp_path / "rules/rules-1/lib/deps.bzl", text)
    archive = Path(shutil.make_archive(tmp_path / "folder/any name", kind, tmp_path / "rules"))
    rule = f'rule(name = "rules", url = "u", sha256 = "{file_sha256(archive)}", strip_prefix = "rules-1")'
    workspace = put(tmp_path / "own/WORKSPACE", f'{rule}\nload("@rules//lib:deps.bzl", "deps")\ndeps()').parent
    assert [download.repository for download in list_downloads(workspace)] == ["rules"]
    assert [download.repository for download in list_downloads(workspace, archive.parent)] == ["deep", "rules"]
