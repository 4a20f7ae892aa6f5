"""Time a kernel that includes TensorFlow's headers, and a project of twelve files: `real_ops.py PYTHON CLANG`.

The Python needs TensorFlow and PyPI's nvcc. kitlock's times include linking, and loading the result in TensorFlow.
"""

import os
import shlex
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import guide_flags, measure, wait_for_headers

from kitlock.knowledge.jobs import BYTES_PER_JOB

KITLOCK = Path(sys.executable).with_name("kitlock")
CORES = len(os.sched_getaffinity(0))
CPU_SOURCE = Path(__file__).parents[1] / "examples/scale/scale.cc"
KERNEL = """\
#define EIGEN_USE_GPU
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/util/gpu_kernel_helper.h"

REGISTER_OP("Times").Input("x: float").Output("y: float");

__global__ void Times(const float* x, float* y, int size) {{
  for (int i : tensorflow::GpuGridRangeX(size)) y[i] = {factor} * x[i];
}}

absl::Status LaunchTimes(const Eigen::GpuDevice& device, const float* x, float* y, int size) {{
  auto config = tensorflow::GetGpuLaunchConfig(size, device);
  return tensorflow::GpuLaunchKernel(Times, config.block_count, config.thread_per_block, 0, device.stream(),
                                     x, y, size);
}}
"""
#: For each of kitlock's builds: what it is compared with, and how many times quicker it has to be.
TARGETS = {
    "clang, first build": ("one nvcc call", 2.5),
    "clang, after an edit": ("one nvcc call", 15),
    "twelve files, first build": ("make -j", 2),
}


def time_the_kernel(python, clang, folder):
    """Yield the name and the Sample of each build."""
    (toolkit,) = Path(python).parents[1].glob("lib/*/site-packages/nvidia/cu13")
    project, cache = folder / "times", folder / "kernel-cache"
    project.mkdir()
    source = project / "times.cu.cc"
    source.write_text(KERNEL.format(factor=2))

    # The wheel's headers ask for the toolkit's under this name.
    (folder / "include/third_party/gpus").mkdir(parents=True)
    (folder / "include/third_party/gpus/cuda").symlink_to(toolkit)
    nvcc = [toolkit / "bin/nvcc", "-c", "-x", "cu", source, "-o", folder / "times.o", *guide_flags(python)[0]]
    nvcc += ["-O2", "-arch=sm_86", "-DGOOGLE_CUDA=1", "-DNDEBUG", "--expt-relaxed-constexpr", "-Xcompiler", "-fPIC"]
    yield "one nvcc call", measure(*nvcc, f"-I{folder / 'include'}")

    kitlock = [KITLOCK, "build", project, "--python", python, "--cuda", toolkit, "--gpu-arch", "8.6"]
    kitlock += ["--cuda-compiler", "clang", "--clang", clang]
    environ = {**os.environ, "KITLOCK_CACHE_DIR": str(cache)}
    yield "clang, first build", measure(*kitlock, environ=environ)
    wait_for_headers(cache, count=2)
    for factor in (3, 4, 5):
        source.write_text(KERNEL.format(factor=factor))
        yield "clang, after an edit", measure(*kitlock, environ=environ)


def time_twelve_files(python, folder):
    project = folder / "twelve"
    project.mkdir()
    for number in range(12):
        text = CPU_SOURCE.read_text().replace('"Scale"', f'"Scale{number}"').replace("example", f"example{number}")
        (project / f"scale{number}.cc").write_text(text)

    by_make = Path(shutil.copytree(project, folder / "twelve-by-make"))
    compile_flags, link_flags = map(shlex.join, guide_flags(python))
    (by_make / "Makefile").write_text(
        f"CXX = g++\nCXXFLAGS = -O2 -fPIC {compile_flags}\n"
        f"ops.so: $(patsubst %.cc,%.o,$(wildcard *.cc))\n\t$(CXX) -shared $^ {link_flags} -o $@\n"
    )
    yield "make -j", measure("make", "-C", by_make, f"-j{CORES}")

    kitlock = [KITLOCK, "build", project, "--python", python, "--cpu", "--gcc", shutil.which("gcc")]
    environ = {**os.environ, "KITLOCK_CACHE_DIR": str(folder / "cache")}
    yield "twelve files, first build", measure(*kitlock, environ=environ)


def report(samples):
    """Print a line for each kind of build, and return whether all the targets are met."""
    seconds = {name: statistics.median(run.seconds for run in runs) for name, runs in samples.items()}
    allowed_mib = CORES * BYTES_PER_JOB / 2**20
    print(f"{'':26}{'seconds':>8}{'largest MiB':>13}{'together':>10} ({allowed_mib:.0f} allowed for {CORES} jobs)")
    meets_targets = True
    for name, runs in samples.items():
        together_mib = max(run.together_mib for run in runs)
        line = f"{name:26}{seconds[name]:8.1f}{max(run.peak_mib for run in runs):13.0f}{together_mib:10.0f}"
        if name in TARGETS:
            baseline, target = TARGETS[name]
            speed_up = seconds[baseline] / seconds[name]
            line += f"  {speed_up:5.1f}x (target {target})"
            if speed_up < target or together_mib > allowed_mib:
                meets_targets = False
        print(line)
    return meets_targets


def main():
    python, clang = map(os.path.abspath, sys.argv[1:3])
    samples = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for builds in (time_the_kernel(python, clang, folder), time_twelve_files(python, folder)):
            for title, sample in builds:
                samples.setdefault(title, []).append(sample)
    sys.exit(0 if report(samples) else 1)


if __name__ == "__main__":
    main()
