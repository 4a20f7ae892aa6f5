"""An op project as a Python distribution."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyproject_metadata import ConfigurationError, StandardMetadata

from kitlock.api.session import BuildSession, build_until_current
from kitlock.backend.metadata import escaped_name
from kitlock.config.lockfile import read_lock
from kitlock.config.settings import Settings, read_settings
from kitlock.model.errors import InputError
from kitlock.model.options import Options
from kitlock.model.pin import Pin
from kitlock.model.work import Listener, Result
from kitlock.planner.context import load_context
from kitlock.projects.op.project import OpProject
from kitlock.util.fs import file_errors
from kitlock.util.hashing import digest
from kitlock.util.log import Logger
from kitlock.util.toml import TomlTable

log = Logger(__name__)


@dataclass(frozen=True)
class Package:
    """A project whose pyproject.toml names this backend."""

    root: Path
    settings: Settings
    metadata: StandardMetadata
    #: The Python package, into which the libraries go.
    folder: Path
    #: kitlock, as the project's build requires it.
    kitlock_requirement: str

    @classmethod
    def read(cls, root: Path) -> Package:
        """Read the project in a folder, or raise InputError."""
        root = root.resolve()
        pyproject = TomlTable.read(root / "pyproject.toml")
        metadata = _read_metadata(pyproject, root)
        settings = read_settings(root)
        folder = settings.package or _find_package_folder(root, metadata)
        return cls(root, settings._replace(package=folder), metadata, folder, _find_kitlock_requirement(pyproject))

    @property
    def top_folder(self) -> Path:
        """The outermost Python package that holds `folder`."""
        top = self.folder
        while top.parent != self.root and (top.parent / "__init__.py").is_file():
            top = top.parent
        return top

    def build(self, options: Options, listener: Listener | None, editable: bool) -> Result:
        """Build the libraries. The lock's choices are followed, but the lock is never written."""
        with file_errors():
            return build_until_current(partial(self._prepare, options, editable), listener, writes_lock=False)

    def _prepare(self, options: Options, editable: bool, listener: Listener) -> BuildSession:
        project = replace(OpProject.read(self.root, self.settings), precompiles=editable)
        context = load_context(self.root, self.settings, options)._replace(is_for_others=not editable)
        python = next(pin for pin in context.config.pins if pin.kind == "python")
        self._check_sdist_has(python)
        if suffix := self._work_dir_suffix(options, python, editable):
            work_dir = project.work_dir.with_name(f"{project.work_dir.name}-{suffix}")
            log.debug("building in %s, to leave the lock's own build as it is", work_dir)
            project = replace(project, work_dir=work_dir)

        links = [self.folder / f"{library.name}.so" for library in project.libraries]
        has_other_links = all(link.exists() and link.resolve().parent != project.work_dir.resolve() for link in links)
        if has_other_links and not editable:
            # They may belong to an editable install for another TensorFlow.
            project = replace(project, package=None)
        return BuildSession.prepare(project, context, "build", listener)

    def _check_sdist_has(self, python: Pin) -> None:
        """Explain a relative path that led to a Python before the frontend moved the sources."""
        for path in python.paths:
            if path.is_relative_to(self.root) and (self.root / "PKG-INFO").exists() and not os.path.exists(path):
                raise InputError(
                    f"this is a build from an unpacked sdist, which has no {path.relative_to(self.root)}",
                    hint="name the Python by its absolute path, or build only the wheel (--wheel)",
                )

    def _work_dir_suffix(self, options: Options, python: Pin, editable: bool) -> str | None:
        """Return what sets the folder of this build apart, or None if it is the build that the lock describes."""
        python_folder = python.paths[0].parent if python.paths else python.origin.text
        other_pins = {kind: pin for kind, pin in options.pins.items() if kind != "python"}
        # These name the folder, so an option that is not given has to stay None.
        overrides: tuple[object, ...] = (other_pins or None, options.gpu_arch, options.cpu or None)
        overrides += tuple(value for value in (options.cuda_compiler, options.cpu_arch) if value)

        lock = read_lock(self.root)
        if not editable and lock and lock.default_archs:
            overrides += ("a wide list of architectures",)
        locked_python = lock.entries.get("python") if lock else None
        if locked_python and locked_python.path.parent == python_folder and not any(overrides):
            return None
        return digest(python_folder, overrides)


def _read_metadata(pyproject: TomlTable, root: Path) -> StandardMetadata:
    try:
        metadata = StandardMetadata.from_pyproject(pyproject.values, root)
    except ConfigurationError as error:
        raise pyproject.error(str(error)) from error
    if "version" in metadata.dynamic:
        raise pyproject.error("kitlock cannot work out a dynamic version", 'state it, as in version = "0.1.0"')
    return metadata


def _find_package_folder(root: Path, metadata: StandardMetadata) -> Path:
    """Return the folder that has the project's name, at the top or under `src`."""
    for name in (escaped_name(metadata), metadata.name):
        for folder in (root / name, root / "src" / name):
            if folder.is_dir():
                return folder
    raise InputError(
        f"{root} has no Python package {escaped_name(metadata)}",
        hint='name its folder under [tool.kitlock]: package = "DIR"',
    )


def _find_kitlock_requirement(pyproject: TomlTable) -> str:
    for requirement in pyproject.table("build-system").strings("requires"):
        if re.match(r"(?i)\s*kitlock(?![\w.-])", requirement):
            return requirement
    return "kitlock"
