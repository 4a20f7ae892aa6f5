"""The adapter for TensorFlow Addons, custom-op and the Bazel projects that resemble them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.config.settings import Settings
from kitlock.knowledge.bazel import rules_for_ops
from kitlock.knowledge.op_projects import KnownProject
from kitlock.model.install import Kind
from kitlock.model.plan import Plan
from kitlock.model.request import BuildVariant
from kitlock.model.work import Recipe
from kitlock.projects.base import BuildContext, PlanContext
from kitlock.projects.bazel_ops.profile import find_profile
from kitlock.projects.bazel_ops.recipe import BazelOpBuild
from kitlock.projects.bazel_ops.repository_overrides import used_cuda_components
from kitlock.projects.bazel_ops.unported import UnportedCode
from kitlock.projects.bazel_ops.workspace_info import WorkspaceInfo
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.bazel.pins import BazelPin, bazelisk_downloads
from kitlock.projects.support.variants import op_variants
from kitlock.sources.port.results import Porting
from kitlock.util.log import Logger

log = Logger(__name__)


@dataclass(frozen=True)
class BazelOpProject:
    """A Bazel workspace that builds ops against an installed TensorFlow."""

    workspace: WorkspaceInfo
    profile: KnownProject
    settings: Settings
    bazel_pin: BazelPin | None
    trusts_lock: bool = False

    @classmethod
    def detect(cls, directory: Path, settings: Settings) -> BazelOpProject | None:
        if settings.build_system == "kitlock" or any(library.sources for library in settings.libraries):
            log.debug("the settings ask for kitlock's own build, so %s is built without Bazel", directory)
            return None
        workspace = WorkspaceInfo.read(directory)
        if workspace is None:
            return None
        return cls(workspace, find_profile(workspace), settings, BazelPin.read(workspace.root))

    @property
    def kind(self) -> str:
        return self.profile.name

    @property
    def work_dir(self) -> Path:
        return self.workspace.root / WORK_DIR

    def variants(self, context: PlanContext) -> Sequence[BuildVariant]:
        needs_cudnn = self.workspace.uses_cudnn()
        cudnn: tuple[Kind, ...] = ("cudnn",) if needs_cudnn or self.profile.mentions_cudnn else ()

        rules = rules_for_ops()
        pinned_bazel = None
        if self.bazel_pin:  # The project's own Bazel is no risk, however old.
            rules = self.bazel_pin.apply_to(rules)
            pinned_bazel = self.bazel_pin.version

        on_gpu = BuildVariant(
            builds="ops",
            kinds=("python", "tensorflow", "cuda", *cudnn, "gcc", "bazel"),
            on_request=("cudnn",),
            warn_if_missing=frozenset(() if context.purpose == "build" else ("bazel",)),
            if_available=frozenset(() if needs_cudnn else cudnn),
            cuda_components=used_cuda_components(self.workspace),
            downloadable=bazelisk_downloads(context, pinned_bazel),
            rules=rules,
        )
        return op_variants(context.inventory.host, on_gpu, self.workspace.first_gpu_source())

    def porting(self, plan: Plan) -> Porting:
        return UnportedCode(self.workspace, plan).porting

    def recipe(self, plan: Plan, context: BuildContext) -> Recipe:
        return BazelOpBuild(self.workspace, self.profile, self.bazel_pin, self.settings, plan, context).recipe()
