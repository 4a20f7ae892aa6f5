"""The shared command-line options, as a value."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kitlock.model.install import GPU_KINDS

if TYPE_CHECKING:
    from kitlock.model.plan import Fix

PathArgument = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that commands share, as in `Options(pins={"cuda": "12"}, gpu_arch="8.6")`.

    Each field takes what the flag of its name takes.
    """

    pins: Mapping[str, PathArgument] = field(default_factory=dict)
    gpu_arch: str | None = None
    cpu: bool = False
    search: Sequence[PathArgument] = ()
    root: PathArgument | None = None
    locked: bool = False
    offline: bool = False
    cuda_compiler: str | None = None
    cpu_arch: str | None = None
    debug: bool = False
    sanitize: str | None = None
    jobs: int | None = None
    vendor: PathArgument | None = None
    target: str | None = None
    prefix: PathArgument | None = None
    #: The variables to read. None means this process's.
    environ: Mapping[str, str] | None = None

    @property
    def variables(self) -> Mapping[str, str]:
        """The variables that describe the machine looked at: none for another machine's root."""
        if self.root is not None:
            return {}
        return os.environ if self.environ is None else self.environ

    def with_fix(self, fix: Fix) -> Options:
        """These options after one of a conflict's fixes. `install` runs on the machine itself, so it loses the root."""
        pins = dict(self.pins)
        cpu = self.cpu
        gpu_arch = self.gpu_arch
        if fix.cpu:
            pins = {kind: pin for kind, pin in pins.items() if kind not in GPU_KINDS}
            cpu = True
            gpu_arch = None
        elif fix.gpu_arch:
            cpu = False
            gpu_arch = fix.gpu_arch
        if fix.cuda_compiler == "nvcc":
            pins.pop("clang", None)  # It was chosen for the kernels, and may be too new to be nvcc's host.
        pins.update(fix.pins.items())
        root = None if fix.install else self.root
        fixed = replace(self, pins=pins, gpu_arch=gpu_arch, root=root, cpu=cpu, locked=False)
        if fix.cuda_compiler or fix.cpu:
            fixed = replace(fixed, cuda_compiler=fix.cuda_compiler)
        # `install` compiles nothing, and so has no such flags.
        if fix.install:
            return replace(fixed, debug=False, sanitize=None, jobs=None, target=None, prefix=None, vendor=None)
        return fixed

    def flags(self) -> list[tuple[str, str | None]]:
        """The name and the value of each flag that these options stand for. A switch has the value None."""
        values = [*self.pins.items(), ("gpu-arch", self.gpu_arch), ("root", self.root)]
        values += [("cuda-compiler", self.cuda_compiler), ("cpu-arch", self.cpu_arch), ("sanitize", self.sanitize)]
        values += [("jobs", str(self.jobs or "")), ("vendor", self.vendor)]
        values += [("target", self.target), ("prefix", self.prefix)]
        values += [("search", folder) for folder in self.search]
        flags: list[tuple[str, str | None]] = [(name, os.fspath(value)) for name, value in values if value]
        for name, is_on in (
            ("cpu", self.cpu),
            ("locked", self.locked),
            ("offline", self.offline),
            ("debug", self.debug),
        ):
            if is_on:
                flags.append((name, None))
        return flags

    def to_argv(self) -> list[str]:
        """These options as the arguments of a `kitlock` command. `environ` has no flag, and is left out."""
        argv = []
        for name, value in self.flags():
            argv.append(f"--{name}")
            if value is not None:
                argv.append(value)
        return argv
