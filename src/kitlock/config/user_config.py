"""The user's choices from three sources, strongest first: flags, TensorFlow's own variables, and settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from kitlock.config.settings import Settings
from kitlock.discovery.variables import on_path
from kitlock.model.errors import InputError, suggest
from kitlock.model.gpu import GpuArch, sorted_unique
from kitlock.model.install import COMPILERS, GPU_KINDS, HERMETIC, PINNABLE, Host, Kind
from kitlock.model.options import Options
from kitlock.model.pin import NO_ORIGIN, Device, Origin, Pin, yes_or_no
from kitlock.model.profile import CudaCompiler, Profile, parse_cpu_arch, parse_cuda_compiler
from kitlock.model.version import VersionRange
from kitlock.util.log import Logger

log = Logger(__name__)

_PIN_VARIABLES: dict[Kind, tuple[str, ...]] = {
    "python": ("PYTHON_BIN_PATH",),
    "cuda": ("TF_CUDA_VERSION", "CUDA_TOOLKIT_PATH", "LOCAL_CUDA_PATH"),
    "cudnn": ("TF_CUDNN_VERSION", "CUDNN_INSTALL_PATH", "LOCAL_CUDNN_PATH"),
    "nccl": ("TF_NCCL_VERSION", "NCCL_INSTALL_PATH", "LOCAL_NCCL_PATH"),
    "tensorrt": ("TF_TENSORRT_VERSION", "TENSORRT_INSTALL_PATH"),
    "gcc": ("GCC_HOST_COMPILER_PATH",),
    "clang": ("CLANG_CUDA_COMPILER_PATH", "CLANG_COMPILER_PATH"),
    "bazel": ("USE_BAZEL_VERSION",),
}
_ARCH_VARIABLES = ("HERMETIC_CUDA_COMPUTE_CAPABILITIES", "TF_CUDA_COMPUTE_CAPABILITIES")
#: Yes-or-no variables that ask for any install of a kind.
_SWITCH_VARIABLES: dict[str, Kind] = {
    "TF_NEED_MPI": "mpi",
    "TF_NEED_TENSORRT": "tensorrt",
    "TF_CUDA_CLANG": "clang",
    "TF_NEED_CLANG": "clang",
}
_DOWNLOADABLE: tuple[Kind, ...] = ("cuda", "cudnn")


class UserConfig(NamedTuple):
    """The choices that one source makes, or all of them merged."""

    pins: tuple[Pin, ...] = ()
    device: Device | None = None
    device_origin: Origin = NO_ORIGIN
    #: Not parsed yet, because `native` depends on the host.
    gpu_arch: str | None = None
    gpu_arch_origin: Origin = NO_ORIGIN
    search: tuple[Path, ...] = ()
    cuda_compiler: CudaCompiler | None = None
    cpu_arch: str | None = None

    def merged_over(self, weaker: UserConfig) -> UserConfig:
        """These choices, with the weaker source's for whatever they leave open."""
        pinned = {pin.kind for pin in self.pins}
        # A build has one host compiler, so a pin of gcc overrules a weaker pin of clang.
        if not pinned.isdisjoint(COMPILERS):
            pinned.update(COMPILERS)
        weaker_pins = [pin for pin in weaker.pins if pin.kind not in pinned]
        device_source = self if self.device else weaker
        arch_source = self if self.gpu_arch else weaker
        return UserConfig(
            pins=(*self.pins, *weaker_pins),
            device=device_source.device,
            device_origin=device_source.device_origin,
            gpu_arch=arch_source.gpu_arch,
            gpu_arch_origin=arch_source.gpu_arch_origin,
            search=(*self.search, *weaker.search),
            cuda_compiler=self.cuda_compiler or weaker.cuda_compiler,
            cpu_arch=self.cpu_arch or weaker.cpu_arch,
        )

    def with_compiling(self, cuda_compiler: str | None, cpu_arch: str | None, spelling: str) -> UserConfig:
        """These choices with two more. `spelling` has `{}` where the option's name goes in a message."""
        config = self
        if cuda_compiler is not None:
            config = config._replace(cuda_compiler=parse_cuda_compiler(cuda_compiler, spelling.format("cuda-compiler")))
        if cpu_arch is not None:
            config = config._replace(cpu_arch=parse_cpu_arch(cpu_arch, spelling.format("cpu-arch")))
        return config


def merge_sources(options: Options, settings: Settings) -> UserConfig:
    """Merge the flags, the variables and the settings."""
    flags = from_flags(options)
    variables = _from_variables(options.variables)
    return flags.merged_over(variables).merged_over(_from_settings(settings, options))


def from_flags(options: Options) -> UserConfig:
    """The choices that the flags make. Raises InputError for a flag that cannot be used."""
    Profile.parse(options.debug, options.sanitize)
    if options.jobs is not None and options.jobs < 1:
        raise InputError(f"--jobs cannot be {options.jobs}", hint="give a number from 1")
    config = _toolchain_from_flags(options).with_compiling(options.cuda_compiler, options.cpu_arch, "--{}")
    if config.cuda_compiler and not config.device:
        return config._replace(device="gpu", device_origin=Origin("flag", "--cuda-compiler"))
    return config


def _toolchain_from_flags(options: Options) -> UserConfig:
    if options.cpu and options.gpu_arch is not None:
        raise InputError("--cpu and --gpu-arch contradict each other")
    pins = _pins_from_flags(options)
    search = tuple(_absolute(os.fspath(folder), Path()) for folder in options.search)
    for folder in search:
        if not os.path.isdir(folder):
            raise InputError(f"--search {folder}: no such folder")
    if options.cpu:
        return UserConfig(pins, "cpu", Origin("flag", "--cpu"), search=search)
    if options.gpu_arch is not None:
        origin = Origin("flag", "--gpu-arch")
        parse_archs(options.gpu_arch, origin, None)  # Refuses a misspelt one before the scan.
        return UserConfig(pins, "gpu", origin, options.gpu_arch, origin, search)
    for pin in pins:
        if pin.kind in GPU_KINDS:
            return UserConfig(pins, "gpu", Origin("flag", f"--{pin.kind}"), search=search)
    return UserConfig(pins, search=search)


def _pins_from_flags(options: Options) -> tuple[Pin, ...]:
    for name in options.pins:
        if name not in PINNABLE:
            raise InputError(f"{name!r} cannot be pinned", hint=suggest(name, PINNABLE))
    pins = []
    for kind in PINNABLE:
        if kind in options.pins:
            text = os.fspath(options.pins[kind])
            flag = f"--{kind}" if text == "*" else f"--{kind} {text}"
            pins.append(_parse_pin(kind, text, Origin("flag", flag), Path(), options))
    return tuple(pins)


def _from_variables(environ: Mapping[str, str]) -> UserConfig:
    given = {name: value.strip() for name, value in environ.items() if value.strip()}
    pins = [*_version_and_path_pins(given, environ), *_switch_pins(given), *_hermetic_pins(given)]
    roots = tuple(_absolute(root, Path()) for root in given.get("TF_CUDA_PATHS", "").split(",") if root)
    # As in TensorFlow, the older variable overrides this one.
    if roots and "CUDA_TOOLKIT_PATH" not in given:
        pins.append(Pin("cuda", _variable_origin("TF_CUDA_PATHS", given), paths=roots))

    config = UserConfig(pins=tuple(pins), search=roots)
    if "TF_NEED_CUDA" in given:
        device: Device = "gpu" if yes_or_no("TF_NEED_CUDA", given["TF_NEED_CUDA"]) else "cpu"
        config = config._replace(device=device, device_origin=_variable_origin("TF_NEED_CUDA", given))
    for name in _ARCH_VARIABLES:
        if name in given:
            return config._replace(gpu_arch=given[name], gpu_arch_origin=Origin("variable", name))
    return config


def _variable_origin(name: str, given: Mapping[str, str]) -> Origin:
    return Origin("variable", f"{name}={given[name]}")


def _version_and_path_pins(given: Mapping[str, str], environ: Mapping[str, str]) -> Iterator[Pin]:
    for kind, names in _PIN_VARIABLES.items():
        for name in names:
            if name not in given:
                continue
            origin = _variable_origin(name, given)
            if name.endswith("_PATH"):
                yield Pin(kind, origin, paths=(_program_or_path(given[name], Path(), environ),))
            elif _names_a_version(kind, given[name]):
                yield Pin(kind, origin, _parse_range(given[name], origin))
            else:
                log.debug("%s names no version to look for, so it is no pin", origin)


def _switch_pins(given: Mapping[str, str]) -> Iterator[Pin]:
    for name, kind in _SWITCH_VARIABLES.items():
        if name in given and yes_or_no(name, given[name]):
            yield Pin(kind, _variable_origin(name, given), VersionRange.parse("*"))
            # Sites set MPI_HOME for everyone, so by itself it asks for nothing.
            if kind == "mpi" and "MPI_HOME" in given:
                yield Pin(kind, _variable_origin("MPI_HOME", given), paths=(_absolute(given["MPI_HOME"], Path()),))


def _hermetic_pins(given: Mapping[str, str]) -> Iterator[Pin]:
    for kind in _DOWNLOADABLE:
        name = f"HERMETIC_{kind.upper()}_VERSION"
        if name in given and f"LOCAL_{kind.upper()}_PATH" not in given:
            origin = _variable_origin(name, given)
            yield Pin(kind, origin, _parse_range(given[name], origin), download=True)


def _names_a_version(kind: Kind, value: str) -> bool:
    """Whether a value is a version to look for. Bazelisk also takes `latest`, and NCCL 1.3 is TensorFlow's own."""
    if kind == "bazel":
        return value[0].isdigit()
    return (kind, value) != ("nccl", "1.3")


def _from_settings(settings: Settings, options: Options) -> UserConfig:
    if settings.file is None:
        return UserConfig()
    name = settings.file.name
    pins = []
    for kind, text in settings.pins.items():
        origin = Origin("settings", f'{kind} = "{text}" in {name}')
        pins.append(_parse_pin(kind, text, origin, settings.file.parent, options))
    device: Device | None = None
    if settings.cpu:
        device = "cpu"
    elif settings.gpu_arch:
        device = "gpu"
    config = UserConfig(
        pins=tuple(pins),
        device=device,
        device_origin=Origin("settings", name),
        gpu_arch=settings.gpu_arch,
        gpu_arch_origin=Origin("settings", f"gpu-arch in {name}"),
        search=settings.search,
    )
    return config.with_compiling(settings.cuda_compiler, settings.cpu_arch, "{} in the settings")


def _parse_pin(kind: Kind, text: str, origin: Origin, base: Path, options: Options) -> Pin:
    """Parse a version, a range, `hermetic[:RANGE]`, a command's name, or a path that is relative to `base`."""
    if not text.strip() or "\0" in text:
        raise InputError(f"{origin.text.strip()}: a version, a range or a path is needed")
    word, _, versions = text.partition(":")
    if word.lower() == HERMETIC and kind in _DOWNLOADABLE:
        return Pin(kind, origin, _parse_range(versions or "*", origin), download=True)
    if "/" not in text:
        try:
            return Pin(kind, origin, _parse_range(text, origin))
        except InputError:
            if not os.path.exists(_program_or_path(text, base, options.variables)):
                raise
    path = _program_or_path(text, base, options.variables)
    if options.root is not None:
        path = _under_root(path, os.path.realpath(options.root))
    return Pin(kind, origin, paths=(path,))


def _under_root(path: Path, root: str) -> Path:
    """With `--root`, a path may be written as the other machine would write it."""
    if path.is_relative_to(root):
        return path
    inside = Path(root, path.relative_to("/"))
    if os.path.exists(path) and not os.path.lexists(inside):
        return path
    return inside


def _parse_range(text: str, origin: Origin) -> VersionRange:
    try:
        return VersionRange.parse(text)
    except InputError as error:
        raise InputError(f"{origin}: {error}", hint=f"{error.hint}, or give a path") from error


def _program_or_path(text: str, base: Path, environ: Mapping[str, str]) -> Path:
    """The path that a text names. As in a shell, a bare name is looked for on PATH first."""
    if "/" not in text:
        for program in on_path(text, environ):
            return program
    return _absolute(text, base)


def _absolute(text: str, base: Path) -> Path:
    """An absolute path with its links kept, since following one would lead out of a virtual environment."""
    return Path(os.path.abspath(base / os.path.expanduser(text)))


def parse_archs(text: str, origin: Origin, host: Host | None) -> tuple[GpuArch, ...]:
    """Parse a list of GPU architectures. With no host, `native` is accepted and adds nothing."""
    words = [word for word in re.split(r"[,;\s]+", text) if word]
    if not words:
        raise InputError(f"{origin} names no architecture", hint="write it like 8.6 or 7.5,8.6")
    archs: list[GpuArch] = []
    for word in words:
        if word.lower() != "native":
            try:
                archs.append(GpuArch.parse(word))
            except InputError as error:
                raise InputError(f"{origin}: {error}", hint=error.hint) from error
        elif host:
            archs += _native_archs(host, origin)
    return sorted_unique(archs)


def _native_archs(host: Host, origin: Origin) -> list[GpuArch]:
    hint = "name the architecture, as in --gpu-arch 8.6"
    if host.hidden_gpus and not host.gpus:
        raise InputError(f"{origin} native: CUDA_VISIBLE_DEVICES hides every GPU", hint=hint)
    if not host.gpus:
        raise InputError(f"{origin} native: no NVIDIA GPU was found", hint=hint)
    archs = []
    for gpu in host.gpus:
        if gpu.arch is None:
            raise InputError(f"{origin} native: the architecture of {gpu.name} is unknown", hint=hint)
        archs.append(gpu.arch)
    return archs
