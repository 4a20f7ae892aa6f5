"""What is known about one TensorFlow release. A checkout's own files outrank kitlock's tables."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.release_features import Feature, ReleaseFeatures, WheelTarget, feature_table
from kitlock.model.errors import InputError
from kitlock.model.install import Kind, Limit
from kitlock.model.plan import Plan
from kitlock.model.version import Version, VersionRange
from kitlock.projects.support.bazel.pins import BazelPin
from kitlock.projects.tensorflow.breaks import PlanBreaks, Present, find_breaks
from kitlock.projects.tensorflow.checkout import read_version
from kitlock.projects.tensorflow.hermetic_downloads import HermeticDownloads, known_downloads, workspace_downloads
from kitlock.util.fs import read_text
from kitlock.util.log import Logger

log = Logger(__name__)

#: Every real configure.py names one of these. One that does not may only forward to another script.
_REAL_SCRIPT = re.compile("CUDA_TOOLKIT_PATH|TF_CUDA_PATHS|HERMETIC_CUDA|MPI_HOME")
#: The libraries that only some releases can be built with.
OPTIONAL_LIBRARIES: dict[Kind, Feature] = {"nccl": "has-nccl", "tensorrt": "has-tensorrt", "mpi": "has-mpi"}


@dataclass(frozen=True, kw_only=True)
class Release:
    """A TensorFlow release to be built from source."""

    features: ReleaseFeatures
    wheel_target: WheelTarget
    checkout: Path | None = None
    #: The workspace that downloads the source, where there is no checkout.
    downloaded_by: Path | None = None
    #: The text of the checkout's configure.py.
    script: str = ""
    bazel_pin: BazelPin | None = None
    #: What the source's own files demand of the toolchain.
    limits: tuple[Limit, ...] = ()
    #: None for a release that uses only a local CUDA.
    downloads: HermeticDownloads | None = None

    @property
    def version(self) -> Version:
        return self.features.version

    @property
    def root(self) -> Path:
        """The checkout, or `.` for wherever the user will put one."""
        return self.checkout or Path()

    @property
    def can_be_edited(self) -> bool:
        """False where another workspace downloads the source, out of the reach of `port`."""
        return self.downloaded_by is None

    @cached_property
    def breaks(self) -> tuple[Present, ...]:
        """The known breaks that the source has, with any toolchain."""
        return find_breaks(self.version, self.checkout)

    def breaks_met_by(self, plan: Plan) -> PlanBreaks:
        return PlanBreaks.of(self.breaks, plan, self.checkout, self.can_be_edited)

    def supports(self, library: Kind) -> bool:
        """Whether the release can be built with NCCL, TensorRT or MPI."""
        return self.features.has(OPTIONAL_LIBRARIES[library])

    @classmethod
    def numbered(cls, version: Version) -> Release:
        """Describe a release from the tables alone."""
        _require_supported(version)
        features = ReleaseFeatures.detect(version)
        return cls(features=features, wheel_target=_usual_wheel_target(features), downloads=known_downloads(features))

    @classmethod
    def read(cls, checkout: Path) -> Release:
        """Describe a release from the files of its checkout."""
        version = read_version(checkout)
        _require_supported(version)
        script = read_text(checkout / "configure.py")

        def read_file(name: str) -> str:
            if name == "configure.py":
                return script if _REAL_SCRIPT.search(script) else ""
            return read_text(checkout / name)

        features = ReleaseFeatures.detect(version, read_file)
        bazel_pin, bazel_limit = _bazel_demands(checkout, script)
        limits = [bazel_limit, _python_limit(checkout)]
        return cls(
            features=features,
            wheel_target=_defined_wheel_target(checkout) or _usual_wheel_target(features),
            checkout=checkout,
            script=script,
            bazel_pin=bazel_pin,
            limits=tuple(limit for limit in limits if limit),
            downloads=workspace_downloads(features, checkout, read_text(checkout / ".bazelrc")),
        )


def _require_supported(version: Version) -> None:
    oldest = feature_table().supported.oldest
    if version.truncate(2) < oldest:
        raise InputError(f"TensorFlow {version} is older than {oldest}, the first that kitlock can configure")


def _usual_wheel_target(features: ReleaseFeatures) -> WheelTarget:
    return features.select(feature_table().wheel_target)[0]


def _defined_wheel_target(checkout: Path) -> WheelTarget | None:
    for target in feature_table().wheel_target:
        build_file = read_text(checkout / target.package / "BUILD")
        if re.search(rf"""name\s*=\s*["']{target.name}["']""", build_file):
            log.debug("the checkout builds its wheel through %s", target.label)
            return target
    return None


def _bazel_demands(checkout: Path, script: str) -> tuple[BazelPin | None, Limit | None]:
    """Return the Bazel that a checkout prefers, and the range that it accepts. The script outranks the pin."""
    pin = BazelPin.read(checkout)
    limit = _bazel_limit(script)
    if pin is None:
        return None, limit
    if limit is None:
        return pin, pin.as_risk()
    if pin.version not in limit.accepts:
        log.debug("ignoring %s, since configure.py accepts only Bazel %s", pin.file_name, limit.accepts)
        return None, limit
    return pin, limit


def _bazel_limit(script: str) -> Limit | None:
    """Return the Bazel versions that configure.py accepts, as arguments of its check or as named constants."""
    number = r"""["']([0-9]+(?:\.[0-9]+)*)["']"""
    if call := re.search(rf"check_bazel_version\(\s*{number}(?:,\s*{number})?", script):
        oldest, newest = call.groups()
    else:
        constants = dict(re.findall(rf"^_TF_(MIN|MAX)_BAZEL_VERSION\s*=\s*{number}", script, re.MULTILINE))
        oldest = constants.get("MIN")
        newest = constants.get("MAX")
    if not oldest:
        return None
    accepted = f"{oldest}-{newest}" if newest else f">={oldest}"
    return Limit("bazel", VersionRange.parse(accepted), "configure.py")


def _python_limit(checkout: Path) -> Limit | None:
    """Return the Python versions for which the checkout has locked its requirements."""
    minors = []
    for path in checkout.iterdir():
        if match := re.fullmatch(r"requirements_lock_3_([0-9]+)\.txt", path.name):
            minors.append(int(match[1]))
    if not minors:
        return None
    accepted = "|".join(f"3.{minor}" for minor in sorted(minors))
    return Limit("python", VersionRange.parse(accepted), "requirements_lock_3_*.txt")
