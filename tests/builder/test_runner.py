import os
import subprocess
import sys

import pytest

from kitlock import BuildError
from kitlock.builder.runner import run_step
from kitlock.model.work import Step


def test_progress_is_reported_and_the_log_has_everything(tmp_path):
    events, log = [], tmp_path / "log"
    argv = ("sh", "-c", "echo '[1,200 / 3,000] Compiling x'; printf 'odd \\377 byte\\n'; echo 'ERROR: no' >&2; exit 4")
    with pytest.raises(BuildError, match="building failed") as caught:
        run_step(Step(title="building", argv=argv, cwd=tmp_path, environ=os.environ), log, events.append)
    assert (events[1].done, events[1].total, events[1].text) == (1200, 3000, "Compiling x")
    assert (caught.value.details, caught.value.log) == ("ERROR: no", log)
    assert b"odd \xff byte\n" in log.read_bytes()


@pytest.mark.parametrize("start", ["(08:30:01) [5 / 9] ", "\r\x1b[1A\x1b[K\x1b[32m[5 / 9]\x1b[0m "])
def test_progress_is_read_whatever_bazel_is_told_to_add(tmp_path, start):
    events = []
    step = Step(title="building", argv=("echo", f"{start}Compiling x"), cwd=tmp_path, environ=os.environ)
    run_step(step, tmp_path / "log", events.append)
    assert (events[1].done, events[1].total, events[1].text) == (5, 9, "Compiling x")


def test_a_step_does_not_outlive_a_killed_kitlock(tmp_path):
    os.mkfifo(tmp_path / "alive")
    program = """
import os, pathlib
from kitlock.builder.runner import run_step
from kitlock.model.work import Step
step = Step(title="", argv=("sh", "-c", "echo '[1/2] x'; exec sleep 600 > alive"), cwd=".", environ=os.environ)
run_step(step, pathlib.Path("log"), lambda event: print(event.kind, flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) as kitlock:
        assert [kitlock.stdout.readline() for _ in range(2)] == [b"step\n", b"progress\n"]
        with subprocess.Popen(
            ["sh", "-c", "exec < alive; echo open; cat"], cwd=tmp_path, stdout=subprocess.PIPE
        ) as reader:
            reader.stdout.readline()
            kitlock.kill()
            assert reader.wait(timeout=60) == 0
