"""The macros whose values are known before an op is compiled."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from kitlock.model.install import Cuda, TensorFlow
from kitlock.model.plan import Plan
from kitlock.sources.conditions import Macros
from kitlock.sources.port.target import PortTarget

_OTHER_PLATFORMS = (
    "_WIN32", "_WIN64", "WIN32", "_MSC_VER", "__CYGWIN__", "__MINGW32__", "__ANDROID__", "PLATFORM_WINDOWS",
    "PLATFORM_GOOGLE", "TENSORFLOW_USE_ROCM", "TENSORFLOW_USE_SYCL", "__HIPCC__", "__HIP_PLATFORM_HCC__",
)  # fmt: skip
_LINUX = ("__linux__", "__unix__")
_APPLE = ("__APPLE__", "__MACH__")
_CUDA = ("GOOGLE_CUDA", "__CUDACC__", "__NVCC__", "__CUDA_ARCH__")
_ONLY_NVCCS = ("__NVCC__", "__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__")


def macro_name(define: str) -> str:
    """Return the name in `NAME` or `NAME=value`."""
    return define.partition("=")[0]


def device_macros(on_gpu: bool, is_macos: bool = sys.platform == "darwin") -> Macros:
    """Return the macros that are known for any GPU build, or any CPU build, whichever toolchain is chosen."""
    undefined = set(_OTHER_PLATFORMS)
    if is_macos:
        defined = dict.fromkeys(_APPLE, "1")
        undefined.add("__linux__")
    else:
        defined = dict.fromkeys(_LINUX, "1")
        undefined.update(_APPLE)
    if on_gpu:
        defined["GOOGLE_CUDA"] = "1"
    else:
        undefined.update(_CUDA)
    return Macros(defined, frozenset(undefined))


def with_defines(macros: Macros, defines: Iterable[str], undefined: Iterable[str] = ()) -> Macros:
    """Return `macros` with more of them known. Both lists are spelt as after `-D`, and `defines` wins."""
    defined = dict(macros.defined)
    for define in defines:
        name, sign, value = define.partition("=")
        defined[name] = value if sign else "1"
    absent = macros.undefined.union(macro_name(define) for define in undefined)
    return Macros(defined, absent.difference(defined))


def port_target(plan: Plan, macros: Macros) -> PortTarget:
    """Return the TensorFlow and the toolkit of a plan, as the porter takes them."""
    cuda = plan.require("cuda", Cuda) if plan.uses_gpu else None
    return PortTarget(plan.require("tensorflow", TensorFlow), cuda, plan.gpu_archs, macros)


def plan_macros(plan: Plan) -> Macros:
    """Return the macros that are known for every source of a plan, with the versions of TensorFlow and CUDA."""
    macros = device_macros(plan.uses_gpu, is_macos=plan.host.os == "macos")
    if plan.cuda_compiler == "clang":
        macros = with_defines(macros, (), undefined=_ONLY_NVCCS)
    return port_target(plan, macros).known_macros
