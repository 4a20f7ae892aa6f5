"""Telling the user, once, what would make a slow kernel quicker."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kitlock.model.plan import Plan
from kitlock.projects.op.commands import Edge
from kitlock.util.fs import write_atomically

SLOW_SECONDS = 30
#: In the work folder, once the advice has been given.
_MARKER = "told-about-nvcc"


def slow_kernel_advice(nvcc_edges: Sequence[Edge], plan: Plan, work_dir: Path, marker_dir: Path) -> list[str]:
    """Return a note if nvcc has taken long over one of these edges, by Ninja's log."""
    if not nvcc_edges or os.path.lexists(marker_dir / _MARKER):
        return []
    seconds = _durations(work_dir / ".ninja_log")
    slowest = max(nvcc_edges, key=lambda edge: seconds.get(edge.output, 0))
    if seconds.get(slowest.output, 0) <= SLOW_SECONDS or slowest.source is None:
        return []
    write_atomically(marker_dir / _MARKER, "")

    ways = []
    if slowest.parses_tensorflow:
        ways.append("--cuda-compiler clang, which precompiles TensorFlow's headers")
        ways.append("keeping those headers out of the kernel's file")
    if len(plan.gpu_archs) > 1:
        ways.append("fewer architectures in --gpu-arch")
    if not ways:
        ways.append("splitting the file, so that its parts are compiled side by side")
    took = f"nvcc took {seconds[slowest.output]:.0f} s over {slowest.source.name}"
    return [f"{took}; it would be quicker with {', or with '.join(ways)}"]


def _durations(log_file: Path) -> dict[str, float]:
    """Return how long each output took when it was last made. A line has milliseconds, a date and the output."""
    seconds = {}
    text = log_file.read_text(errors="replace") if log_file.is_file() else ""
    for fields in (line.split("\t") for line in text.splitlines()):
        if len(fields) >= 4 and fields[0].isdecimal() and fields[1].isdecimal():
            seconds[fields[3]] = (int(fields[1]) - int(fields[0])) / 1000
    return seconds
