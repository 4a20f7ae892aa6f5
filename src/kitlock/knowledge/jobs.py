"""How much memory one compile job takes, and so how many jobs a machine can run at once."""

from __future__ import annotations

from typing import NamedTuple

from kitlock.model.install import Host

#: For one file that includes TensorFlow's headers. TensorFlow's guide advises the same for a small machine.
BYTES_PER_JOB = 2 << 30
#: TensorFlow's own kernels take more under nvcc.
BYTES_PER_KERNEL_JOB = 3 << 30
#: Generous, for a build that has already run out of memory once.
BYTES_PER_JOB_ON_RETRY = 4 << 30


def job_count(host: Host, bytes_per_job: int = BYTES_PER_JOB) -> int:
    """Return how many jobs fit the host's cores and memory: one, if either is unknown."""
    if not host.cores or not host.memory_bytes:
        return 1
    return max(1, min(host.cores, host.memory_bytes // bytes_per_job))


def jobs_in_memory(host: Host) -> int:
    """Return how many jobs the host's memory alone would allow."""
    return (host.memory_bytes or 0) // BYTES_PER_JOB


class PrecompilingCosts(NamedTuple):
    """The time to make a precompiled header, and to compile a small op with it, where compiling without it takes 1."""

    making: float
    using: float


#: Measured with TensorFlow 2.22's op_kernel.h, and gcc 12 and clang 19.
PRECOMPILING_COSTS = {"gcc": PrecompilingCosts(2.6, 0.25), "clang": PrecompilingCosts(1.2, 0.1)}
