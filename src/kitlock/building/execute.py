"""Carrying out a recipe's build: preflight, steps, and the proof of each result."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kitlock.building import freshness, precompiled
from kitlock.building.loader import Loader
from kitlock.building.proofs import ProofStore
from kitlock.building.runner import run_step
from kitlock.files import Stamp, stamps
from kitlock.model.errors import BuildError
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener, OpLibrary, Proof, Recipe


@dataclass(frozen=True)
class Execution:
    """What only some builds need is imported where it is used: a build with nothing to do should end at once."""

    recipe: Recipe
    plan: Plan
    #: The user's variables.
    environ: Mapping[str, str]
    log: Path
    listener: Listener

    def build(self, preflight: bool, offline: bool) -> tuple[Proof, ...]:
        if preflight and self.recipe.preflight:
            from kitlock.building.preflight import run_preflight

            run_preflight(self.recipe.preflight, self.plan, self.log, self.listener)
        earlier_wheels = self._wheels()
        with contextlib.ExitStack() as stack:
            waiting: list[Loader] = []
            if self._has_work():
                if self.recipe.outputs:
                    waiting.append(stack.enter_context(contextlib.closing(Loader(self.plan, self.environ))))
                self._see_to_headers(stack)
                try:
                    self._run_steps()
                finally:
                    if self.recipe.dry_run:
                        freshness.record(self.recipe.dry_run, self.recipe.edges)
            proofs = list(self._prove_libraries(waiting))
        if self.recipe.inquiry and self.plan.uses_gpu and proofs and not any(each.gpu_code for each in proofs):
            self._warn("this is a GPU build, but none of these libraries holds GPU code")
        if wheel := self.recipe.wheel:
            from kitlock.building.wheels import prove_wheel

            if wheel.is_remade and earlier_wheels and earlier_wheels == self._wheels():
                raise BuildError(f"the build made no new wheel in {wheel.folder}", log=self.log)
            self.listener(Event("step", "importing the wheel"))
            proofs.append(prove_wheel(wheel, self.plan, self.environ, self.log, offline=offline))
        for warning in (each for proof in proofs for each in proof.warnings):
            self._warn(warning)
        return tuple(proofs)

    def _wheels(self) -> list[Stamp | None]:
        return stamps(sorted(self.recipe.wheel.folder.glob("*.whl"))) if self.recipe.wheel else []

    def _has_work(self) -> bool:
        step = self.recipe.dry_run
        if step is None:
            return True
        freshness.discard_stale(step)
        answer = subprocess.run(step.argv, cwd=step.cwd, env=step.environ, capture_output=True, check=False)
        return len(self.recipe.steps) > 1 or answer.stdout != b"ninja: no work to do.\n"

    def _see_to_headers(self, stack: contextlib.ExitStack) -> None:
        is_first_build = not any(output.path.exists() for output in self.recipe.outputs)
        for header in self.recipe.precompiled:
            if not is_first_build:
                precompiled.wait_for(header, self.listener)
            # Only once the build is over: even at the lowest priority it would slow the compiler down.
            if not precompiled.is_settled(header) and self.recipe.makes_precompiled:
                stack.callback(precompiled.start, header, dict(self.recipe.steps[0].environ))

    def _run_steps(self) -> None:
        for step in self.recipe.steps:
            try:
                run_step(step, self.log, self.listener)
            except BuildError as error:
                known = (message for name, message in self.recipe.suspects() if name in error.details)
                error.hint = "\n      ".join(known) or error.hint
                raise

    def _prove_libraries(self, waiting: list[Loader]) -> Iterator[Proof]:
        for library in (*self.recipe.outputs, *self._listed_libraries()):
            store = ProofStore(self.log.with_name("proofs.json"), self.plan, self.environ)
            if (proof := store.recall(library)) is None:
                from kitlock.building.verify import prove_library

                self.listener(Event("step", f"loading {library.path.name}"))
                with contextlib.closing(waiting.pop() if waiting else Loader(self.plan, self.environ)) as loader:
                    proof, loaded = prove_library(library, self.plan, loader, self.log)
                store.keep(library, proof, loaded)
            yield proof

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
        from kitlock.building.gpu_code import gpu_code

        with self.log.open(errors="surrogateescape") as output:
            output.seek(0, os.SEEK_END)
            try:
                run_step(self.recipe.inquiry.step, self.log, self.listener)
                paths = self.recipe.inquiry.read(output.read())
            except BuildError:  # It also looks at targets that the build has left out, and those may be broken.
                if not (paths := self.recipe.inquiry.read(output.read())):
                    raise
        if not paths:
            self._warn("these targets make no shared library, so no op was loaded")
        # Which of them have GPU sources is not known. One that has any GPU code must have all of it.
        for path in paths:
            yield OpLibrary(path, self.plan.gpu_archs if self.plan.uses_gpu and gpu_code(path) else ())

    def _warn(self, text: str) -> None:
        self.listener(Event("warning", text))
