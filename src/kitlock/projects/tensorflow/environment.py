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
    r"TF_(NEED_\w+|CUDA_(CLANG|COMPUTE_CAPABILITIES|CONFIG_REPO|PATHS)|\w+_VERSION|SYSTEM_LIBS|ENABLE_XLA|NVCC_CLANG"
    r"|SET_ANDROID_WORKSPACE|DOWNLOAD_CLANG|CONFIGURE_IOS|SYSROOT)|HERMETIC_\w+|LOCAL_(CUDA|CUDNN|NCCL|NVSHMEM)_PATH"
    r"|(CUDA_TOOLKIT|(CUDNN|NCCL|TENSORRT)_INSTALL|NCCL_HDR|CLANG_\w*COMPILER)_PATH|GCC_HOST_COMPILER_\w+|CUDA_NVCC|BAZEL_C(OMPILER|MD)"
)
#: These mean something to other tools too, so only the build itself goes without them.
_SHARED = re.compile(
    r"NVCC_\w+|MPI_HOME|PYTHON_(BIN|LIB)_PATH|CC|CXX|CC_OPT_FLAGS|USE_BAZEL_VERSION"
    r"|PREFIX|LIBDIR|INCLUDEDIR|PROTOBUF_INCLUDE_PATH|DEVELOPER_DIR"
)
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")


def cleaned(environ: Mapping[str, str], plan: Plan) -> dict[str, str]:
    kept = {
        name: value for name, value in environ.items() if not _STEERING.fullmatch(name) and not _SHARED.fullmatch(name)
    }
    # The script would record these. But a module's Python or compiler may not start without them.
    if not environ.get("LOADEDMODULES"):
        homes = [each.prefix if isinstance(each, Python) else _home(each.path) for each in plan.selected.values()]
        homes = [home for home in homes if home.name != "usr" and len(home.parts) > 1]
        for name in _SEARCH_PATHS:
            folders = kept.pop(name, "").split(os.pathsep)
            if own := [each for each in folders if any(Path(each).is_relative_to(home) for home in homes)]:
                kept[name] = os.pathsep.join(own)
    return kept


def stale(environ: Mapping[str, str], variables: Mapping[str, str]) -> tuple[str, ...]:
    """TensorFlow's variables that the user has set, and that have no place in this build."""
    return tuple(sorted(name for name in environ if _STEERING.fullmatch(name) and name not in variables))


def overruled(environ: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """The requests in the user's variables that this build does not grant."""
    asking = (name for name, value in environ.items() if _STEERING.fullmatch(name) and value not in ("", "0"))
    return sorted(name for name in asking if variables.get(name, "0") == "0")


def _home(path: Path) -> Path:
    return path.parent.parent if path.parent.name == "bin" else path
