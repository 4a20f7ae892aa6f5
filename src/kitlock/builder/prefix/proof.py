"""Proving a prefix: for each API, a small program is compiled with the flags of its pkg-config file, and run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kitlock.builder.excerpts import error_excerpt
from kitlock.builder.prefix.companions import read_library
from kitlock.builder.prefix.layout import Interface
from kitlock.builder.prefix.lite_model import addition_model
from kitlock.builder.prefix.package_files import TEMPLATES
from kitlock.formats.elf import Symbol
from kitlock.model.errors import BuildError
from kitlock.model.libraries import LibraryPackage
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener
from kitlock.util.process import CommandResult, capture

_PROGRAMS = {"c": "proof_c.c", "cc": "proof_cc.cc", "lite": "proof_lite.c"}
_WHAT_RAN = {"c": "a C program ran a graph", "cc": "a C++ program ran a graph", "lite": "a C program ran a model"}
#: Every program computes this.
_EXPECTED_LINE = "result 49"
_OLD_LITE_FUNCTION = Symbol("TFL_NewModelFromFile")
#: Through these, another TensorFlow's headers could make up for one that the prefix lacks.
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
#: GNU ld takes six times as long as gold to read the symbols of TensorFlow 2.22, which is most of an export's time.
_QUICK_LINKERS = ("lld", "gold")
_LARGE_LIBRARY_BYTES = 100 << 20
#: Reading a gigabyte from a cluster's file system can take minutes.
_TIMEOUT_SECONDS = 900
#: The names that `uname` and `Elf` spell differently.
_ELF_PROCESSORS = {"ppc64le": "ppc64", "riscv64": "riscv"}


@dataclass
class Prover:
    """Tries the APIs of a package whose files are in `prefix`. The programs are made in `scratch`."""

    package: LibraryPackage
    prefix: Path
    scratch: Path
    plan: Plan
    environ: Mapping[str, str]
    log_file: Path | None
    listener: Listener
    #: What has run, by target.
    programs: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def prove(self, interfaces: Sequence[Interface]) -> None:
        """Raise BuildError unless each program gives the right result, or cannot be run on this processor."""
        elf = read_library(self.package.library)
        machine = self.plan.host.machine
        if elf is None or elf.processor != _ELF_PROCESSORS.get(machine, machine):
            self.warnings.append(
                f"{self.package.library.name} is no 64-bit library for {machine}, so nothing has tried it"
            )
            return

        defines = [f'-DKITLOCK_HEADER="{self.package.main_header}"']
        if elf.exports(_OLD_LITE_FUNCTION):
            defines.append("-DKITLOCK_OLD_NAMES")
        self.scratch.mkdir()
        (self.scratch / "model.tflite").write_bytes(addition_model())
        for interface in interfaces:
            self.listener(Event("step", f"trying TensorFlow::{interface.target}"))
            program = self._compile(interface, defines)
            if self.plan.runs_here:
                self._run(interface, program)
        if not self.plan.runs_here:
            self.warnings.append(f"this processor cannot run {self.plan.cpu_arch}, so programs were linked but not run")

    def _compile(self, interface: Interface, defines: Sequence[str]) -> Path:
        compiler = self.plan.compiler
        driver = (compiler.cxx or compiler.cc) if interface.standard else compiler.cc
        program = self.scratch / interface.target
        source = TEMPLATES / _PROGRAMS[interface.target]
        prefix = str(self.prefix)
        environ = {name: value for name, value in self.environ.items() if name not in _INCLUDE_VARIABLES}
        flags = ["-w", *defines, *interface.compile_flags(prefix)]
        result = self._capture([str(driver), *flags, "-c", str(source), "-o", f"{program}.o"], environ)
        if not result.ok:
            raise self._error(f"{compiler.label} cannot compile a program with", interface, result)

        link = [str(driver), f"{program}.o", "-o", str(program), *interface.link_flags(prefix)]
        if self.package.library.stat().st_size > _LARGE_LIBRARY_BYTES:
            for linker in _QUICK_LINKERS:
                if self._capture([*link, f"-fuse-ld={linker}"], environ, is_logged=False).ok:
                    return program
        result = self._capture(link, environ)
        if not result.ok:
            raise self._error(f"{compiler.label} cannot link a program to", interface, result)
        return program

    def _run(self, interface: Interface, program: Path) -> None:
        # The test must not take a GPU from a job that is running.
        environ = {"PATH": os.defpath, "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        result = self._capture([str(program)], environ)
        if not result.ok and (library_path := self.environ.get("LD_LIBRARY_PATH")):
            # A module's compiler has its runtime there. The prefix goes first, so that it is what is tried.
            library_path = f"{self.prefix / interface.library_dir}:{library_path}"
            result = self._capture([str(program)], {**environ, "LD_LIBRARY_PATH": library_path})
            if result.ok:
                self.warnings.append(f"programs that use TensorFlow::{interface.target} need your LD_LIBRARY_PATH")

        if not result.ok:
            raise self._error("a program fails to run with", interface, result)
        if _EXPECTED_LINE not in result.text.splitlines():
            raise self._error("a program gets a wrong result from", interface, result)
        self.programs[interface.target] = _WHAT_RAN[interface.target]

    def _capture(self, argv: Sequence[str], environ: Mapping[str, str], is_logged: bool = True) -> CommandResult:
        result = capture(argv, environ=environ, cwd=self.scratch, timeout=_TIMEOUT_SECONDS)
        if self.log_file and is_logged:
            with self.log_file.open("ab") as build_log:
                build_log.write(os.fsencode(f"$ {shlex.join(argv)}\n") + result.stdout)
        return result

    def _error(self, lead: str, interface: Interface, result: CommandResult) -> BuildError:
        message = f"{lead} TensorFlow::{interface.target}, so nothing was installed"
        return BuildError(message, details=error_excerpt(result), log=self.log_file)
