"""The variants in which a release can be built: with and without CUDA, by each kind of compiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kitlock.knowledge.release_features import feature_history, feature_table
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.errors import InputError
from kitlock.model.install import CUDA_COMPONENTS, DOWNLOAD, HERMETIC, Cuda, Install, Kind, Library, title
from kitlock.model.pin import Pin
from kitlock.model.request import BuildVariant
from kitlock.model.rule import Rule
from kitlock.model.version import Version, VersionRange
from kitlock.projects.base import PlanContext
from kitlock.projects.support.bazel.pins import bazelisk_downloads
from kitlock.projects.tensorflow.breaks import edit_rules, lifted_risks
from kitlock.projects.tensorflow.hermetic_downloads import HermeticDownloads
from kitlock.projects.tensorflow.release import OPTIONAL_LIBRARIES, Release


def build_variants(release: Release, context: PlanContext) -> list[BuildVariant]:
    """Return the GPU variant for each kind of compiler, then the CPU variant for each."""
    _reject_impossible_pins(release, context.pins)
    on_mac = context.inventory.host.os == "macos"

    downloadable = []
    if release.downloads:
        downloadable += _hermetic_candidates(release.downloads, context.pins)
    downloadable += bazelisk_downloads(context, preferred_bazel(release))

    libraries = tuple(kind for kind in OPTIONAL_LIBRARIES if release.supports(kind))
    curable, incurable = edit_rules(release.breaks, release.can_be_edited)
    cpu = BuildVariant(
        builds="tensorflow",
        kinds=("tensorflow", "python"),
        on_request=("mpi",) if "mpi" in libraries else (),
        warn_if_missing=frozenset(("python", "bazel") if context.purpose == "env" else ()),
        provided=(_as_install(release),),
        downloadable=tuple(downloadable),
        rules=(*_preferences(release), *incurable),
        lifts=tuple(lifted_risks(release.version, release.breaks, release.can_be_edited)),
        edit_rules=tuple(curable),
    )
    gpu = replace(
        cpu,
        kinds=(*cpu.kinds, "cuda", "cudnn"),
        on_request=cpu.on_request if on_mac else libraries,  # macOS has no NCCL or TensorRT.
        cuda_components=CUDA_COMPONENTS,
        why="a toolkit fits",
    )

    variants = []
    for variant in (gpu, cpu):
        for compiler in _compilers(release, on_mac):
            variants.append(replace(variant, kinds=(*variant.kinds, compiler, "bazel")))
    return variants


def preferred_bazel(release: Release) -> Version | None:
    """Return the Bazel that the source asks for, or else the one that the tables give for its release."""
    if release.bazel_pin:
        return release.bazel_pin.version
    for row in release.features.select(feature_table().needs):
        if row.bazel:
            return row.bazel
    for rule in builtin_rules():
        if rule.level == "tested" and "bazel" in rule.needs and release.version in rule.when["tensorflow"]:
            return rule.needs["bazel"].single
    return None


def _reject_impossible_pins(release: Release, pins: Iterable[Pin]) -> None:
    """Raise InputError for a pin that asks for a feature that the release does not have."""
    for pin in pins:
        if pin.origin.source == "variable":  # It may be left over from another release's build.
            continue
        subject = f"{pin.origin}: TensorFlow {release.version}"
        if pin.download and not release.downloads:
            raise InputError(f"{subject} downloads no CUDA", hint=feature_history("hermetic-cuda"))
        if pin.kind in OPTIONAL_LIBRARIES and not release.supports(pin.kind):
            hint = "its configure script has no such option"
            if history := feature_history(OPTIONAL_LIBRARIES[pin.kind]):
                hint += f"; {history}"
            raise InputError(f"{subject} cannot be built with {title(pin.kind)}", hint=hint)


def _compilers(release: Release, on_mac: bool) -> tuple[Kind, ...]:
    """Return the kinds of compiler that can build the release, the preferred one first."""
    if on_mac:
        return ("xcode",)
    if release.features.has("prefers-clang"):
        return ("clang", "gcc")
    return ("gcc", "clang")


def _as_install(release: Release) -> Install:
    """Describe the source as an install, so that the solver applies TensorFlow's rules to it."""
    if release.checkout:
        path = release.checkout
        found_by = "this checkout"
    elif release.downloaded_by:
        path = release.downloaded_by
        found_by = "its WORKSPACE"
    else:
        path = Path("(source)")
        found_by = "the release to build"
    # A rule can give way to a feature, which a patched tree or a snapshot may have though its number says not.
    traits = set(release.features.tags)
    if release.bazel_pin:
        traits.add("bazel-pin")
    return Install(
        kind="tensorflow",
        version=release.version,
        path=path,
        found_by=(found_by,),
        limits=release.limits,
        traits=frozenset(traits),
    )


def _preferences(release: Release) -> list[Rule]:
    """Return rules that make the solver prefer the source's own Bazel, CUDA and cuDNN."""
    rules = []
    if release.bazel_pin:
        rules.append(release.bazel_pin.as_preference())
    if release.downloads:
        defaults = release.downloads.defaults
        rules.append(
            Rule(
                id="hermetic-default",
                level="tested",
                when={"tensorflow": VersionRange.parse("*")},
                needs={kind: VersionRange.parse(str(version)) for kind, version in defaults.items()},
                source=".bazelrc",
            )
        )
    return rules


def _hermetic_candidates(downloads: HermeticDownloads, pins: Sequence[Pin]) -> list[Install]:
    """Return an install for each CUDA and cuDNN that the build could download."""
    candidates = []
    for kind, listed in downloads.versions.items():
        versions = list(listed)
        if not downloads.is_complete:
            # kitlock's list may be out of date, so trust a pin that names one release.
            versions += _pinned_downloads(kind, pins)
        candidates += [_download(kind, version, downloads.source) for version in dict.fromkeys(versions)]
    return candidates


def _pinned_downloads(kind: Kind, pins: Iterable[Pin]) -> list[Version]:
    versions = []
    for pin in pins:
        if pin.kind == kind and pin.download and pin.versions:
            version = pin.versions.single
            if version and len(version.parts) >= 3:
                versions.append(version)
    return versions


def _download(kind: Kind, version: Version, source: str) -> Install:
    path = Path(f"{HERMETIC}:{version}")
    found_by = (f"listed in {source}",)
    traits = frozenset([DOWNLOAD])
    if kind == "cuda":
        components = frozenset(CUDA_COMPONENTS)
        return Cuda(kind=kind, version=version, path=path, found_by=found_by, traits=traits, components=components)
    return Library(kind=kind, version=version, path=path, found_by=found_by, traits=traits)
