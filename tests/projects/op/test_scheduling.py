from pathlib import Path

import pytest

from kitlock.knowledge.jobs import BYTES_PER_JOB, PRECOMPILING_COSTS
from kitlock.model.install import Host
from kitlock.projects.op import render, scheduling
from kitlock.projects.op.commands import Edge
from kitlock.projects.op.precompiled import PrecompiledHeader

HEADER = PrecompiledHeader(Path("/cache/a"), "", (), Path("/work"))


def sources(count, **fields):
    return [Edge("", f"{number}.o", (("cc",),), depfile=f"{number}.d", **fields) for number in range(count)]


def test_the_slowest_edge_is_first_in_ninjas_file():
    quick, slow = sources(2)
    text = render.ninja_file(scheduling.slowest_first([quick._replace(cost=1), slow._replace(cost=9)]))
    assert text.index("build 1.o") < text.index("build 0.o")


@pytest.mark.parametrize(
    ("kernels", "jobs", "room_for_jobs", "threads"),
    [(1, 8, 8, 3), (4, 8, 8, 2), (8, 8, 8, 1), (1, 8, 2, 2), (1, 1, 8, 1)],
)
def test_nvcc_gets_the_threads_that_cores_and_memory_leave(kernels, jobs, room_for_jobs, threads):
    host = Host(os="linux", machine="x86_64", memory_bytes=room_for_jobs * BYTES_PER_JOB)
    assert scheduling.nvcc_threads(sources(kernels, takes_threads=True), jobs, 3, host) == threads


@pytest.mark.parametrize(
    ("compiler", "count", "jobs", "pays"),
    [("gcc", 12, 2, True), ("gcc", 4, 2, False), ("gcc", 12, 16, False), ("clang", 4, 2, True), ("clang", 1, 1, False)],
)
def test_a_header_is_made_first_only_where_the_build_ends_sooner(compiler, count, jobs, pays):
    folders = scheduling.worth_making_first(sources(count, precompiled=HEADER), jobs, PRECOMPILING_COSTS[compiler])
    assert folders == ({HEADER.folder} if pays else set())


def test_the_other_jobs_have_work_while_the_header_is_made():
    waiting = scheduling.waiting_outputs(sources(5, precompiled=HEADER), 2, PRECOMPILING_COSTS["gcc"])
    assert waiting == {HEADER.folder: ["2.o", "3.o", "4.o"]}
