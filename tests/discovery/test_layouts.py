import pytest

from kitlock import Options, scan
from tests import machines
from tests.discovery.test_scan import found, problems, the
from tests.machines import TRIPLET, put, script

SPACK = "opt/spack/opt/spack/linux-rocky8-zen2/gcc-11.3.0"
HPCX = "Linux_x86_64/24.1/comm_libs/12.3/hpcx/hpcx-2.17.1/ompi"


@pytest.mark.parametrize(
    ("lay_out", "place"),
    [
        (machines.cuda, "opt/software/NVHPC/24.1-CUDA-12.3.0/Linux_x86_64/24.1/cuda/12.3"),
        (machines.cuda, f"{SPACK}/nvhpc-24.1-abcd/Linux_x86_64/24.1/cuda/12.3"),
        (machines.cuda, "apps/gent/RHEL8/cascadelake-ib/software/CUDA/12.3.0"),
        (machines.cuda, "sw/arch/RHEL8/EB_production/2023/software/CUDA/12.3.0"),
        (machines.mpi, f"opt/nvidia/hpc_sdk/{HPCX}"),
        (machines.mpi, f"{SPACK}/nvhpc-24.1-abcd/{HPCX}"),
        (machines.gcc, "cm/local/apps/gcc/11.2.0/bin/gcc"),
        (machines.gcc, "opt/cray/pe/gcc/12.2.0/snos/bin/gcc"),
    ],
)
def test_cluster_shapes(root, lay_out, place):
    for number in range(70):
        put(root / f"opt/software/other{number}/README")
    lay_out(root / place, "12.3.1")
    assert [(each.path, each.problems) for each in scan(Options(root=root)).installs] == [(root / place, ())]


def test_amazons_gcc(root):
    gcc = script(root / "usr/bin/gcc10-gcc", "echo gcc version 10.5.0")
    cxx = script(root / "usr/bin/gcc10-g++", "exit 1")
    gcc.with_name("x86_64-redhat-linux-gcc10-gcc").hardlink_to(gcc)
    assert found(root) == [("10.5.0", "usr/bin/gcc10-gcc")]
    assert the(root, "gcc").cxx == cxx


@pytest.mark.parametrize("module", ["opt/software/TensorFlow/2.15.1-foss-2023a", f"{SPACK}/py-tensorflow-2.15.1-abcd"])
def test_tensorflow_as_a_module(root, module):
    for number in range(70):
        put(root / f"opt/software/other{number}/README")
    machines.tensorflow(root / module / "lib/python3.11/site-packages", "2.15.1")
    assert found(root) == [("2.15.1", f"{module}/lib/python3.11/site-packages/tensorflow")]


def test_a_checkout_is_not_entered(root):
    checkout = root / "home/ada/tensorflow"
    put(checkout / "WORKSPACE")
    put(checkout / "tensorflow/__init__.py")
    machines.cuda(checkout / "bazel-out/cuda", "12.2.140")
    assert found(root) == []


@pytest.mark.parametrize("name", ["2.18.3-gnu-9.3.0", "2.18.3-intel-19.1", "2.18.3_PGI_19.10", "2.18.3/clang/12.0"])
def test_a_compilers_version_is_not_a_cuda(root, name):
    machines.nccl(root / "apps/nccl" / name, "2.18.3")
    assert (the(root, "nccl").built_for_cuda, the(root, "nccl").limits) == (None, ())


@pytest.mark.parametrize(
    ("name", "limits"),
    [("cudnn-10.2-7.6.5.32", [("10.2", "risk")]), ("cudnn-7.6.5-cuda10.2", [("10", "hard"), ("10.2", "risk")])],
)
def test_only_a_tagged_name_is_a_hard_limit(root, name, limits):
    machines.cudnn(root / "usr/local" / name, "7.6.5")
    cudnn = the(root, "cudnn")
    assert str(cudnn.built_for_cuda) == "10.2"
    assert [(str(each.accepts), each.level) for each in cudnn.limits] == limits


def test_a_wrapper_under_a_root_leads_to_that_roots_program(root):
    wrapper = machines.debian_cuda(root / "usr", "11.8.89") / "bin/nvcc"
    script(root / "usr/lib/nvidia-cuda-toolkit/bin/nvcc", wrapper.read_text())
    script(wrapper, 'exec /usr/lib/nvidia-cuda-toolkit/bin/nvcc "$@"')
    toolkit = the(root, "cuda")
    assert (str(toolkit.version), toolkit.main_file, toolkit.problems) == ("11.8.89", wrapper, ())


def test_pips_tensorrt_is_a_runtime(root):
    machines.python(root / "opt/venv")
    site = machines.site_packages(root / "opt/venv")
    put(site / "tensorrt_libs/libnvinfer.so.10")
    put(site / "tensorrt_cu12_libs-10.3.0.dist-info/METADATA")
    tensorrt = the(root, "tensorrt")
    assert (str(tensorrt.version), str(tensorrt.built_for_cuda)) == ("10.3.0", "12")
    assert "only the runtime" in problems(tensorrt)


def test_an_older_runtime_beside_a_library_is_mentioned(root):
    machines.cudnn(root / "usr", "9.3.0", lib=f"lib/{TRIPLET}")
    put(root / f"usr/lib/{TRIPLET}/libcudnn.so.8.9.7")
    packages = (("libcudnn8", "8.9.7.29-1+cuda11.8"), ("libcudnn9-cuda-12", "9.3.0.75-1"))
    status = (f"Package: {name}\nStatus: install ok installed\nVersion: {version}\n" for name, version in packages)
    put(root / "var/lib/dpkg/status", "\n".join(status))
    cudnn = the(root, "cudnn")
    assert (cudnn.usable, str(cudnn.built_for_cuda)) == (True, "12")
    assert problems(cudnn) == "libcudnn 8.9.7 is here too, as a runtime only"
