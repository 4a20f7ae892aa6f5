"""The user's variables, without those that would steer a TensorFlow build away from the plan."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kitlock.model.install import Python
from kitlock.model.plan import Plan

#: What configure.py and the repository rules read. `TF_CUDA_CONFIG_REPO`, for one, skips the CUDA setup.
_STEERING = re.compile(
    r"TF_\w+|HERMETIC_\w+|LOCAL_\w+_PATH|(CUDA|CUDNN|NCCL|TENSORRT|ROCM|CLANG|GCC_HOST)_\w*(PATH|PREFIX|NVCC)"
    r"|NVCC_\w+|MPI_HOME|PYTHON_(BIN|LIB)_PATH|CC|CXX|CC_OPT_FLAGS|BAZEL_COMPILER|USE_BAZEL_VERSION"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|DEVELOPER_DIR"
)
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")


def cleaned(environ: Mapping[str, str], plan: Plan) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if not _STEERING.fullmatch(name)}
    # The script would record these. But a module's Python or compiler may not start without them.
    if not environ.get("LOADEDMODULES"):
        homes = [each.prefix if isinstance(each, Python) else _home(each.path) for each in plan.selected.values()]
        homes = [home for home in homes if home.name != "usr" and len(home.parts) > 1]
        for name in _SEARCH_PATHS:
            folders = kept.pop(name, "").split(os.pathsep)
            if own := [each for each in folders if any(Path(each).is_relative_to(home) for home in homes)]:
                kept[name] = os.pathsep.join(own)
    return kept


def _home(path: Path) -> Path:
    return path.parent.parent if path.parent.name == "bin" else path
