"""Kernels compiled by a real clang, beside a real nvcc. None runs on a GPU."""

import os
import random
import re
import subprocess
from dataclasses import replace

import pytest

from kitlock import BuildError, Options, build
from kitlock.projects.op.clang_kernels import MARKER
from tests import workshop_changes
from tests.machines import put
from tests.stand_in import op
from tests.workshop import Workshop

pytestmark = pytest.mark.real

#: Names that the host's code has to spell exactly as the device's does.
KERNELS = """
__constant__ float weight;
static __device__ int counter;
namespace { __global__ void Hidden(float* x) { x[0] *= weight; } }
static __global__ void Static(int* x) { x[0] = counter; }
template <class T> __global__ void Generic(T* x) { x[threadIdx.x] += 1; }
void Launch(float* x, int* n) {
  cudaMemcpyToSymbol(weight, x, 4);
  cudaMemcpyToSymbol(counter, n, 4);
  Hidden<<<1, 1>>>(x);
  Static<<<1, 1>>>(n);
  Generic<<<1, 1>>>(x);
  Generic<<<1, 1>>>(n);
}
"""


@pytest.fixture
def by_clang(options, clang):
    return replace(options, pins={**options.pins, "clang": clang}, cuda_compiler="clang")


@pytest.fixture
def small(by_clang, small_python):
    """With the stand-in for TensorFlow."""
    return replace(by_clang, pins={**by_clang.pins, "python": small_python})


def test_the_example_has_the_same_ops_and_gpu_code_as_with_nvcc(copy_example, by_clang, evaluate):
    project = copy_example("it's a $(café)")
    (proof,) = build(project, by_clang).proofs
    assert proof.ops == {"Scale": ("CPU", "GPU")}
    assert proof.gpu_code == ("sm_75", "compute_86", "sm_86")
    assert evaluate(proof.artifact, "ops.scale([1.0, 2.0], factor=2.5)") == "[2.5 5. ]"
    assert build(project, Options()).plan.cuda_compiler == "clang"


def test_the_host_registers_what_the_device_code_defines(folder_with, small):
    project = folder_with({"op.cc": op("A"), "kernels.cu": KERNELS})
    build(project, small)
    objects = project / "build/kitlock/objects"
    symbols = subprocess.check_output(["readelf", "-sW", *objects.glob("*.sm_86.cubin")], text=True)
    defined = set(re.findall(r"(?m) (_Z\w+|weight)$", symbols))
    registered = set(re.findall(r'\.asciz\s+"(_Z\w+|weight)"', next(objects.glob("*.host.s")).read_text()))
    assert registered == defined and len(defined) == 6


def test_every_architecture_has_cubs_kernels_under_the_hosts_names(folder_with, small):
    kernel = """
        #include <cub/device/device_reduce.cuh>
        void Sum(void* room, size_t& size, float* x) { cub::DeviceReduce::Sum(room, size, x, x, 4); }
    """
    project = folder_with({"op.cc": op("A"), "sum.cu": kernel})
    build(project, small)
    objects = project / "build/kitlock/objects"
    registered = set(re.findall(r'\.asciz\s+"(_ZN3cub\w+Kernel\w+)"', next(objects.glob("*.host.s")).read_text()))
    defined = [set(re.findall(r"\.entry (\w+)", ptx.read_text())) for ptx in objects.glob("*.ptx")]
    assert registered and defined == [registered, registered]


def test_nvccs_flags_for_streams_and_for_the_host_work(folder_with, small):
    project = folder_with({"op.cc": op("A"), "kernels.cu": KERNELS})
    environ = {**os.environ, "NVCCFLAGS": "--default-stream per-thread -lineinfo -Xcompiler -O0,-g,-flto"}
    build(project, replace(small, environ=environ))
    assembly = next(project.glob("build/kitlock/objects/*.host.s")).read_text()
    assert "cudaLaunchKernel_ptsz" in assembly and "cudaMemcpyToSymbol_ptds" in assembly


def test_the_address_sanitizer_guards_the_host_code_and_not_the_gpu_code(folder_with, small):
    project = folder_with({"op.cc": op("A"), "kernels.cu": KERNELS + "int First(int* all) { return all[0]; }"})
    (proof,) = build(project, replace(small, sanitize="address")).proofs
    assert proof.gpu_code == ("sm_75", "compute_86", "sm_86")
    assembly = next(project.glob("build/kitlock-*/objects/*.host.s")).read_text()
    assert "__asan_report_load4" in assembly
    assert not re.search(rf'"{MARKER}"\s+\.zero', assembly), "a red zone follows the marker"


def test_a_source_that_only_nvcc_takes_gets_the_way_back(folder_with, small):
    kernel = "__global__ void K(int* x) { x[0] = __CUDACC_VER_MAJOR__; }"
    project = folder_with({"op.cc": op("A"), "kernel.cu": kernel})
    with pytest.raises(BuildError) as raised:
        build(project, small)
    finding = raised.value.findings[0]
    assert finding.summary == "clang rejects kernel.cu, which nvcc takes"
    assert "--cuda-compiler nvcc" in finding.fix

    put(project / "kernel.cu", "__global__ void K(int* x) { x[0] = misspelt; }")
    with pytest.raises(BuildError) as raised:
        build(project, small)
    assert not any("--cuda-compiler" in finding.fix for finding in raised.value.findings)


class KernelWorkshop(Workshop):
    """The workshop with a kernel, whose device code has a number from each kind of input."""

    KERNEL = """
        #include "tensorflow/core/framework/op.h"
        #include "kernel.h"
        #include <found.h>
        #ifdef __CUDA_ARCH__
        #include "device_only.h"
        #else
        #define DEVICE_ONLY 0
        #endif
        __global__ void Kernel(int* out) {{
          out[0] = {number} + 10 * IN_HEADER + 100 * DEVICE_ONLY + 1000 * FOUND + 10000 * TENSORFLOW + 100000 * FLAG;
        }}
    """

    def __init__(self, top, options):
        super().__init__(top, options.pins["clang"])
        self._options = options
        self.files |= {
            "kernel": (self.root / "kernel.cu.cc", lambda number: self.KERNEL.format(number=number)),
            "kernel header": (self.root / "kernel.h", self._define("IN_HEADER")),
            "device only": (self.root / "device_only.h", self._define("DEVICE_ONLY")),
        }
        for name in ("kernel", "kernel header", "device only"):
            self.set(name, 1)
        self.configure(nvcc_flags=["-DFLAG=1"])

    @property
    def options(self):
        pins = {**self._options.pins, "python": self.python, "clang": self.top / "bin/clang"}
        return replace(self._options, pins=pins, gpu_arch="8.6", environ=self.environ)

    def number_in_the_kernel(self):
        self.build()
        (ptx,) = self.root.glob("build/kitlock/objects/*.ptx")
        return int(re.search(r"\b[0-9]{6}\b", ptx.read_text().partition(".entry")[2])[0])


class KernelChanges(workshop_changes.Changes):
    def edit_the_kernel_or_its_headers(self):
        self._workshop.set(self._random.choice(["kernel", "kernel header", "device only"]), self._digit())

    def change_a_kernels_flag(self):
        self._workshop.configure(nvcc_flags=[f"-DFLAG={self._digit()}"])

    def change_nvccflags(self):
        self._workshop.environ["NVCCFLAGS"] = self._random.choice(["", "-lineinfo", "--maxrregcount=32"])


def test_each_edit_reaches_the_device_code(tmp_path, by_clang, precompiling_at_once):
    workshop = KernelWorkshop(tmp_path.resolve(), by_clang)
    assert workshop.number_in_the_kernel() == 111111
    workshop.set("kernel", 2)
    assert workshop.number_in_the_kernel() == 111112
    assert len(list(workshop.root.glob("build/kitlock/headers/kernel*.gch"))) == 2, "both passes use a header"
    assert len(list(workshop.root.glob("build/kitlock/headers/*.gch"))) > 2, "and so do the other sources"
    for name, number in (("kernel header", 111122), ("device only", 111222), ("tensorflow", 121222)):
        workshop.set(name, 2)
        assert workshop.number_in_the_kernel() == number
    workshop.configure(nvcc_flags=["-DFLAG=2"])
    assert workshop.number_in_the_kernel() == 221222


@pytest.mark.parametrize("seed", workshop_changes.SEEDS)
def test_an_incremental_build_equals_a_clean_one(tmp_path, monkeypatch, by_clang, precompiling_at_once, seed):
    workshop = KernelWorkshop(tmp_path.resolve(), by_clang)
    workshop_changes.compare_with_clean_builds(KernelChanges(workshop, random.Random(seed)), monkeypatch)
