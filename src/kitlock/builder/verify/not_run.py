"""The verification of an artifact that is built for a processor with instructions that this machine lacks."""

from __future__ import annotations

from pathlib import Path

from kitlock.model.plan import Plan
from kitlock.model.work import Verification


def not_run(artifact: Path, plan: Plan) -> Verification:
    """Say that an artifact was left untried. Loading it would end in an illegal instruction, which proves nothing."""
    warning = f"{artifact.name} was not loaded, since this processor cannot run {plan.cpu_arch}: try it on one that can"
    return Verification(artifact=artifact, warnings=(warning,), was_loaded=False)
