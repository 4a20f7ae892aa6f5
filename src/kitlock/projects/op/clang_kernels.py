"""The commands that compile a CUDA source with clang.

clang's own driver runs the device pass and then the host pass, and cannot give each a precompiled header. So they are
separate commands here. The host pass leaves a marker in its assembly where the GPU code goes, and so waits for nothing.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kitlock.knowledge.kernel_flags import fatbinary_needs_image3
from kitlock.model.errors import InputError
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Cuda
from kitlock.projects.op.commands import CommandContext, CommandLine, Edge

#: The file that stands for the GPU code in the host pass, and its text.
MARKER_FILE = "gpu-code.marker"
MARKER = "kitlock_puts_the_gpu_code_here"
#: Where Debian keeps the programs that nvcc runs.
_DEBIAN_PROGRAMS = "lib/nvidia-cuda-toolkit/bin"


def pass_flags(context: CommandContext, side: str, arch: GpuArch) -> list[str]:
    """Return the flags that select the `host` or the `device` pass."""
    numbers = sorted({other.major * 100 + other.minor * 10 for other in context.plan.gpu_archs})
    return [
        f"--cuda-{side}-only",
        f"--cuda-gpu-arch=sm_{arch.number}",
        f"--cuda-path={context.toolkit_dir}",
        "-Wno-unknown-cuda-version",  # The solver has checked that the two go together.
        "-fuse-cuid=none",  # It would be a hash of the command, and so differ between the passes.
        *("-Xclang", "-fcuda-allow-variadic-functions"),  # libcu++ declares some, which clang 16 would refuse.
        # CUB's and Thrust's kernels have this list in their names. clang would give each pass only its own part.
        "-U__CUDA_ARCH_LIST__",
        f"-D__CUDA_ARCH_LIST__={','.join(map(str, numbers))}",
    ]


def marker_flags(context: CommandContext) -> list[str]:
    """Return the flags that make the host pass leave the marker."""
    flags = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", MARKER_FILE]
    flags.append("-fno-lto")  # With a user's -flto, the output would not be assembly.
    if "address" in context.profile.sanitizers:
        # The sanitizer would forbid reads past the marker's length, which is where the GPU code ends up.
        flags += ["-mllvm", "-asan-globals=0"]
    return flags


def assembling_edge(context: CommandContext, ptx: str, arch: GpuArch, flags: Sequence[str], shown: str) -> Edge:
    """Return the edge that turns a device pass's PTX into machine code."""
    output = f"{ptx.removesuffix('.ptx')}.cubin"
    ptxas = (_toolkit_program(context, "ptxas"), "-m64", "-O3", f"--gpu-name=sm_{arch.number}", *flags)
    return Edge(
        description=f"assembling {shown} for sm_{arch.number}",
        output=output,
        commands=((*ptxas, ptx, "-o", f"{output}.new"), ("mv", "-f", f"{output}.new", output)),
        inputs=(ptx, *context.stamps),
    )


def packing_edge(
    context: CommandContext, source: Path, assembly: str, code: Sequence[tuple[GpuArch, str]], output: str, shown: str
) -> Edge:
    """Return the edge that makes the object. `code` has each architecture's machine code, and any PTX to keep."""
    fat_binary, filled = f"{output}.fatbin", f"{output}.s"
    images = [_image_flag(context, arch, file) for arch, file in code]
    commands: tuple[CommandLine, ...] = (
        (_toolkit_program(context, "fatbinary"), "-64", f"--create={fat_binary}", *images),
        (
            "sed",
            "-n",
            "-e",
            f's|\\.asci[iz][[:space:]]*"{MARKER}"|.incbin "{fat_binary}"|',
            "-e",
            f"w {filled}",
            assembly,
        ),
        (*context.driver(), "-Qunused-arguments", "-c", filled, "-o", f"{output}.new"),
        ("mv", "-f", f"{output}.new", output),
        ("rm", "-f", fat_binary, filled),
    )
    return Edge(
        description=f"packing {shown}",
        output=output,
        commands=commands,
        inputs=(assembly, *(file for _, file in code), *context.stamps),
        source=source,
    )


def _image_flag(context: CommandContext, arch: GpuArch, file: str) -> str:
    is_ptx = file.endswith(".ptx")
    if fatbinary_needs_image3(context.plan.selected["cuda"]):
        return f"--image3=kind={'ptx' if is_ptx else 'elf'},sm={arch.number},file={file}"
    return f"--image=profile={'compute' if is_ptx else 'sm'}_{arch.number},file={file}"


def _toolkit_program(context: CommandContext, name: str) -> str:
    cuda = context.plan.require("cuda", Cuda)
    assert cuda.main_file
    folders = (cuda.main_file.parent, cuda.main_file.resolve().parent, cuda.path / _DEBIAN_PROGRAMS)
    for folder in folders:
        if os.path.exists(folder / name):
            return context.name_of(folder / name)
    hint = "install the whole toolkit, or choose another with --cuda"
    raise InputError(f"{cuda.label} at {cuda.path} has no {name}, which clang's kernels need", hint=hint)
