"""Stale Make, CMake and setup.py projects, with real g++, nvcc, CMake 4 and TensorFlow. No kernel runs on a GPU."""

import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import kitlock
from tests.machines import put
from tests.stand_in import commit_all, git, op, write_files

pytestmark = pytest.mark.real

CMAKE_4 = Path(__file__).parents[2] / ".toolchains/cmake-4/bin/cmake"
OLD_KERNEL = "__global__ void Sum(int* x) { *x += __shfl_down(*x, 1); }\n"
MAKEFILE = r"""
CUDA_HOME ?= /usr/local/cuda-8.0
FLAGS = -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -DGOOGLE_CUDA=1 -I/usr/lib/python2.7/dist-packages/tensorflow/include
scale.so: scale.o kernels.o sum.o
	g++ -shared $^ -o $@ -L/usr/local/cuda-8.0/lib64 -lcudart -ltensorflow_framework
scale.o: scale.cc
	g++ $(FLAGS) -I/usr/local/cuda-8.0/include -fPIC -c $< -o $@
kernels.o: scale.cu.cc
	nvcc $(FLAGS) -x cu -gencode arch=compute_37,code=compute_37 -Xcompiler -fPIC -c $< -o $@
sum.o: sum.cu
	$(CUDA_HOME)/bin/nvcc -ccbin gcc-4.9 -arch=sm_30 -Xcompiler -fPIC -c $< -o $@
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 2.8)
set(CMAKE_CUDA_FLAGS -arch=sm_35)
project(scale CXX CUDA)
set(CMAKE_CXX_STANDARD 11)
option(DOUBLED "Whether the op doubles its result" OFF)
configure_file(config.h.in config.h)
add_definitions(-D_GLIBCXX_USE_CXX11_ABI=0 -DGOOGLE_CUDA=1)
include_directories(${CMAKE_BINARY_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set_source_files_properties(scale.cu.cc PROPERTIES LANGUAGE CUDA)
add_library(scale SHARED scale.cc scale.cu.cc)
target_link_libraries(scale tensorflow_framework)
"""
SETUP = """
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def run(self):
        self.mkpath(self.build_temp)
        with open(self.build_temp + "/generated.h", "w") as header:
            header.write("#define GENERATED 1\\n")
        self.include_dirs.append(self.build_temp)
        build_ext.run(self)

flags = ["-std=c++11", "-D_GLIBCXX_USE_CXX11_ABI=0", "-g0", "-O0"]
extension = Extension("old._op", ["op.cc"], libraries=["tensorflow_framework"], extra_compile_args=flags)
setup(name="old", version="1", packages=["old"], ext_modules=[extension], cmdclass={"build_ext": Build})
"""
PACKAGE = """
import glob, os
import tensorflow as tf
(library,) = glob.glob(os.path.dirname(__file__) + "/_op*.so")
assert tf.load_op_library(library).stale
"""


def test_a_stale_makefile_builds_a_gpu_op(copy_example, options, evaluate):
    project = commit_all(write_files(copy_example(), {"Makefile": MAKEFILE, "sum.cu": OLD_KERNEL}))
    result = kitlock.run(["make", "-j2"], project, options)
    (proof,) = result.proofs
    assert (proof.ops, proof.gpu_code) == ({"Scale": ("CPU", "GPU")}, ("sm_75", "compute_86", "sm_86"))
    assert evaluate(project / "scale.so", "ops.scale([1.0, 2.0], factor=2.5)") == "[2.5 5. ]"
    assert git(project, "diff") == ""


def test_a_stale_cmake_project_is_driven_out_of_tree_with_cmake_4(copy_example, options, evaluate):
    project = write_files(
        copy_example("my ops"), {"CMakeLists.txt": CMAKE_LISTS, "config.h.in": "#cmakedefine01 DOUBLED"}
    )
    source = (project / "scale.cc").read_text().replace("* factor_;", "* factor_ * (1 + DOUBLED);")
    put(project / "scale.cc", f'#include "config.h"\n{source}')
    commit_all(project)
    options = replace(options, pins={**options.pins, "cmake": CMAKE_4})

    result = kitlock.build(project, options, arguments=["-DDOUBLED=ON"])
    (proof,) = result.proofs
    assert result.project == "cmake" and "sm_86" in proof.gpu_code
    assert evaluate(proof.artifact, "ops.scale([1.0], factor=2.0)") == "[4.]"
    assert git(project, "status", "--porcelain") == "?? kitlock.lock\n"

    again = kitlock.build(project, arguments=["-DDOUBLED=ON"])
    assert (again.artifacts, again.changes) == (result.artifacts, ())


def test_a_stale_setup_py_ends_in_a_wheel_and_installs_nothing(tmp_path, target):
    source = op("Stale", '#include "generated.h"\nstatic auto status = tensorflow::Status::OK();')
    project = commit_all(
        write_files(tmp_path.resolve(), {"setup.py": SETUP, "op.cc": source, "old/__init__.py": PACKAGE})
    )
    result = kitlock.build(project, kitlock.Options(pins={"python": target}))
    library, wheel = result.proofs
    assert result.project == "setuptools" and library.ops == {"Stale": ()}
    with zipfile.ZipFile(wheel.artifact) as archive:
        assert f"old/{library.artifact.name}" in archive.namelist()
    assert git(project, "status", "--porcelain") == "?? kitlock.lock\n"
    assert subprocess.run([target, "-I", "-c", "import old"], capture_output=True).returncode == 1
