"""Verifying an op library: it loads in the target TensorFlow, and holds the GPU code that was asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kitlock.builder.verify.loader import LibraryLoader, LoadReport
from kitlock.builder.verify.not_run import not_run
from kitlock.formats.fatbin import read_gpu_archs
from kitlock.knowledge.op_flags import op_flags
from kitlock.model.errors import BuildError, InputError
from kitlock.model.gpu import GpuArch, with_explicit_forms
from kitlock.model.install import TensorFlow
from kitlock.model.plan import Plan
from kitlock.model.work import SharedLibrary, Verification


def verify_library(
    library: SharedLibrary, plan: Plan, loader: LibraryLoader, log_file: Path
) -> tuple[Verification, list[str]]:
    """Load a library, or raise BuildError. Return what that showed, and the shared libraries that were open."""
    built_archs = _check_file(library, plan, log_file)
    report = loader.load(library.path, log_file)
    ops = _devices_by_op(report)
    tensorflow = plan.require("tensorflow", TensorFlow)
    verification = Verification(
        artifact=library.path,
        ops=ops,
        gpu_code=tuple(str(arch) for arch in built_archs),
        tensorflow_version=report.tensorflow_version,
        warnings=(*_registration_warnings(library, ops), *_flag_warnings(tensorflow, report.compile_flags)),
    )
    return verification, report.loaded_files


def inspect_library(library: SharedLibrary, plan: Plan, log_file: Path) -> Verification:
    """Check what can be checked of a library that this processor cannot run."""
    gpu_code = tuple(str(arch) for arch in _check_file(library, plan, log_file))
    return replace(not_run(library.path, plan), gpu_code=gpu_code)


def _check_file(library: SharedLibrary, plan: Plan, log_file: Path) -> tuple[GpuArch, ...]:
    """Check that the library exists and has the GPU code that was asked for. Return the architectures that it has."""
    if not library.path.is_file():
        raise BuildError(f"the build did not make {library.path}", log=log_file)
    built_archs = gpu_archs_in(library.path, log_file) if plan.uses_gpu else ()
    _check_gpu_code(library, built_archs, log_file)
    return built_archs


def gpu_archs_in(library: Path, log_file: Path) -> tuple[GpuArch, ...]:
    """Return the architectures of a built library's GPU code. A file that cannot be read is a failed build."""
    try:
        return read_gpu_archs(library)
    except InputError as error:
        raise BuildError(str(error), log=log_file, hint=error.hint) from error


def _check_gpu_code(library: SharedLibrary, built_archs: Sequence[GpuArch], log_file: Path) -> None:
    wanted = set()
    for arch in with_explicit_forms(library.gpu_archs):
        wanted.add(arch)
        wanted.add(replace(arch, form="sm"))  # Asking for PTX asks for machine code too.

    missing = sorted(wanted.difference(built_archs))
    if missing:
        lacks = ", ".join(map(str, missing))
        has = ", ".join(map(str, built_archs)) or "none"
        raise BuildError(f"{library.path.name} has no code for {lacks}; it has {has}", log=log_file)


def _devices_by_op(report: LoadReport) -> dict[str, tuple[str, ...]]:
    devices: dict[str, tuple[str, ...]] = dict.fromkeys(report.ops, ())
    for op, device in report.kernels:
        # A library may add a kernel to an op that it does not define.
        devices[op] = (*devices.get(op, ()), device)
    return devices


def _registration_warnings(library: SharedLibrary, ops: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    has_gpu_kernel = any("GPU" in devices for devices in ops.values())
    if not ops:
        yield f"{library.path.name} loads, but registers no op and no kernel"
    elif library.gpu_archs and not has_gpu_kernel:
        yield f"{library.path.name} has GPU code, but registers no GPU kernel"


def _flag_warnings(tensorflow: TensorFlow, compile_flags: Sequence[str]) -> Iterator[str]:
    """Warn if the running TensorFlow asks for a standard or a define that kitlock's table lacks."""
    known = op_flags(tensorflow)
    used = {f"-D{define}" for define in known.defines}
    used.add(f"--std=c++{known.standard}")
    missed = [flag for flag in compile_flags if flag.startswith(("-D", "--std")) and flag not in used]
    if missed:
        yield f"this TensorFlow asks for {' '.join(missed)}; set that with 'standard' or 'defines'"
