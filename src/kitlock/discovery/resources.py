"""The cores and the memory that this process may use, within the limits of its cgroups and of its Slurm job."""

from __future__ import annotations

import math
import os
from pathlib import Path

from kitlock.discovery.machine import Machine

#: cgroup v2 has one hierarchy, which /proc/self/cgroup lists without a controller.
_CGROUP_V2 = ""


def usable_cores(machine: Machine) -> int:
    """Return the number of cores that the affinity mask, the CPU quotas and Slurm allow."""
    # Each quota is [microseconds of CPU time, per period of so many microseconds]. cgroup v1 has a file for each.
    quotas = _read_cgroup_files(machine, _CGROUP_V2, "cpu.max")
    v1_times = _read_cgroup_files(machine, "cpu", "cpu.cfs_quota_us")
    v1_periods = _read_cgroup_files(machine, "cpu", "cpu.cfs_period_us")
    quotas += [time + period for time, period in zip(v1_times, v1_periods, strict=False)]

    cores = _schedulable_cores()
    cores = min(cores, _slurm_number(machine, "SLURM_CPUS_ON_NODE") or cores)
    for quota in quotas:
        # "max" and "-1" stand for no limit.
        if len(quota) == 2 and all(word.isdecimal() and int(word) > 0 for word in quota):
            time, period = quota
            cores = min(cores, math.ceil(int(time) / int(period)))
    return cores


def usable_memory(machine: Machine) -> int:
    """Return the bytes of memory that are installed, or the tightest limit of a cgroup or of Slurm if that is less."""
    limits = _read_cgroup_files(machine, _CGROUP_V2, "memory.max")
    limits += _read_cgroup_files(machine, "memory", "memory.limit_in_bytes")

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for words in limits:
        if words[0].isdecimal():
            memory = min(memory, int(words[0]))
    per_cpu = _slurm_number(machine, "SLURM_MEM_PER_CPU") or 0
    cpus = _slurm_number(machine, "SLURM_CPUS_ON_NODE") or 0
    if megabytes := _slurm_number(machine, "SLURM_MEM_PER_NODE") or per_cpu * cpus:
        memory = min(memory, megabytes << 20)
    return memory


def _slurm_number(machine: Machine, variable: str) -> int | None:
    """Return a limit of the Slurm job. A cluster without cgroups may still kill a job that exceeds it."""
    value = machine.environ.get(variable, "")
    # `--mem=0` asks for all the memory.
    return int(value) or None if value.isdecimal() and len(value) < 20 else None


def _schedulable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _read_cgroup_files(machine: Machine, controller: str, file_name: str) -> list[list[str]]:
    """Return the words of a cgroup file, for this process's group and for each group above it."""
    contents = []
    for line in machine.read_text(machine.at("proc/self/cgroup")).splitlines():
        # A line is ID:CONTROLLERS:GROUP.
        controllers, _, group = line.partition(":")[2].partition(":")
        if controller not in controllers.split(","):
            continue
        for level in (Path(group), *Path(group).parents):
            words = machine.read_text(machine.at(f"sys/fs/cgroup/{controller}/{level}/{file_name}")).split()
            if words:
                contents.append(words)
    return contents
