"""Fake installs: headers with real version macros, and programs that answer version questions and nothing else."""

import json
import os
import plistlib
import struct
from pathlib import Path

PROCESSOR = os.uname().machine
TRIPLET = f"{PROCESSOR}-linux-gnu"
#: The toolkit's optional libraries, each with its header.
COMPONENT_HEADERS = {
    "cublas": "cublas_api",
    "cusolver": "cusolver_common",
    "curand": "curand",
    "cufft": "cufft",
    "cusparse": "cusparse",
    "cupti": "cupti",
}
#: The newest gcc that each CUDA accepts.
GCC_LIMITS = {
    "9.0": 6,
    "9.2": 7,
    "10.1": 8,
    "10.2": 8,
    "11.0": 9,
    "11.8": 11,
    "12.2": 12,
    "12.3": 12,
    "12.6": 13,
    "12.9": 14,
}


def put(path, text=""):
    """Write a file, and the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def script(path, body):
    """Write an executable shell script."""
    put(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def plist(path, **values):
    return put(path, plistlib.dumps(values).decode())


def defines(version, *names):
    """The `#define`s that give each of these macros one part of the version."""
    return "".join(f"#define {name} {part}\n" for name, part in zip(names, version.split("."), strict=False))


def shared_library(folder, stem, version, mac=False):
    """An empty versioned library, and the unversioned link to it."""
    name = f"lib{stem}.{version}.dylib" if mac else f"lib{stem}.so.{version}"
    put(folder / name)
    link(folder / (f"lib{stem}.dylib" if mac else f"lib{stem}.so"), name)


def cuda(root, version, *, include="include", lib="lib64", nvvm="nvvm", gcc=None, archs=None, maths=True, mac=False):
    """A toolkit. `gcc` is the newest that it accepts, and `archs` is what its nvcc lists, as in "75 80"."""
    major, minor = map(int, version.split(".")[:2])
    release = f"{major}.{minor}"
    put(root / include / "cuda.h", f"#define CUDA_VERSION {major * 1000 + minor * 10}\n")
    limit = gcc or GCC_LIMITS.get(release, 15)
    put(root / include / "crt/host_config.h", f"#if __GNUC__ > {limit}\n\n#error -- unsupported GNU version!\n#endif\n")
    put(root / nvvm / "libdevice/libdevice.10.bc")
    shared_library(root / lib, "cudart", _cudart_soname(major, minor), mac)
    put(root / lib / "libcudart_static.a")

    if maths:
        for stem, header in COMPONENT_HEADERS.items():
            macros = [f"{stem.upper()}_VER_{part}" for part in ("MAJOR", "MINOR", "PATCH")]
            put(root / include / f"{header}.h", defines(f"{major}.2.1", *macros))
            soname = release if stem == "cupti" or (major, minor) < (10, 1) else major
            shared_library(root / lib, stem, soname, mac)

    list_archs = f"printf 'compute_%s\\n' {archs}" if archs else "exit 1"
    script(
        root / "bin/nvcc",
        f'[ "$1" = --version ] && echo "Cuda compilation tools, release {release}, V{version}" || {list_archs}',
    )
    return root


def _cudart_soname(major, minor):
    if major < 11:
        return f"{major}.{minor}"
    return "11.0" if major == 11 else str(major)


def conda_cuda(root, version):
    target = f"targets/{PROCESSOR}-linux"
    return cuda(root, version, include=f"{target}/include", lib=f"{target}/lib")


def debian_cuda(usr, version):
    return cuda(usr, version, lib=f"lib/{TRIPLET}", nvvm="lib/nvidia-cuda-toolkit")


def cudnn(root, version, *, include="include", lib="lib64", mac=False):
    put(root / include / "cudnn.h")
    header = "cudnn_version.h" if int(version.split(".")[0]) >= 8 else "cudnn.h"
    put(root / include / header, defines(version, "CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"))
    shared_library(root / lib, "cudnn", version.split(".")[0], mac)
    return root


def nccl(root, version):
    put(root / "include/nccl.h", defines(version, "NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"))
    shared_library(root / "lib", "nccl", version.split(".")[0])
    return root


def tensorrt(root, version):
    put(root / "include/NvInfer.h")
    put(
        root / "include/NvInferVersion.h",
        defines(version, "NV_TENSORRT_MAJOR", "NV_TENSORRT_MINOR", "NV_TENSORRT_PATCH"),
    )
    shared_library(root / "lib", "nvinfer", version.split(".")[0])
    return root


def mpi(root, version):
    put(root / "include/mpi.h", defines(version, "OMPI_MAJOR_VERSION", "OMPI_MINOR_VERSION", "OMPI_RELEASE_VERSION"))
    shared_library(root / "lib", "mpi", 40)
    return root


def gcc(path, version, target=TRIPLET):
    for program in (path, path.with_name(path.name.replace("gcc", "g++"))):
        script(program, f"[ \"$1\" = -v ] && printf 'Target: {target}\\ngcc version {version} (GCC)\\n' >&2")
    return path


def clang(path, version):
    for program in (path, path.with_name(path.name.replace("clang", "clang++"))):
        script(program, f"[ \"$1\" = -v ] && printf 'clang version {version}\\nTarget: {TRIPLET}\\n' >&2")
    return path


def bazel(path, version):
    return script(path, f'[ "$1" = --version ] && echo "bazel {version}" || echo "Build label: {version}"')


def cmake(path, version):
    return script(path, f'echo "{path.name} version {version}"')


def jdk(home, version):
    put(home / "release", f'JAVA_VERSION="{version}"\n')
    script(home / "bin/javac", "exit 1")
    return script(home / "bin/java", "exit 1")


def maven(home, version):
    put(home / f"lib/maven-core-{version}.jar")
    return script(home / "bin/mvn", "exit 1")


def xcode(bundle, version):
    plist(bundle / "Contents/Info.plist", CFBundleShortVersionString=version, CFBundleIdentifier="com.apple.dt.Xcode")
    script(bundle / "Contents/Developer/Toolchains/XcodeDefault.xctoolchain/usr/bin/clang", "exit 1")
    return bundle


def macos(root, version):
    plist(root / "System/Library/CoreServices/SystemVersion.plist", ProductVersion=version)


def macho(path, processor="arm64", macos=(12, 0), section=("__text", b"")):
    """A macOS library with one section, given as its name and content."""
    name, content = section
    version = struct.pack("<6I", 0x32, 24, 1, macos[0] << 16 | macos[1] << 8, 0, 0)
    segment = struct.pack("<2I56xI4x", 0x19, 72 + 80, 1)
    start = 32 + len(version) + len(segment) + 80
    commands = version + segment + struct.pack("<16s24xQI28x", name.encode(), len(content), start)
    cpu_type = {"x86_64": 0x01000007, "arm64": 0x0100000C}[processor]
    put(path).write_bytes(struct.pack("<8I", 0xFEEDFACF, cpu_type, 0, 6, 2, len(commands), 0, 0) + commands + content)
    return path


def site_packages(prefix):
    return next(prefix.glob("lib/python*/site-packages"))


def python(prefix, version="3.11.7"):
    """An interpreter that prints the report of the `describe` script, whatever it is asked."""
    series = "python" + ".".join(version.split(".")[:2])
    include = prefix / "include" / series
    site = prefix / "lib" / series / "site-packages"
    put(include / "patchlevel.h", defines(version, "PY_MAJOR_VERSION", "PY_MINOR_VERSION", "PY_MICRO_VERSION"))
    put(include / "Python.h")
    site.mkdir(parents=True)
    program = prefix / "bin" / series
    report = {
        "executable": str(program),
        "version": [int(part) for part in version.split(".")],
        "prefix": str(prefix),
        "include": str(include),
        "path": [str(site)],
    }
    put(prefix / "facts", f"\nkitlock:{json.dumps(report)}\n")
    script(program, '/bin/cat "${0%/*}/../facts"')
    link(prefix / "bin/python", series)
    return program


def tensorflow(site, version, *, cuda="12.2", abi=1):
    """A package that cannot be imported. Without `cuda` it is a CPU build."""
    package = site / "tensorflow"
    put(package / "__init__.py", "raise SystemExit('must not be imported')\n")
    put(package / "include/tensorflow/core/public/version.h")
    put(site / f"tensorflow-{version}.dist-info/METADATA")
    mangled_string = "NSt7__cxx1112basic" if abi else "Ss"
    put(package / "libtensorflow_framework.so.2", f"_ZN10tensorflow12OpDefBuilder5InputE{mangled_string}")
    info = [("is_cuda_build", bool(cuda))]
    if cuda:
        info += [("cuda_version", cuda), ("cudnn_version", "8"), ("cuda_compute_capabilities", ["sm_35", "compute_80"])]
    put(
        package / "python/platform/build_info.py", f"import collections\nbuild_info = collections.OrderedDict({info})\n"
    )
    return package


def environment(prefix, version="2.15.1", **facts):
    """A Python with a TensorFlow in it."""
    program = python(prefix)
    tensorflow(site_packages(prefix), version, **facts)
    return program


def crowded(root: Path, count):
    """A module tree with `count` installs of each kind."""
    tree = root / "opt/software"
    releases = ("11.0", "11.8", "12.2", "12.6", "12.9")
    for n in range(count):
        release = releases[n % len(releases)]
        cuda(tree / f"CUDA/{release}.{n}", f"{release}.{n}")
        cudnn(tree / f"cuDNN/8.{n % 10}.{n}-CUDA-{release}.0", f"8.{n % 10}.{n}")
        nccl(tree / f"NCCL/2.{n}.1-CUDA-{release}.0", f"2.{n}.1")
        tensorrt(tree / f"TensorRT/8.{n}.1", f"8.{n}.1")
        mpi(tree / f"OpenMPI/4.1.{n}", f"4.1.{n}")
        gcc(tree / f"GCCcore/{14 - n % 8}.{n}.0/bin/gcc", f"{14 - n % 8}.{n}.0")
        clang(tree / f"Clang/{10 + n % 9}.0.{n}/bin/clang", f"{10 + n % 9}.0.{n}")
        bazel(tree / f"Bazel/{3 + n % 5}.{n}.0/bin/bazel", f"{3 + n % 5}.{n}.0")
        jdk(tree / f"Java/11.0.{n}", f"11.0.{n}")
        maven(tree / f"Maven/3.6.{n}", f"3.6.{n}")
        cmake(tree / f"CMake/3.27.{n}/bin/cmake", f"3.27.{n}")
        xcode(root / f"Applications/Xcode-10.{n}.app", f"10.{n}")
        environment(root / f"opt/conda/envs/env{n}", f"2.{4 + n % 19}.{n}", cuda=release)
    return root
