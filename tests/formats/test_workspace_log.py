import pytest

from kitlock import Download
from kitlock.formats.workspace_log import Activity, parse_workspace_log

SHA = "0a" * 32


def sized(data):
    size = len(data)
    return (bytes([size]) if size < 128 else bytes([size & 127 | 128, size >> 7])) + data


def field(number, value):
    return bytes([number << 3 | 2]) + sized(value.encode() if isinstance(value, str) else value)


def event(context, number, *fields):
    return sized(field(1, "repo.bzl:1:2") + field(2, context) + field(number, b"".join(fields)))


@pytest.mark.parametrize("context", ["//external:zlib", "repository @zlib", "repository @@zlib"])
def test_each_bazel_names_the_repository_in_its_own_way(context):
    urls = ("https://a.example/" + "z" * 200, "https://b.example/z")
    download = event(context, 5, field(1, urls[0]), field(1, urls[1]), field(3, SHA), field(4, "zip"))
    timeout = bytes([3 << 3, 0xD8, 0x04])
    log = download + event(context, 3, field(2, "git"), timeout, field(2, "fetch")) + download
    assert parse_workspace_log(log) == {"zlib": Activity([Download("zlib", urls, f"sha256:{SHA}")], [("git", "fetch")])}


@pytest.mark.parametrize(("number", "integrity"), [(4, 5), (5, 6)])
def test_a_checksum_may_be_given_as_integrity(number, integrity):
    log = event("repository @a", number, field(1, "u"), field(integrity, "sha512-3q2+7w=="))
    assert parse_workspace_log(log)["a"].downloads == [Download("a", ("u",), "sha512:deadbeef")]


def test_a_log_that_is_cut_short_keeps_its_whole_events():
    first, second = (event(f"repository @{name}", 4, field(1, "u" * 300)) for name in "ab")
    for size in range(len(second)):
        assert list(parse_workspace_log(first + second[:size])) == ["a"]
