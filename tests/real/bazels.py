"""The real Bazels that `make test` installs, and a way to run them with no network.

conda's `bazel` wrapper keeps its output in its own prefix whatever TEST_TMPDIR says, and its bundled programs lose
their libraries under another `--output_user_root`. So give each test `startup --output_base=...` in HOME's .bazelrc.
Neither finds its own JDK: set JAVA_HOME to `lib/jvm` in its prefix.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BAZELS = {major: Path(__file__).parents[2] / f".toolchains/bazel-{major}/bin/bazel" for major in ("6", "7")}

# The shell stays as the first process: it reaps orphans, and its end kills every Bazel server left behind.
_INIT = '"$0" link set lo up || exit; "$@"; exit'


def run_isolated(argv: Sequence[str | Path], **kwargs: Any) -> subprocess.CompletedProcess[Any]:
    """`subprocess.run` with loopback as the only network, and with no process outliving the command."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = [_program("unshare"), *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return subprocess.run([*unshare, "/bin/sh", "-c", _INIT, _program("ip"), *argv], **kwargs)


def _program(name: str) -> str:
    """By its whole path, since the command may be given a PATH of its own."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin:/usr/bin:/bin")
    assert path, f"these tests need `{name}`: install util-linux and iproute2"
    return path
