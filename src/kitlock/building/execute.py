"""Carrying out a recipe's build: preflight, steps, and the proof of each result."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kitlock.building.gpu_code import gpu_code
from kitlock.building.preflight import run_preflight
from kitlock.building.runner import run_step
from kitlock.building.verify import prove_library
from kitlock.building.wheels import prove_wheel
from kitlock.model.errors import BuildError
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener, OpLibrary, Proof, Recipe


@dataclass(frozen=True)
class Execution:
    recipe: Recipe
    plan: Plan
    log: Path
    listener: Listener

    def build(self, preflight: bool) -> None:
        if preflight and self.recipe.preflight:
            run_preflight(self.recipe.preflight, self.plan, self.log, self.listener)
        for step in self.recipe.steps:
            try:
                run_step(step, self.log, self.listener)
            except BuildError as error:
                known = (message for name, message in self.recipe.suspects if name in error.details)
                error.hint = "\n      ".join(known) or error.hint
                raise

    def prove(self, environ: Mapping[str, str], offline: bool) -> tuple[Proof, ...]:
        proofs = []
        for library in (*self.recipe.outputs, *self._listed_libraries()):
            self.listener(Event("step", f"loading {library.path.name}"))
            proofs.append(prove_library(library, self.plan, environ, self.log))
        if self.recipe.inquiry and self.plan.uses_gpu and proofs and not any(each.gpu_code for each in proofs):
            self._warn("this is a GPU build, but none of these libraries holds GPU code")
        if wheel := self.recipe.wheel:
            self.listener(Event("step", "importing the wheel"))
            proofs.append(prove_wheel(wheel, self.plan, environ, self.log, offline=offline))
        for warning in (each for proof in proofs for each in proof.warnings):
            self._warn(warning)
        return tuple(proofs)

    def products(self) -> list[Path]:
        if self.recipe.products is None:
            return []
        folder, pattern = self.recipe.products
        if not (found := sorted(folder.glob(pattern))):
            self._warn(f"the build succeeded, but left no {pattern} in {folder}")
        return found

    def _listed_libraries(self) -> Iterator[OpLibrary]:
        if self.recipe.inquiry is None:
            return
        with self.log.open(errors="surrogateescape") as output:
            output.seek(0, os.SEEK_END)
            run_step(self.recipe.inquiry.step, self.log, self.listener)
            paths = self.recipe.inquiry.read(output.read())
        if not paths:
            self._warn("these targets make no shared library, so no op was loaded")
        # Which of them have GPU sources is not known. One that has any GPU code must have all of it.
        for path in paths:
            yield OpLibrary(path, self.plan.gpu_archs if self.plan.uses_gpu and gpu_code(path) else ())

    def _warn(self, text: str) -> None:
        self.listener(Event("warning", text))
