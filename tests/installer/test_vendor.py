import zipfile

import pytest

from kitlock import BuildError, Download, InputError
from kitlock.formats.bundle import open_bundle, read_manifest
from kitlock.installer.vendor import BundleWriter
from tests.machines import put


@pytest.fixture
def folder(tmp_path):
    return tmp_path.resolve() / "bundle"


def writer_for(folder):
    return BundleWriter(folder, {"Bazel": "6.5.0"}, read_manifest(folder))


@pytest.fixture
def add(tmp_path):
    def add_archive(writer, repository, name, text):
        writer.add_archive(Download(repository, (f"https://host.example/{name}",)), put(tmp_path / "cached", text))

    return add_archive


def contents(folder):
    return {file.repository: (folder / file.name).read_text() for file in open_bundle(folder).files}


def test_an_interrupted_bundle_is_refused_until_a_second_run_finishes_it(folder, add):
    add(writer_for(folder), "a", "a.zip", "first")
    with pytest.raises(InputError, match="is incomplete"):
        open_bundle(folder)
    second = writer_for(folder)
    add(second, "b", "b.zip", "second")
    second.finish()
    assert contents(folder) == {"a": "first", "b": "second"}


def test_a_name_that_is_taken_never_loses_a_file(folder, add):
    users = put(folder / "v1.zip", "the user's")
    writer = writer_for(folder)
    for repository, name in (("a", "v1.zip"), ("b", "v2.zip"), ("c", "V2.zip"), ("d", "kitlock-bundle.json")):
        add(writer, repository, name, repository)
    writer.finish()
    assert contents(folder) == {name: name for name in "abcd"} and users.read_text() == "the user's"
    assert len({path.name.lower() for path in folder.iterdir()}) == 6


def test_a_damaged_file_is_replaced_and_the_bundle_is_unusable_until_then(folder, add):
    writer = writer_for(folder)
    add(writer, "a", "a.zip", "whole")
    writer.finish()
    assert writer_for(folder) and contents(folder) == {"a": "whole"}, "starting again spoils nothing"
    put(folder / "a.zip", "damaged")
    writer = writer_for(folder)
    assert not read_manifest(folder).is_complete
    add(writer, "a", "a.zip", "whole")
    writer.finish()
    assert sorted(path.name for path in folder.iterdir()) == ["a.zip", "kitlock-bundle.json"]
    assert contents(folder) == {"a": "whole"}


def test_a_corrupt_file_in_bazels_cache_is_not_copied(folder, tmp_path):
    with pytest.raises(BuildError, match="in Bazel's cache, is corrupt"):
        writer_for(folder).add_archive(Download("a", ("u/a",), f"sha256:{'0' * 64}"), put(tmp_path / "cached", "x"))


def test_a_repository_is_packed_with_what_its_links_lead_to_and_replaces_its_older_self(folder, tmp_path):
    repository = put(tmp_path / "external/a/src/a.h", "old").parents[1]
    (repository / "BUILD").symlink_to(put(tmp_path / "workspace/a.BUILD", "rules"))
    (repository / "src/loop").symlink_to(repository)
    (repository / "dangling").symlink_to("nowhere")
    writer = writer_for(folder)
    writer.add_folder("repository", repository, "a", "1")
    put(repository / "src/a.h", "new")
    writer.add_folder("repository", repository, "a", "2")
    (file,) = writer.finish().files
    with zipfile.ZipFile(folder / file.name) as packed:
        found = {name: packed.read(name) for name in packed.namelist()}
    assert found == {"repository/": b"", "repository/BUILD": b"rules", "repository/src/a.h": b"new"}
    assert file.definition == "2" and len(list(folder.iterdir())) == 2
