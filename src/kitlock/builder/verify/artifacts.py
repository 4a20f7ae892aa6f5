"""Verifying a build's artifacts, each in the way that suits its type.

What only some builds need is imported where it is used, so that a build with nothing to do ends at once.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kitlock.builder.outputs import link_outputs
from kitlock.builder.verify.cache import VerificationCache
from kitlock.model.errors import BuildError
from kitlock.model.libraries import LibraryPrefix
from kitlock.model.plan import Plan
from kitlock.model.work import Artifact, Event, Glob, Listener, Query, Search, SharedLibrary, Verification, Wheel
from kitlock.util.fs import Stamp, stamps
from kitlock.util.log import Logger

if TYPE_CHECKING:
    from kitlock.builder.verify.loader import LibraryLoader

log = Logger(__name__)


class Verified(NamedTuple):
    """The files that a build made, and the verifications of those that were loaded."""

    files: tuple[Path, ...]
    verifications: tuple[Verification, ...] = ()

    @classmethod
    def of(cls, verifications: Sequence[Verification]) -> Verified:
        files = tuple(verification.artifact for verification in verifications)
        return cls(files, tuple(verifications))


class Verifier:
    """Verifies the artifacts of one build. Create it before the steps run, to tell new wheels from old ones."""

    def __init__(
        self,
        artifacts: Sequence[Artifact],
        plan: Plan,
        environ: Mapping[str, str],
        log_file: Path,
        listener: Listener,
        *,
        offline: bool = False,
    ) -> None:
        self._artifacts = artifacts
        self._plan = plan
        self._environ = environ
        self._log_file = log_file
        self._listener = listener
        self._offline = offline
        self._earlier_wheels = {wheel: _wheel_stamps(wheel) for wheel in artifacts if isinstance(wheel, Wheel)}
        self._warm_loader: LibraryLoader | None = None

    def warm_up(self) -> None:
        """Start importing TensorFlow now, so that the import and the compiler run side by side."""
        if self._plan.runs_here and any(isinstance(artifact, SharedLibrary) for artifact in self._artifacts):
            self._warm_loader = self._take_loader()

    def close(self) -> None:
        """Stop the Python that `warm_up` started, if no library has used it."""
        if self._warm_loader:
            self._warm_loader.close()

    def verify(self) -> Verified:
        """Verify every artifact, and put those that work in their places. Then raise the first BuildError, if any."""
        files: list[Path] = []
        verifications: list[Verification] = []
        errors = []
        for artifact in self._found_artifacts():
            try:
                verified = self._verify_artifact(artifact)
            except BuildError as error:
                log.debug("an artifact failed its verification: %s", error)
                errors.append(error)
            else:
                files += verified.files
                verifications += verified.verifications

        for verification in verifications:
            for warning in verification.warnings:
                self._warn(warning)
        if errors:
            for verification in verifications:
                self._listener(Event("note", f"built {verification.artifact}"))
            raise errors[0]
        return Verified(tuple(files), tuple(verifications))

    def _found_artifacts(self) -> Iterator[SharedLibrary | Query | Wheel | Glob | LibraryPrefix]:
        """Yield the artifacts, with each search replaced by the libraries that it finds."""
        for artifact in self._artifacts:
            if not isinstance(artifact, Search):
                yield artifact
            elif libraries := artifact.find():
                yield from libraries
            else:
                self._warn("the build made no library that uses TensorFlow, so no op was loaded")

    def _verify_artifact(self, artifact: SharedLibrary | Query | Wheel | Glob | LibraryPrefix) -> Verified:
        match artifact:
            case SharedLibrary():
                return Verified.of([self._verify_and_link(artifact)])
            case Query():
                return Verified.of(self._verify_query(artifact))
            case Wheel():
                return Verified.of([self._verify_wheel(artifact)])
            case Glob():
                return Verified(self._find_files(artifact))
            case LibraryPrefix():
                return Verified.of([self._install_library(artifact)])

    def _verify_and_link(self, library: SharedLibrary) -> Verification:
        verification = self._verify_library(library)
        link_outputs(library, self._listener)
        warnings = verification.warnings + library.warnings
        return replace(verification, artifact=library.reported_path, warnings=warnings)

    def _verify_library(self, library: SharedLibrary) -> Verification:
        if not self._plan.runs_here:
            from kitlock.builder.verify.library import inspect_library

            return inspect_library(library, self._plan, self._log_file)

        cache = VerificationCache(self._log_file.with_name("proofs.json"), self._plan, self._environ)
        verification = cache.get(library)
        if verification:
            return verification

        from kitlock.builder.verify.library import verify_library

        self._listener(Event("step", f"loading {library.path.name}"))
        with contextlib.closing(self._take_loader()) as loader:
            verification, loaded_files = verify_library(library, self._plan, loader, self._log_file)
        cache.put(library, verification, loaded_files, loader.started_at)
        return verification

    def _take_loader(self) -> LibraryLoader:
        """Return the loader that `warm_up` started, or a new one. Each loader serves one library."""
        from kitlock.builder.verify.loader import LibraryLoader

        loader = self._warm_loader or LibraryLoader(self._plan, self._environ)
        self._warm_loader = None
        return loader

    def _verify_query(self, query: Query) -> list[Verification]:
        from kitlock.builder.verify.library import gpu_archs_in

        paths = self._run_query(query)
        if not paths:
            self._warn("these targets make no shared library, so no op was loaded")
            return []

        verifications = []
        for path in paths:
            # Which of them have GPU sources is not known. One that has any GPU code must have all of it.
            has_gpu_code = self._plan.uses_gpu and gpu_archs_in(path, self._log_file)
            wanted_archs = self._plan.gpu_archs if has_gpu_code else ()
            verifications.append(self._verify_library(SharedLibrary(path, wanted_archs)))
        if self._plan.uses_gpu and not any(verification.gpu_code for verification in verifications):
            self._warn("this is a GPU build, but none of these libraries holds GPU code")
        return verifications

    def _run_query(self, query: Query) -> tuple[Path, ...]:
        """Ask the build tool for the libraries' paths, and read its answer from the end of the log."""
        from kitlock.builder.runner import run_step

        with self._log_file.open(errors="surrogateescape") as output:
            output.seek(0, os.SEEK_END)
            try:
                run_step(query.step, self._log_file, self._listener)
            except BuildError as error:
                # The query also looks at targets that the build has left out, and those may be broken.
                paths = query.read(output.read())
                if not paths:
                    raise
                log.debug("%s, but it named %d libraries, which are used", error, len(paths))
                return paths
            return query.read(output.read())

    def _verify_wheel(self, wheel: Wheel) -> Verification:
        from kitlock.builder.verify.wheels import verify_wheel

        earlier = self._earlier_wheels[wheel]
        if wheel.is_remade and earlier and earlier == _wheel_stamps(wheel):
            raise BuildError(f"the build made no new wheel in {wheel.folder}", log=self._log_file)
        self._listener(Event("step", "importing the wheel" if self._plan.runs_here else "checking the wheel"))
        return verify_wheel(wheel, self._plan, self._environ, self._log_file, offline=self._offline)

    def _install_library(self, prefix: LibraryPrefix) -> Verification:
        from kitlock.builder.prefix.install import PrefixInstaller

        installer = PrefixInstaller(prefix.find(), prefix.folder)
        return installer.install(self._plan, self._environ, self._listener, self._log_file)

    def _find_files(self, glob: Glob) -> tuple[Path, ...]:
        files = tuple(sorted(glob.folder.glob(glob.pattern)))
        if not files:
            self._warn(f"the build succeeded, but left no {glob.pattern} in {glob.folder}")
        return files

    def _warn(self, text: str) -> None:
        self._listener(Event("warning", text))


def _wheel_stamps(wheel: Wheel) -> list[Stamp | None]:
    return stamps(sorted(wheel.folder.glob("*.whl")))
