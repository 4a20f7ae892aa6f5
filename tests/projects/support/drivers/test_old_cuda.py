import re
from pathlib import Path

from kitlock.model.install import Install
from kitlock.model.version import Version
from kitlock.projects.support.drivers.old_cuda import old_cuda_pattern


def matches(release, line):
    return bool(re.search(old_cuda_pattern(Install(kind="cuda", version=Version.parse(release), path=Path())), line))


def test_the_pattern_matches_what_a_toolkit_has_dropped_and_not_todays_code():
    for line in ("x = __shfl_down (x, 1);", "double atomicAdd(double *a, double b) {", "texture<float> t;"):
        assert matches("12.2", line), line
    for line in ("x = __shfl_down_sync(~0, x, 1);", "atomicAdd(sum, 1.0);", "cudaThreadSynchronize();"):
        assert not matches("12.2", line), line
    assert matches("13.0", "cudaThreadSynchronize();")
