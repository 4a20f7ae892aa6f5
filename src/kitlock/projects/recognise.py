"""Which kind of project a folder holds. An adapter is imported only where it may apply, to keep an op's build quick."""

from __future__ import annotations

from pathlib import Path

from kitlock.model.version import Version
from kitlock.projects.adapter import Project
from kitlock.projects.op.project import OpProject
from kitlock.settings import Settings

_SIGNS_OF_BAZEL = ("WORKSPACE", "WORKSPACE.bazel", "tensorflow", "tensorflow-core", "tensorflow-core-api")


def recognise(directory: Path, settings: Settings) -> Project:
    may_use_bazel = any((directory / name).exists() for name in _SIGNS_OF_BAZEL)
    return (may_use_bazel and _built_with_bazel(directory, settings)) or OpProject.read(directory, settings)


def numbered_tensorflow(version: Version) -> Project:
    from kitlock.projects.tensorflow.project import TensorFlowProject
    from kitlock.projects.tensorflow.release import Release

    return TensorFlowProject(Release.numbered(version))


def _built_with_bazel(directory: Path, settings: Settings) -> Project | None:
    from kitlock.projects.bazel_ops.project import BazelOpProject
    from kitlock.projects.bazel_ops.survey import Survey
    from kitlock.projects.java.project import JavaProject
    from kitlock.projects.java.tree import JavaTree
    from kitlock.projects.tensorflow.project import TensorFlowProject
    from kitlock.projects.tensorflow.release import Release, is_checkout

    if is_checkout(directory):
        return TensorFlowProject(Release.read(directory), settings)
    if tree := JavaTree.find(directory):
        return JavaProject(tree, tree.release(), settings)
    # Settings that list sources ask for kitlock's own build, whatever else the folder has.
    if not any(library.sources for library in settings.libraries) and (survey := Survey.of(directory)):
        return BazelOpProject.read(survey, settings)
    return None
