"""Precompiled headers, made by a real compiler in a real background process."""

import contextlib
import fcntl
import os
import sys

import pytest

from kitlock.projects.op import precompiled, precompiler
from kitlock.projects.op.precompiled import PrecompiledHeader
from kitlock.util import cache
from tests.machines import put
from tests.workshop import ALL_ONES, Workshop, rewrite

AS_HEADER = ("-x", "c++-header")


@pytest.fixture(autouse=True)
def room_in_the_cache(private_settings, monkeypatch):
    monkeypatch.setenv("KITLOCK_CACHE_LIMIT", "1G")


@pytest.fixture
def header(tmp_path):
    put(tmp_path / "late/big.h", "#pragma once\nconstexpr int kValue = 1;\n")
    folder = cache.area_dir("headers") / ("0" * 12)
    return PrecompiledHeader(folder, '#include "big.h"\n', argv=("g++", "-Iearly", "-Ilate", *AS_HEADER), cwd=tmp_path)


@contextlib.contextmanager
def as_the_background_process():
    """Wait for the background process to end, and take its place."""
    cache.area_dir("headers").mkdir(parents=True, exist_ok=True)
    with (cache.area_dir("headers") / precompiled.BACKGROUND_LOCK).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait():
    with as_the_background_process():
        pass


def test_the_environment_may_be_longer_than_one_variable_can_be(header):
    precompiled.make_in_background([header], {**os.environ, **{f"TABLE_{number}": "x" * 2000 for number in range(70)}})
    wait()
    assert precompiled.is_up_to_date(header)
    assert header.file.is_file()


def test_the_compilers_are_nice_within_the_callers_session_and_run_one_at_a_time(header):
    script = """if True:
        import os, sys
        if "c++-header" in sys.argv:
            print(os.nice(0), os.getsid(0), os.getppid(), file=open("seen", "a"))
        sys.exit("a.h:1: error: no")
    """
    header = header._replace(argv=(sys.executable, "-c", script, *AS_HEADER), asked_driver=["g++", "-x", "c++"])
    headers = [header._replace(folder=header.folder.with_name(digit * 12)) for digit in "123"]
    with as_the_background_process():
        precompiled.make_in_background(headers, os.environ)
    wait()
    assert not (header.cwd / "seen").exists()

    precompiled.make_in_background(headers, os.environ)
    wait()
    first, second = (header.cwd / "seen").read_text().splitlines()  # A third would not fit into the cache.
    assert first == second and first.startswith(f"19 {os.getsid(0)} ")
    # The same error would come again, so there is no second attempt.
    assert precompiled.is_up_to_date(headers[0])
    assert not headers[0].file.exists()


@pytest.mark.parametrize("changed", ["input", "hiding", "result", "record"])
def test_a_header_that_is_stale_or_damaged_is_not_offered(header, changed):
    precompiler.make(header, os.environ)
    assert precompiled.offer([header], []) and header.link.exists()
    inputs = {"input": header.cwd / "late/big.h", "hiding": header.cwd / "early/big.h"}
    rewrite({**inputs, "result": header.file, "record": header.record}[changed], "changed")
    assert not precompiled.offer([header], []) and not header.link.exists()


def test_a_header_that_changes_while_it_is_compiled_is_not_kept(header):
    script = 'g++ "$@" && case "$*" in *c++-header*) echo >>late/big.h;; esac'
    precompiler.make(header._replace(argv=("sh", "-c", script, "sh", "-Ilate", *AS_HEADER)), os.environ)
    assert not precompiled.is_up_to_date(header) and not header.file.exists()


def test_builds_use_the_header_only_while_it_is_right(tmp_path):
    workshop = Workshop(tmp_path.resolve())
    workshop.build()
    wait()
    workshop.set("own", 2)
    assert workshop.values() == {**ALL_ONES, "own": 2}
    assert b"/headers.h" in (workshop.root / "build/kitlock/.ninja_deps").read_bytes(), "gcc has used it"
    (entry,) = cache.area_dir("headers").glob("*/made.json")
    # A build that waited for the background process would never end.
    with as_the_background_process(), cache.in_use(entry.parent):
        workshop.set("tensorflow", 2)
        assert workshop.values()["tensorflow"] == 2


def test_a_projects_own_version_of_a_header_rules_the_precompiled_one_out(header):
    precompiler.make(header, os.environ)
    assert precompiled.offer([header], [put(header.cwd / "own/big.h").parent])
    assert not header.link.exists()


@pytest.mark.parametrize("moment", ["compiling op.cc", "loading ops.so"])
def test_nothing_starts_after_an_interrupt(tmp_path, moment):
    def interrupt(event):
        if event.text == moment:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workshop(tmp_path.resolve()).build(interrupt)
    assert not cache.area_dir("headers").exists()
