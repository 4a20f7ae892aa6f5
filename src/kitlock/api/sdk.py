"""`export sdk`: a prefix for C and C++ programs, made from an installed TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kitlock.builder.prefix.destination import prefix_path
from kitlock.builder.prefix.install import PrefixInstaller
from kitlock.config.settings import Settings
from kitlock.export.sdk import installed_package
from kitlock.model.errors import InputError
from kitlock.model.install import TensorFlow
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Plan
from kitlock.model.request import BuildVariant
from kitlock.model.work import Event, Listener, ignore_event
from kitlock.planner.context import load_context
from kitlock.planner.plan import plan_variants, scan_machine
from kitlock.projects.support.variants import op_variants
from kitlock.util.fs import file_errors

_NO_CUDA = (
    "this TensorFlow can use a GPU, but the prefix gets no CUDA libraries; programs run on the CPU unless the loader "
    "finds them. Those of `pip install tensorflow[and-cuda]` are copied, unless --cpu is given"
)


@dataclass(frozen=True, kw_only=True)
class Sdk:
    """A prefix that holds TensorFlow's C and C++ libraries. After a dry run, what it would hold."""

    prefix: Path
    #: The TensorFlow that it is made from, and the compiler that has tried it.
    plan: Plan
    #: The libraries that programs link to.
    libraries: tuple[Path, ...]
    #: The pkg-config and CMake files.
    files: tuple[Path, ...]
    #: What has been compiled and run against it, by target.
    programs: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


@file_errors()
def export_sdk(
    prefix: PathArgument, options: Options | None = None, *, dry_run: bool = False, listener: Listener | None = None
) -> Sdk:
    """Copy the installed TensorFlow's C and C++ libraries and headers to `prefix`, with pkg-config and CMake files.

    A C and a C++ program are built and run first, and nothing is installed unless both work. It needs no project.
    """
    options = options or Options()
    listener = listener or ignore_event
    if options.root is not None:
        raise InputError("--root describes another machine, whose libraries cannot be tried here")
    folder = prefix_path(prefix)
    plan = _plan(options)
    tensorflow = plan.require("tensorflow", TensorFlow)
    if folder.is_relative_to(tensorflow.path):
        raise InputError(f"{folder} is inside the installed TensorFlow", hint="choose another folder")

    package = installed_package(tensorflow, with_cuda=not options.cpu)
    if tensorflow.is_cuda_build and not package.opened and not options.cpu:
        plan = replace(plan, notes=(*plan.notes, _NO_CUDA))
    listener(Event("planned", "sdk", plan=plan))

    installer = PrefixInstaller(package, folder)
    c_api = installer.layout.interfaces[0]
    sdk = Sdk(
        prefix=folder,
        plan=plan,
        libraries=tuple(folder / c_api.library_dir / name for name in c_api.libraries),
        files=tuple(folder / path for path in installer.package_files),
    )
    if dry_run:
        installer.check()
        return sdk
    verification = installer.install(plan, options.variables, listener)
    for warning in verification.warnings:
        listener(Event("warning", warning))
    return replace(sdk, programs=verification.programs or {}, warnings=verification.warnings)


def _plan(options: Options) -> Plan:
    """Choose the TensorFlow, and a compiler that its headers accept, as for an op without GPU code."""
    context = load_context(None, Settings(), replace(options, cpu=True))
    inventory = scan_machine(context)
    if inventory.host.os != "linux":
        raise InputError("an SDK can be exported only on Linux")
    # The system's compiler is the one that the user's own build is likely to take.
    variant = BuildVariant(builds="ops", kinds=("python", "tensorflow", "gcc"), prefers_system_compiler=True)
    return plan_variants("sdk", op_variants(inventory.host, variant, None), context, inventory)[0]
