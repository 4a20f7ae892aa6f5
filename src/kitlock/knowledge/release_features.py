"""How each TensorFlow release is configured and built: the rows of `data/release_features.toml`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal, TypedDict, TypeVar, get_args

from kitlock.knowledge.schema import ALWAYS, Condition, Regex, Template, Vocabulary, load_table
from kitlock.model.install import KINDS, Kind
from kitlock.model.plan import Plan
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

Feature = Literal[
    "cuda-paths",  # CUDA's parts are searched for under the roots in TF_CUDA_PATHS.
    "hermetic-cuda",  # Bazel downloads CUDA, unless it is given a local one.
    "has-mpi",
    "has-nccl",
    "has-tensorrt",
    "bundled-nccl",  # Bazel downloads NCCL 1.3 if no other is named.
    "asks-xla",  # The configure script asks whether to build XLA.
    "named-archs",  # Architectures can be written `sm_70` and `compute_70`.
    "loads-http-archive",  # The WORKSPACE does not rely on Bazel's native http_archive.
    "enables-workspace",  # The rc file tells Bazel 8 to read the WORKSPACE.
    "repo-env",  # The release's Bazel has --repo_env.
    "prefers-clang",
    "hermetic-python",  # Bazel downloads Python and its packages.
    "clang-resets-archs",  # --config=cuda_clang sets architectures of its own.
    "cuda-wheel",  # A GPU wheel needs --config=cuda_wheel.
    "hermetic-cxx",  # Bazel downloads a compiler, unless it is told not to.
    "edits-bazelrc",  # The configure script makes .bazelrc import its file.
    "tools-bazelrc",  # The release's own options are in tools/bazel.rc.
    "wheel-has-path",  # The action that makes the wheel gets the build's PATH.
]
#: What a build makes besides compiled code. To generate the Python API, it imports TensorFlow.
Product = Literal["python-api", "wheel"]


class PlanFacts(TypedDict, total=False):
    """The values that the table's templates can use. One that is None or missing does not apply to the plan."""

    python: Path | None
    site_packages: Path | None
    cc: Path
    cxx: Path | None
    clang: Path | None
    #: The folder of the compiler's assembler, unless that is the system's.
    binutils: Path | None
    #: The flag that optimises for this machine's processor.
    native_flag: str
    developer_dir: Path
    sdk: Path | None

    # The roots of the local libraries.
    cuda: Path | None
    cudnn: Path | None
    nccl: Path | None
    tensorrt: Path | None
    mpi: Path | None

    # 1 if the plan has it, otherwise 0.
    uses_cuda: int
    uses_tensorrt: int
    uses_mpi: int
    uses_clang: int

    # Versions, cut to the number of parts in the name.
    python_2: Version | None
    bazel_3: Version | None
    cuda_2: Version | None
    cublas_3: Version | None
    cudnn_1: Version | None
    cudnn_3: Version | None
    nccl_1: Version | None
    nccl_3: Version | None
    tensorrt_3: Version | None

    # The numbers under which NVIDIA publishes the downloads.
    cuda_release: str | None
    cudnn_release: Version | None

    archs: str
    #: The roots to search for CUDA's parts, between commas.
    cuda_paths: str
    #: The name of the dynamic loader's search path, and a value for it that has CUDA's libraries.
    loader_variable: str
    loader_path: str


#: The kinds of install whose versions a condition can name.
_PLAN_VERSIONS: tuple[Kind, ...] = ("cuda", "bazel", "python")

VOCABULARY = Vocabulary(
    versions=("tensorflow", *_PLAN_VERSIONS),
    tags=(*get_args(Feature), *get_args(Product), *KINDS, "linux", "macos"),
    facts=tuple(PlanFacts.__annotations__),
)


@dataclass(frozen=True, kw_only=True)
class _ConditionalRow:
    source: str
    when: Condition = ALWAYS


_AnyRow = TypeVar("_AnyRow", bound=_ConditionalRow)


@dataclass(frozen=True, kw_only=True)
class FeatureRow(_ConditionalRow):
    """The releases that have a feature, and how to recognise it in a checkout."""

    name: Feature
    file: str = ""
    pattern: Regex | None = None
    decisive: bool = False
    #: A hint for a user who asks for the feature in a release that lacks it.
    history: str = ""


@dataclass(frozen=True, kw_only=True)
class VariablesRow(_ConditionalRow):
    """Variables for the configure script. The user's environment overrides only the `defaults`."""

    values: Mapping[str, Template] = field(default_factory=dict)
    defaults: Mapping[str, Template] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RcRow(_ConditionalRow):
    """Lines for Bazel that the configure script does not write."""

    lines: tuple[Template, ...]


@dataclass(frozen=True, kw_only=True)
class LayoutRow(_ConditionalRow):
    """Glob patterns that have to match under the root of each kind of install."""

    paths: Mapping[Kind, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class NeedsRow(_ConditionalRow):
    """What the build needs besides the toolchain."""

    #: The C++ standard.
    standard: int | None = None
    #: Python modules, each with the name of its distribution.
    packages: Mapping[str, str] = field(default_factory=dict)
    #: Programs, each with the reason why it is needed.
    programs: Mapping[str, str] = field(default_factory=dict)
    #: Headers of the CUDA toolkit, each with the package that has it.
    headers: Mapping[str, str] = field(default_factory=dict)
    #: The Bazel for a release that has no tested configuration.
    bazel: Version | None = None


@dataclass(frozen=True, kw_only=True)
class WheelTarget(_ConditionalRow):
    """The Bazel target that leads to the wheel."""

    package: str
    name: str
    #: True if the target is a script that has to be run to make the wheel. Otherwise it is the wheel itself.
    is_script: bool = False

    @property
    def label(self) -> str:
        return f"//{self.package}:{self.name}"


@dataclass(frozen=True, kw_only=True)
class DownloadsRow(_ConditionalRow):
    """Versions of CUDA and cuDNN that the hermetic rules can download."""

    versions: Mapping[Kind, tuple[Version, ...]]
    defaults: Mapping[Kind, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class SupportedReleases:
    """The releases that kitlock can configure."""

    oldest: Version
    source: str


@dataclass(frozen=True)
class Switches:
    """The variables that answer the configure script's yes-or-no questions, and the releases that ask each."""

    when: Mapping[str, Condition]
    source: str


@dataclass(frozen=True)
class FeatureTable:
    """The whole of `release_features.toml`."""

    supported: SupportedReleases
    feature: tuple[FeatureRow, ...]
    switches: Switches
    variables: tuple[VariablesRow, ...]
    rc: tuple[RcRow, ...]
    layout: tuple[LayoutRow, ...]
    needs: tuple[NeedsRow, ...]
    wheel_target: tuple[WheelTarget, ...]
    downloads: tuple[DownloadsRow, ...]


@cache
def feature_table() -> FeatureTable:
    return load_table("release_features", FeatureTable, VOCABULARY)


def feature_history(feature: Feature) -> str:
    """Return a hint about the releases that have a feature, or nothing if the table has none."""
    histories = {row.name: row.history for row in feature_table().feature}
    return histories[feature]


@dataclass(frozen=True)
class ReleaseFeatures:
    """A TensorFlow version and its tags, which together select the table's rows."""

    version: Version
    #: The release's features. `with_tags` adds those that describe a plan.
    tags: frozenset[str]
    #: The versions of a plan's installs, once `for_plan` has added them.
    plan_versions: Mapping[str, Version | None] = field(default_factory=dict)

    @classmethod
    def detect(cls, version: Version, read_file: Callable[[str], str] = lambda _: "") -> ReleaseFeatures:
        """Find a release's features. `read_file` returns the text of a checkout's file, or nothing if it has none."""
        tags = set()
        for row in feature_table().feature:
            by_version = row.when.holds({"tensorflow": version})
            by_checkout = _checkout_has(row, read_file)
            is_present = by_version if by_checkout is None else by_checkout
            if is_present != by_version:
                verb = "has" if is_present else "lacks"
                log.debug("unlike TensorFlow %s, this source %s %s, says its %s", version, verb, row.name, row.file)
            if is_present:
                tags.add(row.name)
        return cls(version, frozenset(tags))

    def has(self, feature: Feature) -> bool:
        return feature in self.tags

    def with_tags(self, tags: Iterable[str]) -> ReleaseFeatures:
        return replace(self, tags=self.tags.union(tags))

    def for_plan(self, plan: Plan) -> ReleaseFeatures:
        """Add the plan's system, its kinds of install and their versions."""
        versions = {str(kind): plan.selected[kind].version for kind in _PLAN_VERSIONS if kind in plan.selected}
        return replace(self.with_tags([plan.host.os, *plan.selected]), plan_versions=versions)

    def select(self, rows: Iterable[_AnyRow]) -> list[_AnyRow]:
        """Return the rows that apply, in the table's order."""
        versions = {"tensorflow": self.version, **self.plan_versions}
        return [row for row in rows if row.when.holds(versions, self.tags)]

    def switches(self, script: str) -> list[str]:
        """Return the variables for the yes-or-no questions that the release asks, or that its script mentions."""
        names = []
        for name, when in feature_table().switches.when.items():
            if when.holds({"tensorflow": self.version}, self.tags) or name in script:
                names.append(name)
        return names


def _checkout_has(feature: FeatureRow, read_file: Callable[[str], str]) -> bool | None:
    """Whether a checkout's files show a feature. None means that they do not settle it."""
    if not feature.pattern:
        return None
    text = read_file(feature.file)
    if not text:
        return None
    if re.search(feature.pattern, text, re.MULTILINE):
        return True
    return False if feature.decisive else None
