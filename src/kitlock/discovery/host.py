"""Describing the host: its system, its C library and its GPUs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from kitlock.discovery import prefix
from kitlock.discovery.machine import Machine
from kitlock.discovery.processor import instruction_sets
from kitlock.discovery.resources import usable_cores, usable_memory
from kitlock.discovery.variables import on_path
from kitlock.discovery.xcode import plist_value
from kitlock.knowledge.processors import level_of
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Gpu, Host
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

#: The processor in /usr/lib/PROCESSOR-linux-gnu, with the name that `uname -m` gives it.
_MULTIARCH_PROCESSORS = {"x86_64": "x86_64", "aarch64": "aarch64", "powerpc64le": "ppc64le"}
_MACOS_VERSION_FILE = "System/Library/CoreServices/SystemVersion.plist"
#: Drivers before 510 do not know `compute_cap`, so the second query does without it.
_GPU_QUERIES = ("driver_version,name,compute_cap", "driver_version,name")
#: The drivers of every CUDA have three digits.
_LOWEST_DRIVER_SERIES = 100


def probe(machine: Machine) -> Host:
    """Describe the machine itself."""
    library_dirs = _system_library_dirs(machine)
    macos_version = plist_value(machine, machine.at(_MACOS_VERSION_FILE), "ProductVersion")
    if macos_version:
        distribution = "macOS"
        os_version = macos_version
        glibc = None
    else:
        os_release = _read_os_release(machine)
        distribution = os_release.get("ID", "")
        os_version = os_release.get("VERSION_ID", "")
        glibc = _glibc_version(machine, library_dirs)

    libstdcxx = machine.find_file(library_dirs, "libstdc++.so.6")
    gpu_rows = _query_nvidia_smi(machine, _GPU_QUERIES)
    gpus = [_parse_gpu(row) for row in gpu_rows]
    visible = _visible_indices(machine, len(gpus))
    processor = _processor(machine, library_dirs)
    features = instruction_sets(machine, bool(macos_version)) if processor == "x86_64" else None
    return Host(
        os="macos" if macos_version else "linux",
        machine=processor,
        distribution=distribution,
        os_version=Version.find(os_version),
        glibc=glibc,
        libstdcxx=machine.realpath(libstdcxx) if libstdcxx else None,
        cores=usable_cores(machine),
        memory_bytes=usable_memory(machine),
        driver=_driver_version(machine, library_dirs, gpu_rows),
        gpus=tuple(gpu for index, gpu in enumerate(gpus) if index in visible),
        hidden_gpus=tuple(gpu for index, gpu in enumerate(gpus) if index not in visible),
        cpu_level=None if features is None else level_of(features),
        cpu_features=features,
    )


def _system_library_dirs(machine: Machine) -> list[Path]:
    """Return each folder once. They are large, and /lib is usually a link to /usr/lib."""
    by_real_path: dict[Path, Path] = {}
    for top in ("usr", "/"):
        for folder in prefix.library_dirs(machine, machine.at(top)):
            by_real_path.setdefault(machine.realpath(folder), folder)
    return list(by_real_path.values())


def _read_os_release(machine: Machine) -> dict[str, str]:
    text = machine.read_text(machine.at("etc/os-release")) or machine.read_text(machine.at("usr/lib/os-release"))
    return dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.MULTILINE))


def _processor(machine: Machine, library_dirs: list[Path]) -> str:
    """Return this machine's processor, unless the library folders under a root are all for others."""
    own = os.uname().machine.replace("arm64", "aarch64")
    if not machine.root:
        return own
    names = [folder.name.partition("-")[0] for folder in library_dirs]
    under_root = [_MULTIARCH_PROCESSORS[name] for name in names if name in _MULTIARCH_PROCESSORS]
    return under_root[0] if under_root and own not in under_root else own


def _glibc_version(machine: Machine, library_dirs: list[Path]) -> Version | None:
    if not machine.root:
        with log.ignoring(ValueError, OSError, doing="asking for the version of glibc, which musl does not have"):
            return Version.find(os.confstr("CS_GNU_LIBC_VERSION") or "")
        return None
    versioned = machine.find_file(library_dirs, "libc-2.*.so")
    if versioned:
        return Version.find(versioned.name)
    libc = machine.find_file(library_dirs, "libc.so.6")
    if libc:
        return Version.find(machine.text_after(libc, b" release version ", 8) or "")
    return None


def _query_nvidia_smi(machine: Machine, queries: Sequence[str]) -> list[list[str]]:
    """Return a row of fields for each GPU, from the first of the queries that the driver understands."""
    programs = list(on_path("nvidia-smi", machine.environ))
    programs += machine.glob_all(machine.at("usr"), ("bin/nvidia-smi", "lib/wsl/lib/nvidia-smi"))
    if not programs:
        log.debug("no GPU is known, because there is no nvidia-smi on PATH or in /usr/bin")
        return []

    for fields in queries:
        result = machine.run(programs[0], f"--query-gpu={fields}", "--format=csv,noheader")
        lines = [line for line in result.output.splitlines() if "," in line]
        if lines and not result.failure:
            return [re.split(r"\s*,\s*", line.strip()) for line in lines]
        log.debug("%s %s", programs[0], result.failure or "lists no GPU")
        if result.timed_out:
            break
    return []


def _visible_indices(machine: Machine, count: int) -> list[int]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES lets a program use. As in CUDA, an invalid entry ends the list.

    Source: https://docs.nvidia.com/cuda/cuda-programming-guide/05-appendices/environment-variables.html
    """
    every_gpu = list(range(count))
    value = machine.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None or not every_gpu:
        return every_gpu
    uuids = [row[-1] for row in _query_nvidia_smi(machine, ["index,uuid"])] if "GPU-" in value else []

    visible = []
    for entry in value.split(","):
        # The older name of a MIG instance is MIG-<the GPU's UUID>/<instance>/<instance>.
        name = re.sub(r"^MIG-(GPU-[^/]+)/.*", r"\1", entry.strip())
        if name.startswith("MIG-") or (name.startswith("GPU-") and not uuids):
            log.debug("counting every GPU, as it is not known which one %s in CUDA_VISIBLE_DEVICES is", name)
            return every_gpu
        if name.startswith("GPU-"):
            matches = [index for index, uuid in enumerate(uuids) if uuid.startswith(name)]
        else:
            matches = [index for index in every_gpu if re.fullmatch(f"0*{index}", name)]
        if len(matches) != 1:
            break
        visible += matches
    return visible


def _parse_gpu(row: list[str]) -> Gpu:
    name = row[1]
    if re.fullmatch(r"([2-9]|[1-9][0-9])\.[0-9]", row[-1]):
        return Gpu(name, GpuArch.parse(row[-1]))
    # Imported here because only old drivers need the table.
    from kitlock.knowledge.gpus import architecture_of

    return Gpu(name, architecture_of(name))


def _driver_from_files(machine: Machine, library_dirs: list[Path]) -> Version | None:
    """Return the version of the loaded kernel module, or else that of the installed libcuda."""
    loaded = re.search(r"\s([0-9]+\.[0-9.]+)\s", machine.read_text(machine.at("proc/driver/nvidia/version")))
    if loaded:
        return Version.find(loaded[1])
    libraries = prefix.shared_libraries(machine, library_dirs, "cuda")
    return max(prefix.library_versions(machine, libraries), default=None)


def _driver_version(machine: Machine, library_dirs: list[Path], gpu_rows: list[list[str]]) -> Version | None:
    """Return the driver's version. The 1 of a soname is none, and nor is a Jetson's board package, such as 35.4.1."""
    version = Version.find(gpu_rows[0][0]) if gpu_rows else _driver_from_files(machine, library_dirs)
    return version if version and version.major >= _LOWEST_DRIVER_SERIES else None
