"""The process that precompiles headers.

In the background its argument is the descriptor of the job's file. With `--now`, a build waits for it, and the job
is on standard input.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from kitlock.projects.op.freshness.depfile import listed_files
from kitlock.projects.op.freshness.files import Files
from kitlock.projects.op.freshness.inputs import InputFinder, Interval
from kitlock.projects.op.freshness.record import Record
from kitlock.projects.op.precompiled import PrecompiledHeader, from_json, is_up_to_date, offer, write_inputs
from kitlock.util import cache
from kitlock.util.changes import file_system_time, next_tick
from kitlock.util.fs import write_atomically
from kitlock.util.process import capture


def make(header: PrecompiledHeader, environ: Mapping[str, str]) -> None:
    """Compile a header and record its inputs. Nothing is recorded if one of them changes meanwhile."""
    depfile = header.depfile
    partial = header.folder / "partial.gch"
    clock = header.folder / "clock"
    for earlier in (header.record, header.file, depfile):
        earlier.unlink(missing_ok=True)
    write_inputs(header)

    start = next_tick(clock)
    argv = [*header.argv, str(header.source), "-MD", "-MF", str(depfile), "-o", str(partial)]
    cwd = header.folder if header.links else header.cwd
    # gcc spends most of the time sorting a gigabyte of pointers, which huge pages make quicker.
    tuned = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **environ}
    result = capture(argv, environ=tuned, cwd=cwd, new_session=False)
    interval = Interval(start, file_system_time(clock), before={})
    try:
        # An error in the headers would only come again. A kill or a full disk may not.
        if not result.ok and ": error: " not in result.text:
            return
        files = Files(cwd)
        listed = listed_files(files.read(str(depfile)))
        inputs = InputFinder(files, environ).of_compile(argv, header.asked_driver or header.argv, listed)
        states = files.states(inputs.all)
        if interval.changed([inputs], states, files):
            return
        if result.ok:
            partial.replace(header.file)
        write_atomically(header.names, "\n".join(sorted(inputs.header_names)))
        Record(states | files.states(map(str, (header.file, header.names, depfile))), {}).write(header.record)
    finally:
        partial.unlink(missing_ok=True)


def _make_unless_busy(header: PrecompiledHeader, environ: Mapping[str, str]) -> None:
    with contextlib.suppress(BlockingIOError), cache.in_use(header.folder, wait=False):
        if not is_up_to_date(header):
            make(header, environ)


def _work_for_a_build() -> None:
    job = json.load(sys.stdin)
    headers = [from_json(fields) for fields in job["headers"]]
    # The build goes on without the header if the cache is full or gone.
    with contextlib.suppress(OSError):
        _make_unless_busy(headers[0], os.environ)
        offer(headers, [Path(folder) for folder in job["include_dirs"]])


def _work_in_background(descriptor: int) -> None:
    os.setpgrp()  # Out of reach of the terminal's Ctrl-C.
    os.nice(19)
    with open(descriptor, "rb") as job_file:
        job = json.load(job_file)
    for fields in job["headers"]:
        _make_unless_busy(from_json(fields), job["environ"])
        cache.prune()


if __name__ == "__main__":
    if sys.argv[1] == "--now":
        _work_for_a_build()
    else:
        _work_in_background(int(sys.argv[1]))
