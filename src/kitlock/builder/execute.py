"""Carrying out a recipe's build: the preflight, the steps, and the verification of each artifact."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kitlock.builder.verify.artifacts import Verified, Verifier
from kitlock.model.errors import BuildError
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Incremental, Listener, Recipe
from kitlock.util.hashing import file_sha256
from kitlock.util.log import Logger

log = Logger(__name__)


class InputsChangedError(BuildError):
    """Files changed while the build was using them, so its result may be a mixture of old and new."""

    def __init__(self, example: Path, contents: Mapping[Path, str], log_file: Path) -> None:
        super().__init__(f"{example} changed during the build", log=log_file, hint="build again once it stays as it is")
        #: A digest of what each of them holds now.
        self.contents = contents


@dataclass(frozen=True)
class Execution:
    """One build of a recipe whose files have been written."""

    recipe: Recipe
    plan: Plan
    #: The user's variables.
    environ: Mapping[str, str]
    log_file: Path
    listener: Listener
    #: From an `InputsChangedError`. A file that is written again with this content does not count as changed.
    known_contents: Mapping[Path, str] = field(default_factory=dict)

    def build(self, preflight: bool, offline: bool) -> Verified:
        """Build and verify the artifacts, or raise BuildError."""
        if preflight and self.recipe.preflight:
            # Imported here, so that a build with nothing to do ends at once.
            from kitlock.builder.preflight.checks import run_preflight

            offline_fetch = self.recipe.fetch if offline else None
            run_preflight(self.recipe.preflight, self.plan, self.log_file, self.listener, offline_fetch)

        try:
            verified = self._build_and_verify(preflight, offline)
        except InputsChangedError:
            raise
        except BuildError as error:
            if self.recipe.diagnose and not error.diagnostics:
                error.diagnostics = tuple(self.recipe.diagnose(error))
            raise

        for path in self.recipe.obsolete:
            log.debug("removing %s, which this build no longer makes", path)
            path.unlink(missing_ok=True)
        return verified

    def _build_and_verify(self, preflight: bool, offline: bool) -> Verified:
        incremental = self.recipe.incremental
        environ = {**self.environ, **self.recipe.loading_variables}
        verifier = Verifier(self.recipe.artifacts, self.plan, environ, self.log_file, self.listener, offline=offline)
        with contextlib.closing(verifier):
            if incremental and not incremental.has_work():
                log.debug("everything is up to date, so no step is run")
                return verifier.verify()

            if preflight:
                self._refuse_obstacles()
            verifier.warm_up()
            if incremental is None:
                self._run_steps()
                return verifier.verify()
            return self._build_incrementally(incremental, verifier)

    def _build_incrementally(self, incremental: Incremental, verifier: Verifier) -> Verified:
        from concurrent.futures import ThreadPoolExecutor

        incremental.start()
        try:
            try:
                self._run_steps()
            except BuildError:
                incremental.record()
                raise
            # Verifying is mostly waiting for another process, which leaves this one time to write the record.
            with ThreadPoolExecutor(max_workers=1) as pool:
                recording = pool.submit(incremental.record)
                try:
                    verified = verifier.verify()
                finally:
                    recording.result()
        except BuildError:
            self._refuse_changed_inputs(incremental)  # The failure may come from a file that was half written.
            raise
        self._refuse_changed_inputs(incremental)
        incremental.prepare_next_build()
        return verified

    def _refuse_changed_inputs(self, incremental: Incremental) -> None:
        contents = {path: _content_digest(path) for path in incremental.changed_inputs()}
        changed = [path for path, content in contents.items() if self.known_contents.get(path) != content]
        if changed:
            raise InputsChangedError(changed[0], contents, self.log_file)

    def _refuse_obstacles(self) -> None:
        obstacles = tuple(self.recipe.obstacles())
        if obstacles:
            raise BuildError("the build cannot start", diagnostics=obstacles)

    def _run_steps(self) -> None:
        from kitlock.builder.runner import run_step
        from kitlock.report.changes import report_changes

        try:
            for step in self.recipe.steps:
                run_step(step, self.log_file, self.listener)
        finally:
            report_changes(self.recipe.changes(), self.listener)
        for note in self.recipe.advice():
            self.listener(Event("note", note))


def _content_digest(path: Path) -> str:
    with log.ignoring(OSError, doing=f"reading {path}"):
        if path.is_file():
            return file_sha256(path)
    return ""
