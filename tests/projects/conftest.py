import sys

import pytest

from kitlock import Options
from tests import machines


@pytest.fixture
def lab(root):
    """A machine that has been used for TensorFlow since 1.5."""
    for version in ("9.0.176", "10.1.243", "10.2.89", "12.3.107"):
        toolkit = machines.cuda(root / f"usr/local/cuda-{version.rpartition('.')[0]}", version)
        machines.put(toolkit / "extras/CUPTI/include/cupti.h")
    for cuda, version in (("9.0", "7.1.4"), ("10.1", "7.6.5"), ("10.2", "7.6.5")):
        machines.cudnn(root / f"usr/local/cudnn-{cuda}-{version}.32", version)
    machines.cudnn(root / "usr", "9.3.0", include=f"include/{machines.TRIPLET}", lib=f"lib/{machines.TRIPLET}")
    machines.nccl(root / "opt/nccl", "2.4.8")
    machines.mpi(root / "opt/openmpi", "3.1.4")
    for version in ("6.5.0", "8.4.0", "12.3.0"):
        machines.gcc(root / f"usr/bin/gcc-{version.split('.')[0]}", version)
    for version in ("0.15.0", "0.24.1", "3.1.0", "6.5.0"):
        machines.bazel(root / f"usr/bin/bazel-{version}", version)
    return root


@pytest.fixture
def on(lab):
    """Options for that machine, with a Python that can really run a script."""

    def options(environ=None, pins=(), **others):
        environ = {"PATH": "/usr/bin:/bin", **(environ or {})}
        return Options(root=lab, pins={"python": sys.executable, **dict(pins)}, environ=environ, **others)

    return options
