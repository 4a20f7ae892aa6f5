import hashlib
import json

import pytest

from kitlock import InputError
from kitlock.formats import bundle as bundle_format
from kitlock.formats.bundle import open_bundle
from tests.machines import put


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def entry(name, **changes):
    fields = {"kind": "archive", "repository": "repo", "urls": [f"https://host.example/{name}"], "definition": ""}
    return {"name": name, "sha256": sha256(name), **fields, **changes}


def write(folder, **changes):
    """A bundle of format 1."""
    document = {"format": 1, "complete": True, "made_for": {"Bazel": "6.5.0"}, "files": [entry("a"), entry("b")]}
    for name in "ab":
        put(folder / name, name)
    return put(folder / "kitlock-bundle.json", json.dumps({**document, **changes}, indent=1))


def test_a_manifest_from_windows_reads_like_a_clean_one(tmp_path):
    manifest = write(tmp_path)
    clean = open_bundle(tmp_path)
    manifest.write_bytes(manifest.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert open_bundle(tmp_path) == clean
    assert ([file.name for file in clean.files], clean.made_for) == (["a", "b"], {"Bazel": "6.5.0"})


def test_every_missing_and_every_corrupt_file_is_named_at_once(tmp_path):
    write(tmp_path)
    (tmp_path / "a").unlink()
    put(tmp_path / "b", "damaged")
    with pytest.raises(InputError) as caught:
        open_bundle(tmp_path)
    assert str(caught.value).splitlines() == [
        f"the bundle {tmp_path.resolve()} is incomplete and corrupt:",
        "  a, for @repo, is missing",
        f"  b, for @repo, does not have the checksum {sha256('b')}",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"complete": False}, "is incomplete: `kitlock vendor` did not finish"),
        ({"format": 2}, "has format 2"),
        ({"format": "one"}, "is corrupt.*not a whole number"),
        ({"made_for": []}, "is corrupt"),
        ({"files": [{"name": "a"}]}, "is corrupt.*it has no 'repository'"),
        ({"files": [entry("../a")]}, "is corrupt.*'../a'"),
        ({"files": [entry("a", repository="x=/etc")]}, "is corrupt"),
        ({"files": [entry("a", kind="other")]}, "is corrupt"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(tmp_path, changes, message):
    write(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        open_bundle(tmp_path)


def test_a_plain_folder_is_hashed_up_to_a_limit(tmp_path, monkeypatch):
    put(tmp_path / "deep/a", "a")
    put(tmp_path / "b", "b")
    (tmp_path / "dangling").symlink_to("nowhere")
    found = open_bundle(tmp_path)
    assert {file.name: file.sha256 for file in found.files} == {"deep/a": sha256("a"), "b": sha256("b")}
    assert found.made_for is None
    monkeypatch.setattr(bundle_format, "MAX_PLAIN_FILES", 2)
    with pytest.raises(InputError, match="more than 2 files"):
        open_bundle(tmp_path)
