import pytest

from kitlock.discovery import probes
from kitlock.discovery.machine import Machine
from tests.machines import link, put, script


@pytest.fixture
def machine(root, tmp_path):
    return Machine(root, {}, probes.ProbeCache(tmp_path / "probes.json"))


def test_links_stay_under_the_root(root, machine):
    put(root / "etc/name", "inside")
    for path in (link(root / "absolute", "/etc/name"), link(root / "relative", "../../../etc/name")):
        assert (machine.realpath(path), machine.read_text(path)) == (root / "etc/name", "inside")


def test_a_loop_of_links_is_nothing(root, machine):
    loop = link(root / "loop", "loop")
    assert (machine.listdir(loop), machine.read_text(loop), machine.is_file(loop)) == (frozenset(), "", False)


def test_a_star_matches_within_one_name(root, machine):
    for name in ("aba", "abba", "ab-ba", "abc"):
        put(root / name / "file")
    assert machine.glob(root, "ab*ba/file") == [root / "ab-ba/file", root / "abba/file"]


def test_a_wrapper_with_options_counts_only_on_request(root, machine):
    wrapper = script(root / "wrapper", """exec '/opt/my tools/bazel' --batch "$@" """)
    assert machine.wrapper_target(wrapper) is None
    assert machine.wrapper_target(wrapper, allow_options=True) == root / "opt/my tools/bazel"


def test_names_match_one_by_one_and_come_in_order(root, machine):
    for name in ("gcc-9", "gcc", "x86-gcc", "cc"):
        put(root / "tools" / name)
    assert machine.names_starting_with(root / "tools", "gcc") == ["gcc", "gcc-9"]
    assert machine.names_starting_with(root / "tools", "86") == []
    assert machine.names_containing(root / "tools", "gcc") == ["gcc", "gcc-9", "x86-gcc"]
    assert machine.names_containing(root / "missing", "") == []


def test_text_is_read_as_text_mode_reads_it(root, machine):
    file = put(root / "file")
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\rthree\n\xff caf\xc3\xa9")
    assert machine.read_text(file) == file.read_text(encoding="utf-8-sig", errors="replace")
