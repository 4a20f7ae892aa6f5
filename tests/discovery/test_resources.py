import pytest

from kitlock import Options, scan
from kitlock.discovery.machine import Machine
from kitlock.discovery.probes import ProbeCache
from kitlock.discovery.resources import usable_cores, usable_memory
from kitlock.util.cache import probe_file
from tests.machines import put


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/memory.max": "4096", "job/step/memory.max": "max"}),
        (
            "3:cpu,cpuacct:/job\n2:memory:/job",
            {
                "cpu/job/cpu.cfs_quota_us": "100000",
                "cpu/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_cgroup_limits(root, groups, files):
    put(root / "proc/self/cgroup", groups)
    for name, text in files.items():
        put(root / "sys/fs/cgroup" / name, text)
    host = scan(Options(root=root)).host
    assert (host.cores, host.memory_bytes) == (1, 4096)


@pytest.mark.parametrize(
    ("variables", "megabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "300"}, 300),
        ({"SLURM_MEM_PER_CPU": "200"}, 200),
        ({"SLURM_MEM_PER_NODE": "0"}, None),
        ({"SLURM_MEM_PER_NODE": "plenty"}, None),
    ],
)
def test_a_slurm_job_has_limits_without_cgroups(variables, megabytes):
    def machine(environ):
        return Machine(None, environ, ProbeCache(probe_file()))

    job = machine({"SLURM_CPUS_ON_NODE": "1", **variables})
    assert usable_cores(job) == 1
    assert usable_memory(job) == (megabytes << 20 if megabytes else usable_memory(machine({})))
