"""Symlink farms in the cache, which give an install the one layout that every TensorFlow release can read."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from kitlock.model.install import Cuda, Install, Library
from kitlock.model.work import GeneratedFiles
from kitlock.util.cache import area_dir
from kitlock.util.hashing import digest
from kitlock.util.log import Logger

log = Logger(__name__)

#: In a folder such as /usr/include, the names that are the toolkit's. cuDNN is chosen apart from it.
_TOOLKIT_NAMES = re.compile(
    r"(lib)?(cu(?!dnn|rl|rses|ps\b)|nv(?!infer)|npp)|(crt|thrust|stubs|Openacc|Openmp|CL)$"
    r"|(builtin_types|channel_descriptor|common_functions|cooperative_groups|library_types|mma|fatbinary)"
    r"|(device|driver|host|sm|surface|texture|vector|math|generated)_"
)
_OTHER_PRODUCTS = re.compile("(lib)?(cudnn|nccl|nvinfer)", re.IGNORECASE)
#: A folder with one of these is the system's or an environment's, and not the toolkit's alone.
_SIGNS_OF_SHARING = ("stdio.h", "zlib.h", "libc.so", "libz.", "python")
_DEBIAN_BIN_DIR = "lib/nvidia-cuda-toolkit/bin"
_NVCC_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"
"""
_PROGRAMS = ("bin2c", "cicc", "crt", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "nvprune", "ptxas")
_LIBRARY_NAMES = {"cudnn": "cudnn", "nccl": "nccl", "tensorrt": "nv(infer|onnx|parsers|utils|uff|caffe)"}


class InstallRoot(NamedTuple):
    """The folder to give a build as an install's root, and the files and links that make it."""

    root: Path
    layout: GeneratedFiles


def ensure_layout(install: Install, needs: Sequence[str], hermetic: bool = False) -> InstallRoot:
    """Return the install's own root if it has all that a build needs, and otherwise a symlink farm.

    Each of `needs` is a glob pattern, or several with `|` between them of which one has to match.
    In a `hermetic` farm nvcc takes even its own headers from the farm: the hermetic rules allow no others.
    """
    unmet = [need for need in needs if not _has_match(install.path, need)]
    if not unmet:
        return InstallRoot(install.path, GeneratedFiles())
    scripts: dict[str, str] = {}
    if isinstance(install, Cuda):
        links = _toolkit_links(install)
        # nvcc finds its parts through the nvcc.profile beside the name that it is started by.
        if hermetic:
            behind_wrapper = install.path / _DEBIAN_BIN_DIR / "nvcc"
            links["bin/nvcc"] = behind_wrapper if behind_wrapper.exists() else install.path / "bin/nvcc"
            scripts["bin/nvcc.profile"] = _NVCC_PROFILE
        else:
            scripts["bin/nvcc"] = f'#!/bin/sh\nexec {shlex.quote(str(install.main_file))} "$@"\n'
    else:
        assert isinstance(install, Library)
        links = library_links(install)
    links["lib64"] = Path("lib")
    root = area_dir("trees") / f"{install.kind}-{install.version}-{digest(*links.items(), *scripts.values())}"
    log.debug("%s has no %s, so the build gets the links in %s", install.path, ", ".join(unmet), root)
    generated = GeneratedFiles(
        files={root / name: text for name, text in scripts.items()},
        links={root / name: target for name, target in links.items()},
    )
    return InstallRoot(root, generated)


def _has_match(folder: Path, need: str) -> bool:
    return any(list(folder.glob(pattern)) for pattern in need.split("|"))


def _entries(folders: Iterable[Path]) -> dict[str, Path]:
    """Return the folders' entries by name, without broken links. Of two with one name, the earlier folder's counts."""
    paths = []
    for folder in folders:
        if folder.is_dir():
            paths += sorted(folder.iterdir())
    return {path.name: path for path in reversed(paths) if os.path.exists(path)}


def _prefixed(folder: str, entries: dict[str, Path]) -> dict[str, Path]:
    return {f"{folder}/{name}": path for name, path in entries.items()}


def toolkit_entries(folders: Iterable[Path]) -> dict[str, Path]:
    """Return the toolkit's own entries, by name, in folders that it may share with the system."""
    found: dict[str, Path] = {}
    for folder in folders:
        entries = _entries([folder])
        is_shared = any(name.startswith(_SIGNS_OF_SHARING) for name in entries)
        for name, path in sorted(entries.items()):
            if _OTHER_PRODUCTS.match(name):
                continue
            if not is_shared or _TOOLKIT_NAMES.match(name):
                found.setdefault(name, path)
    return found


def _toolkit_links(cuda: Cuda) -> dict[str, Path]:
    links = _prefixed("include", toolkit_entries(cuda.include_dirs))
    libraries = toolkit_entries(cuda.library_dirs)
    # pip's libraries have no unversioned names, which `-l` and CMake look for.
    unversioned = {re.sub(r"\.so\.[0-9]+$", ".so", name): path for name, path in libraries.items()}
    links |= _prefixed("lib", unversioned | libraries)
    programs = _entries([cuda.path / "bin", cuda.path / _DEBIAN_BIN_DIR])
    links |= {f"bin/{name}": programs[name] for name in _PROGRAMS if name in programs}
    links |= _prefixed("nvvm", _entries([cuda.path / "nvvm"]))
    if cuda.libdevice:
        links["nvvm/libdevice"] = cuda.libdevice
    # Bazel refuses the headers that nvcc adds by itself, unless it can reach their folder from the root.
    if (cuda.path / "targets").is_dir():
        links["targets"] = cuda.path / "targets"
    links["extras/CUPTI/include"] = Path("../../include")
    links["extras/CUPTI/lib64"] = Path("../../lib")
    return links


def library_links(library: Library) -> dict[str, Path]:
    """Return links to a library's own headers and files, by their names under `include` and `lib`."""
    assert library.include_dir and library.main_file
    if library.kind == "mpi":
        return {"include": library.include_dir, "lib/libmpi.so": library.main_file}
    headers = _entries([library.include_dir, library.path / "include", *library.path.glob("include/*-linux-gnu")])
    # Debian's headers are cudnn_v9.h and so on, and get their plain names from its alternatives.
    unversioned = {re.sub(r"_v[0-9]+\.h$", ".h", name): path for name, path in headers.items()}
    own_name = re.compile(f"(lib)?{_LIBRARY_NAMES[library.kind]}", re.IGNORECASE)
    links = {}
    for folder, entries in (("include", unversioned | headers), ("lib", _entries([library.main_file.parent]))):
        for name, path in sorted(entries.items()):
            if own_name.match(name):
                links[f"{folder}/{name}"] = path
    return links
