"""Asking the compiler about a processor's name, so that a misspelt one never gets into the lock."""

from __future__ import annotations

import os
from collections.abc import Mapping

from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.projects.support.op_toolchain import compiler_command
from kitlock.util.process import capture

_SECONDS_TO_ANSWER = 60


def refuse_unknown_cpu_arch(plan: Plan, environ: Mapping[str, str]) -> None:
    if plan.cpu_arch is None:
        return
    probe = [*compiler_command(plan, plan.compiler.cc), "-E", "-x", "c", os.devnull]
    if capture([*probe, f"-march={plan.cpu_arch}"], environ=environ, timeout=_SECONDS_TO_ANSWER).ok:
        return
    # A compiler that fails without the flag has another fault, which the build will explain.
    if capture(probe, environ=environ, timeout=_SECONDS_TO_ANSWER).ok:
        raise InputError(
            f"{plan.compiler.label} does not know the CPU architecture {plan.cpu_arch!r}",
            hint="give --cpu-arch native or another name that its -march takes, or choose a newer compiler",
        )
