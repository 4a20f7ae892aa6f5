"""Which kind of project a folder holds."""

from __future__ import annotations

from pathlib import Path

from kitlock.projects.adapter import Project
from kitlock.projects.bazel_ops.project import BazelOpProject
from kitlock.projects.bazel_ops.survey import Survey
from kitlock.projects.java.project import JavaProject
from kitlock.projects.java.tree import JavaTree
from kitlock.projects.op.project import OpProject
from kitlock.projects.tensorflow.project import TensorFlowProject
from kitlock.projects.tensorflow.release import Release, is_checkout
from kitlock.settings import Settings


def recognise(directory: Path, settings: Settings) -> Project:
    if is_checkout(directory):
        return TensorFlowProject(Release.read(directory), settings)
    if tree := JavaTree.find(directory):
        return JavaProject(tree, tree.release(), settings)
    # Settings that list sources ask for kitlock's own build, whatever else the folder has.
    if not any(library.sources for library in settings.libraries) and (survey := Survey.of(directory)):
        return BazelOpProject.read(survey, settings)
    return OpProject.read(directory, settings)
