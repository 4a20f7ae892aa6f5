"""Sharing the machine among a build's commands: their order, nvcc's threads, and when to precompile first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kitlock.knowledge.jobs import PrecompilingCosts, jobs_in_memory
from kitlock.model.install import Host
from kitlock.projects.op.commands import Edge


def slowest_first(edges: Sequence[Edge]) -> list[Edge]:
    """Return the edges in the order for Ninja, which starts the earlier of two, so no slow one is left to the end."""
    return sorted(edges, key=lambda edge: -edge.cost)


def nvcc_threads(edges: Sequence[Edge], jobs: int, architectures: int, host: Host) -> int:
    """Return how many architectures each nvcc may work on at once. Each takes a job's memory."""
    kernels = [edge for edge in edges if edge.takes_threads]
    if not kernels:
        return 1
    running = min(jobs, sum(edge.depfile is not None for edge in edges))
    kernels_at_once = min(jobs, len(kernels))
    spare_memory = max(0, jobs_in_memory(host) - running)
    return max(1, min(architectures, jobs // kernels_at_once, 1 + spare_memory // kernels_at_once))


def waiting_outputs(edges: Sequence[Edge], jobs: int, costs: PrecompilingCosts) -> dict[Path, list[str]]:
    """Return for each precompiled header the outputs that wait for it, if it is made first.

    The others keep the remaining jobs busy meanwhile.
    """
    users: dict[Path, list[str]] = {}
    for edge in edges:
        if edge.precompiled:
            users.setdefault(edge.precompiled.folder, []).append(edge.output)
    head_start = _head_start(_jobs_for_each(jobs, len(users)), costs)
    return {folder: outputs[head_start:] for folder, outputs in users.items() if len(outputs) > max(1, head_start)}


def worth_making_first(stale: Sequence[Edge], jobs: int, costs: PrecompilingCosts) -> set[Path]:
    """Return the precompiled headers with which these edges end sooner, even though they have to be made first."""
    counts = Counter(edge.precompiled.folder for edge in stale if edge.precompiled)
    share = _jobs_for_each(jobs, len(counts))
    folders = set()
    for folder, count in counts.items():
        waiting = count - _head_start(share, costs)
        with_header = costs.making + math.ceil(waiting / share) * costs.using
        if waiting > 0 and with_header < math.ceil(count / share):
            folders.add(folder)
    return folders


def _jobs_for_each(jobs: int, header_count: int) -> int:
    return max(1, jobs // max(1, header_count))


def _head_start(jobs: int, costs: PrecompilingCosts) -> int:
    """Return how many sources the other jobs can finish while one job makes a header."""
    return (jobs - 1) * math.floor(costs.making)
