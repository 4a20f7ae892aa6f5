"""Which kind of project a folder holds. An adapter is imported only where it may apply, to keep an op's build quick."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kitlock.config.settings import Settings
from kitlock.model.errors import InputError
from kitlock.model.version import Version
from kitlock.projects.base import Project
from kitlock.util.log import Logger

if TYPE_CHECKING:
    from kitlock.projects.op.project import OpProject

log = Logger(__name__)


class Adapter(NamedTuple):
    """How to recognise one kind of project."""

    #: The kind, in words for the log.
    title: str
    #: Returns the project in a folder, or None if the folder holds another kind.
    detect: Callable[[Path, Settings], Project | None]
    #: `detect` is tried only in a folder that has one of these. With none, it is tried in every folder.
    markers: tuple[str, ...] = ()

    def may_apply(self, directory: Path) -> bool:
        """Whether a folder is worth importing the adapter for."""
        return not self.markers or any((directory / name).exists() for name in self.markers)


def _detect_tensorflow(directory: Path, settings: Settings) -> Project | None:
    from kitlock.projects.tensorflow.project import TensorFlowProject

    return TensorFlowProject.detect(directory, settings)


def _detect_stated_build(directory: Path, settings: Settings) -> Project | None:
    is_in_settings = settings.build_system not in ("auto", "kitlock")
    if not is_in_settings and not (_leaves_the_build_open(settings) and (directory / "setup.py").exists()):
        return None
    from kitlock.projects.own_build.project import OwnBuildProject

    return OwnBuildProject.stated(directory, settings)


def _detect_java(directory: Path, settings: Settings) -> Project | None:
    from kitlock.projects.java.project import JavaProject

    return JavaProject.detect(directory, settings)


def _detect_bazel_ops(directory: Path, settings: Settings) -> Project | None:
    from kitlock.projects.bazel_ops.project import BazelOpProject

    return BazelOpProject.detect(directory, settings)


def _detect_op_folder(directory: Path, settings: Settings) -> Project | None:
    from kitlock.projects.op.project import OpProject

    if not _leaves_the_build_open(settings):
        return OpProject.read(directory, settings)
    try:
        ops = OpProject.read(directory, settings)
    except InputError:
        if project := _choose_own_build(directory, settings, None):
            return project
        raise
    assert ops.inference
    files = (*ops.inference.tree.build_files, *ops.inference.tree.python)
    if any(file.name.lower() in ("cmakelists.txt", "setup.py") for file in files):
        return _choose_own_build(directory, settings, ops) or ops
    return ops


def _leaves_the_build_open(settings: Settings) -> bool:
    """Whether the settings neither name a build system nor describe libraries for kitlock to compile."""
    return settings.build_system == "auto" and settings.libraries == Settings().libraries and not settings.package


def _choose_own_build(directory: Path, settings: Settings, ops: OpProject | None) -> Project | None:
    from kitlock.projects.own_build.project import OwnBuildProject

    return OwnBuildProject.chosen(directory, settings, ops)


#: The first to detect a project wins. The op folder is last, since it takes any folder with sources.
ADAPTERS = (
    Adapter("a project whose build the settings or the tables name", _detect_stated_build),
    Adapter("a TensorFlow checkout", _detect_tensorflow, markers=("tensorflow",)),
    Adapter(
        "a TensorFlow Java checkout",
        _detect_java,
        markers=("WORKSPACE", "tensorflow-core", "tensorflow-core-api", "tensorflow-core-native"),
    ),
    Adapter("a Bazel workspace of ops", _detect_bazel_ops, markers=("WORKSPACE", "WORKSPACE.bazel")),
    Adapter("a folder of op sources", _detect_op_folder),
)


def recognise(directory: Path, settings: Settings) -> Project:
    """Return the project in a folder, or raise InputError."""
    for adapter in ADAPTERS:
        if not adapter.may_apply(directory):
            continue
        project = adapter.detect(directory, settings)
        if project is not None:
            log.debug("%s is %s", directory, adapter.title)
            return project
        log.debug("%s is not %s", directory, adapter.title)
    raise InputError(f"{directory} holds no project that kitlock knows")


def numbered_tensorflow(version: Version) -> Project:
    """Return the project for a TensorFlow release of which only the number is known, with no checkout."""
    from kitlock.projects.tensorflow.project import TensorFlowProject
    from kitlock.projects.tensorflow.release import Release

    return TensorFlowProject(Release.numbered(version))
