"""Installing a package: its files are gathered beside their places, tried there, and only then moved in."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kitlock.builder.prefix.commit import commit
from kitlock.builder.prefix.destination import check_destination, parent_folders
from kitlock.builder.prefix.layout import Layout, lay_out
from kitlock.builder.prefix.manifest import STATE_DIR, Files, Manifest, fingerprint
from kitlock.builder.prefix.package_files import package_files
from kitlock.builder.prefix.proof import Prover
from kitlock.model.libraries import LibraryPackage
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener, Verification
from kitlock.util.fs import writing
from kitlock.util.locking import exclusive
from kitlock.util.text import format_size


class PrefixInstaller:
    """One package on its way into one prefix. Creating it writes nothing."""

    def __init__(self, package: LibraryPackage, prefix: Path) -> None:
        self._package = package
        self._prefix = prefix
        self.layout: Layout = lay_out(package)
        #: The text of the pkg-config and CMake files, by their paths in the prefix.
        self.package_files = package_files(package, self.layout)
        self._paths = [*self.package_files, *self.layout.links, *self.layout.copies]

    def check(self) -> None:
        """Raise InputError if the prefix cannot be written, or a file of the user's is in the way."""
        check_destination(self._prefix, self._paths, Manifest.read(self._prefix))

    def install(
        self, plan: Plan, environ: Mapping[str, str], listener: Listener, log_file: Path | None = None
    ) -> Verification:
        """Install the package if programs work with it. After any failure the prefix is as it was."""
        package = self._package
        check_destination(self._prefix, (), Manifest({}))  # Whether there is a place for the lock.
        with _work_folder(self._prefix, listener) as work:
            manifest = Manifest.read(self._prefix)
            check_destination(self._prefix, self._paths, manifest)
            staged = work / "prefix"
            files = self._stage(staged, listener)
            prover = Prover(package, staged, work / "programs", plan, environ, log_file, listener)
            prover.prove(self.layout.interfaces)
            displaced = commit(package.target, files, manifest, staged, self._prefix, work / "backup")

        warnings = prover.warnings
        warnings += [f"the prefix's {name} library was of another build, and has been removed" for name in displaced]
        if outside := self.layout.outside:
            folders = ", ".join(dict.fromkeys(os.path.normpath(file.parent) for file in outside))
            warnings.append(f"the prefix is not self-contained: its libraries load others from {folders}")
        return Verification(
            artifact=self._prefix,
            tensorflow_version=str(package.version),
            programs=prover.programs,
            was_loaded=bool(prover.programs),
            warnings=tuple(warnings),
        )

    def _stage(self, staged: Path, listener: Listener) -> Files:
        """Write every file. They are copies: a link would let pip, Bazel or an editor change both places."""
        copies = self.layout.copies
        statuses = {path: file.stat() for path, file in copies.items()}
        size = format_size(sum(status.st_size for status in statuses.values()))
        listener(Event("step", f"copying {len(copies):,} files ({size})"))
        with writing(self._prefix):
            for folder in ("", *parent_folders(self._paths)):
                (staged / folder).mkdir()
            for path, file in copies.items():
                shutil.copyfile(file, staged / path)
                # Bazel marks all that it makes as executable, headers too.
                if statuses[path].st_mode & 0o100 and path.startswith("lib/"):
                    mode = (staged / path).stat().st_mode
                    (staged / path).chmod(mode | (mode & 0o444) >> 2)
            for path, name in self.layout.links.items():
                (staged / path).symlink_to(name)
            for path, text in self.package_files.items():
                (staged / path).write_text(text, encoding="utf-8")
        return {path: fingerprint(staged / path) for path in self._paths}


@contextlib.contextmanager
def _work_folder(prefix: Path, listener: Listener) -> Iterator[Path]:
    """Lock the prefix, and yield an empty folder on its file system. A failure leaves no new folder behind."""
    state = prefix / STATE_DIR
    new_folders = [folder for folder in (state, *state.parents) if not folder.exists()]
    work = state / "staging"
    try:
        with exclusive(state / "lock", listener, f"another kitlock in {prefix}"):
            try:
                shutil.rmtree(work, ignore_errors=True)  # A run that was killed outright leaves it behind.
                work.mkdir()
                yield work
            finally:
                shutil.rmtree(work, ignore_errors=True)
                (state / "lock").unlink(missing_ok=True)
    except BaseException:
        for folder in new_folders:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
