"""Working out what `--cpu-arch` means to the chosen compiler, and whether this machine can run the result.

The compiler is asked, so that a misspelt name never gets into the lock. Where it cannot be, the tables answer.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

from kitlock.knowledge import processors
from kitlock.model.errors import InputError
from kitlock.model.plan import Finding, Plan
from kitlock.model.profile import CpuTarget
from kitlock.planner.context import ProjectContext
from kitlock.projects.support.op_toolchain import compiler_command
from kitlock.util.hashing import digest
from kitlock.util.log import Logger
from kitlock.util.process import capture

log = Logger(__name__)

_SECONDS_TO_ANSWER = 60
_NATIVE = "native"

Flags = tuple[str, ...]


def with_cpu_target(plan: Plan, context: ProjectContext) -> Plan:
    """Return a plan that has a `cpu_arch` with its `cpu_target`. Raises InputError for a name that cannot be used."""
    assert plan.cpu_arch
    target = _Resolver(plan, plan.cpu_arch, context).target()
    log.debug("cpu-arch %s is %s", plan.cpu_arch, " ".join(target.flags))
    warnings = plan.warnings
    if target.lacking:
        message = (
            f"this processor lacks {processors.in_words(target.lacking)}, which cpu-arch {plan.cpu_arch} has, "
            "so the result can be built here but not loaded"
        )
        warnings += (Finding("cpu-arch", message, "the processor's flags", "risk"),)
    return replace(plan, cpu_target=target, warnings=warnings)


class _Resolver:
    def __init__(self, plan: Plan, name: str, context: ProjectContext) -> None:
        self._plan = plan
        self._name = name
        self._options = context.options
        self._family = processors.family(plan.host.machine)

    def target(self) -> CpuTarget:
        flags, macros = self._flags_and_macros()
        sets = None
        if self._name in processors.LEVELS:
            sets = processors.sets_of_level(self._name)
        elif "__x86_64__" in macros:
            sets = processors.sets_in_macros(macros)
        elif self._name == _NATIVE:
            sets = self._plan.host.cpu_features

        if self._name == _NATIVE:
            # The macros name the processor that the code is tuned for, too.
            return CpuTarget(flags, sets, native_id=digest(*sorted(macros), self._plan.host.cpu_features))
        return CpuTarget(flags, sets, self._lacking(sets, macros))

    def _flags_and_macros(self) -> tuple[Flags, frozenset[str]]:
        spellings = self._spellings(self._name)
        for flags in spellings:
            if (macros := self._macros(flags)) is not None:
                return flags, macros
        # A compiler that fails without the flag has another fault, which the build will explain.
        is_foreign = self._name in processors.LEVELS and self._plan.host.machine != "x86_64"
        if is_foreign or self._macros(()) is not None:
            raise InputError(
                f"{self._plan.compiler.label} does not know the CPU architecture {self._name!r}",
                hint=f"give --cpu-arch native or another name that it has for {self._plan.host.machine}, "
                "or choose a newer compiler",
            )
        return spellings[0], frozenset()

    def _spellings(self, name: str) -> list[Flags]:
        """Return the flags that may name a processor, the likeliest first."""
        options = sorted(self._family.options, key=lambda option: not re.fullmatch(option[1], name))
        spellings: list[Flags] = [(f"{option}={name}",) for option, _ in options]
        if processors.LEVELS.get(name):
            spelt_out = ("-march=x86-64", *(f"-m{member}" for member in processors.sets_of_level(name)))
            compiler = self._plan.compiler
            is_old = compiler.version and compiler.version.major < processors.KNOWS_LEVELS_FROM.get(compiler.kind, 0)
            spellings.insert(0 if is_old else len(spellings), spelt_out)
        return spellings

    def _lacking(self, sets: tuple[str, ...] | None, macros: frozenset[str]) -> tuple[str, ...]:
        """Return the instruction sets that this machine is known to lack."""
        here = self._plan.host.cpu_features
        if sets is not None and here is not None:
            return tuple(name for name in sets if name not in here)
        pattern = self._family.macros
        if pattern and macros:
            for flags in self._spellings(_NATIVE):
                if native := self._macros(flags):
                    return tuple(sorted(found[1] for name in macros - native if (found := re.fullmatch(pattern, name))))
        return ()

    def _macros(self, flags: Flags) -> frozenset[str] | None:
        """Return the names of the macros that the compiler defines with these flags, or None if it does not answer."""
        if self._options.root is not None:
            return None
        argv = [*self._command(), *flags, "-dM", "-E", "-x", "c", os.devnull]
        result = capture(argv, environ=self._options.variables, timeout=_SECONDS_TO_ANSWER)
        return frozenset(re.findall(r"(?m)^#define (\w+)", result.text)) if result.ok else None

    def _command(self) -> list[str]:
        plan = self._plan
        if plan.compiler.kind == "xcode" and plan.selected["tensorflow"].main_file is None:
            # TensorFlow's own source has no library whose processor the compiler would have to match.
            return ["env", f"DEVELOPER_DIR={plan.compiler.path}", "xcrun", plan.compiler.cc.name]
        return compiler_command(plan, plan.compiler.cc)
