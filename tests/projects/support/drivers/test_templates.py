"""What the drivers make of a command line. The compilers only record their arguments."""

import shlex

from tests import machines
from tests.stand_in import op

STALE = ["-std=c++11", "-D_GLIBCXX_USE_CXX11_ABI=0"]
AWKWARD = ['-DTEXT="a  b"', "-DPRICE='$HOME `id`'", "-DSTAR=*", "-Imy dir", "", "-DLINES=a\nb"]
FILES = {
    "op.cc": op("A"),
    "plain.cc": "#include <vector>\n#include <memory>\n// #include <tensorflow/core/framework/op.h>\n",
    "memory/README": "",
    "layered.cc": '\ufeff  #  include "inner/a.h"\r\n',
    "inner/a.h": '#include "../inner/a.h"\n#include <b.h>\n',
    "my include/b.h": "#include <tensorflow/core/framework/op.h>\n",
    "CMakeFiles/CMakeTmp/src.cxx": op("B"),
    "conftest.cpp": op("C"),
    "kernel.cu": "__global__ void k() {}\n",
}


def test_other_sources_and_compiler_checks_pass_through_untouched(drivers):
    drivers.prepare(FILES)
    for arguments in (
        [*STALE, *AWKWARD, "-I.", "-c", "plain.cc"],
        [*STALE, "-c", "layered.cc"],
        [*STALE, "-c", "CMakeFiles/CMakeTmp/src.cxx"],
        [*STALE, "conftest.cpp", "-ltensorflow_framework"],
        ["-shared", "plain.o", "-o", "op.cc"],
        ["-E", "-x", "c++", "-"],
        ["--version"],
    ):
        assert drivers("g++", *arguments) == arguments
    assert drivers("c++", *STALE, "-c", "src.cxx", cwd="CMakeFiles/CMakeTmp") == [*STALE, "-c", "src.cxx"]
    assert drivers.changes() == []


def test_a_source_that_reaches_tensorflow_gets_its_standard_abi_and_headers(drivers):
    drivers.prepare(FILES)
    call = drivers("g++", *STALE, *AWKWARD, "-I", "my include", "-c", "layered.cc")
    assert [word for word in call if "-std" in word or "ABI" in word] == ["-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=1"]
    assert call[call.index(str(drivers.tensorflow / "include")) - 1] == "-isystem"
    assert call[-len(AWKWARD) - 4 :] == [*AWKWARD, "-I", "my include", "-c", "layered.cc"]
    assert drivers.changes() == [
        "replaced the C++ standard 11 with 17",
        "replaced -D_GLIBCXX_USE_CXX11_ABI=0 with -D_GLIBCXX_USE_CXX11_ABI=1",
        "added -DNDEBUG -DEIGEN_MAX_ALIGN_BYTES=64",
        "added TensorFlow's headers",
    ]
    for own, imposed in (("-std=gnu++0x", "-std=gnu++17"), ("--std=c++2a", "-std=c++20"), ("-O2", "-std=gnu++17")):
        assert [word for word in drivers("gcc", own, "-c", "op.cc") if "-std" in word] == [imposed]


def test_another_eigen_goes_behind_tensorflows(drivers, small_python):
    machines.put(drivers.tensorflow / "include/Eigen/Core")
    drivers.prepare({**FILES, "eigen3/Eigen/Core": "", "matrix.cc": "#include <Eigen/Core>\n"})
    call = drivers("g++", "-Ieigen3", "-c", "op.cc")
    assert "-Ieigen3" not in call and call[-2:] == ["-isystem", "eigen3"]
    assert drivers("g++", "-Ieigen3", "-c", "matrix.cc") == ["-Ieigen3", "-c", "matrix.cc"]
    assert "-std=gnu++17" in drivers("g++", f"-I{drivers.tensorflow}/include", "-c", "matrix.cc")


def test_a_link_gets_tensorflows_library_by_its_real_name(drivers):
    drivers.prepare({**FILES, "uses.o": "\0_ZN10tensorflow8OpKernelD2Ev\0", "plain.o": "\0main\0"})
    for arguments in (
        ["plain.o", "-ltensorflow_framework"],
        ["plain.o", "/old/libtensorflow_framework.so"],
        ["uses.o"],
    ):
        call = drivers("g++", "-shared", *arguments, "-lcudart", "-o", "my op.so")
        assert [word for word in call if "framework" in word or "-lcudart" in word] == [
            "-l:libtensorflow_framework.so.2"
        ]
        assert call[0] == f"-L{drivers.tensorflow}" and "-x" not in call
    assert "none" in drivers("g++", "-shared", "-x", "c++", "op.cc", "-o", "my op.so")
    assert drivers.journal.libraries() == [drivers.project / "my op.so"]


def test_a_source_that_shares_strings_with_an_op_gets_only_the_abi(drivers):
    files = {
        "op.cc": op("A", '#include "names.h"\n#include "numbers.h"'),
        "names.h": "#include <string>\nstd::string name();\n",
        "names.cc": '#include "names.h"\n',
        "numbers.h": "int number();\n",
        "numbers.cc": '#include "numbers.h"\n',
    }
    drivers.prepare(files)
    assert drivers("g++", *STALE, "-c", "names.cc") == ["-D_GLIBCXX_USE_CXX11_ABI=1", "-std=c++11", "-c", "names.cc"]
    assert drivers("g++", *STALE, "-c", "numbers.cc") == [*STALE, "-c", "numbers.cc"]

    drivers.prepare({"for_torch.cc": '#include <torch/extension.h>\n#include "names.h"\n'})
    assert drivers("g++", *STALE, "-c", "names.cc") == [*STALE, "-c", "names.cc"]


def test_nvcc_gets_the_chosen_host_and_only_architectures_that_it_knows(drivers):
    drivers.prepare(FILES, gpu=True)
    host = ["-ccbin", str(drivers.gcc.with_name("g++"))]
    chosen = "-gencode=arch=compute_86,code=sm_86"
    valid = ["-gencode", "arch=compute_80,code=[sm_80,compute_80]"]
    for own, expected in (
        (valid, valid),
        (["-arch=sm_90a"], ["-arch=sm_90a"]),
        (["-gencode", "arch=compute_37,code=compute_37", *valid], [*valid, chosen]),
        (["--generate-code=arch=compute_30,code=sm_30"], [chosen]),
        (["-arch", "compute_35", "-code=sm_80"], [chosen]),
        (["--gpu-architecture=sm_52", "-ptx"], ["-ptx", "-arch=sm_86"]),
        (["--compiler-bindir", "/usr/bin/gcc-4.9"], [chosen]),
    ):
        assert drivers("nvcc", "-std=c++11", "kernel.cu", *own) == [*host, "-std=c++11", "kernel.cu", *expected]
    assert "replaced sm_37, which this nvcc lacks, with sm_86" in drivers.changes()
    assert drivers("nvcc", "--version") == ["--version"]
    assert drivers("nvcc", "-arch=sm_30", "src.cu", cwd="CMakeFiles/CMakeTmp") == [*host, "-arch=sm_30", "src.cu"]
    assert drivers("nvcc", "-arch=sm_30", "main.cu", cwd="CMakeFiles/CMakeTmp") == [*host, "main.cu", chosen]


def test_the_abi_is_found_among_the_options_that_nvcc_passes_on(drivers):
    drivers.prepare(FILES, gpu=True)
    call = drivers("nvcc", "--compiler-options", "-fPIC -D_GLIBCXX_USE_CXX11_ABI=0", "-Xcompiler=-std=c++11", "op.cc")
    assert [word for word in call if "-std" in word or "ABI" in word] == ["-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=1"]
    assert call[call.index("-Xcompiler") + 1].split() == ["-fPIC"] and "" not in call


def test_the_chosen_toolkit_comes_before_a_build_files_own(drivers):
    drivers.prepare(FILES, gpu=True)
    home = drivers.variables["CUDA_HOME"]
    stale = "-I/usr/local/cuda-1.0/include"
    assert drivers("g++", stale, "-c", "plain.cc") == ["-I", f"{home}/include", stale, "-c", "plain.cc"]
    call = drivers("g++", "plain.o", "-L/usr/local/cuda-1.0/lib64", "-lcublas")
    assert call[0] == f"-L{home}/lib64" and call[call.index("-rpath") + 2] == str(drivers.toolkit / "lib64")


def test_response_files_are_read_and_written_as_gcc_does(drivers):
    drivers.prepare({**FILES, "outer": "-std=c++11\n@'in ner'\n", "in ner": '"-DA=\\"a b\\"" -DB=c\\ d\r\n-c op.cc'})
    (drivers.gcc.with_name("g++")).write_text('#!/bin/sh\ncat "${1#@}" > "$CALL.text"; : > "$CALL"\n')
    drivers("g++", "@outer")
    call = shlex.split((drivers.project.parent / "call.text").read_text())
    assert call[0] == "-std=c++17" and call[-4:] == ['-DA="a b"', "-DB=c d", "-c", "op.cc"]


def test_a_compiler_that_looks_on_path_does_not_find_the_driver(drivers):
    drivers.prepare(FILES)
    machines.script(drivers.gcc, 'printf "%s\\0" "$(command -v gcc)" > "$CALL"')
    (found,) = drivers("gcc", "-c", "plain.cc")
    assert found != drivers.variables["CC"]


def test_tensorflow_is_found_behind_any_suffix_system_folder_or_archive(drivers):
    old = op("D", "auto status = tensorflow::Status::OK();")
    drivers.prepare({**FILES, "op.inc": old, "op.c": op("E"), "lib/libops.a": "\0_ZN10tensorflow8OpKernelD2Ev\0"})
    for arguments in (
        ["-x", "c++", "op.c"],
        ["-isystem", "my include", "layered.cc"],
        ["-isystem", f"{drivers.project}/my include", "layered.cc"],
        ["-xc++", "op.inc"],
    ):
        call = drivers("gcc", "-std=c++11", "-c", *arguments)
        assert [word for word in call if "-std" in word] == ["-std=c++17"]
    assert "op.inc" not in call and any(word.endswith("/project/op.inc") for word in call)
    for library in ("-lops", "-l:libops.a"):
        assert "-l:libtensorflow_framework.so.2" in drivers("g++", "-shared", "plain.o", "-Llib", library)


def test_thrust_gets_a_standard_that_it_accepts(drivers):
    machines.put(drivers.toolkit / "include/cccl/thrust/sort.h")
    files = {"sort.cu": "#include <thrust/sort.h>\n", "sort.cc": "#include <thrust/sort.h>\n", "own/thrust/sort.h": ""}
    drivers.prepare(files, gpu=True)
    for own, expected in (
        (["-std=c++11"], ["-std=c++17"]),
        (["--std", "c++20"], ["-std=c++20"]),
        (["-std=c++11", "-Iown"], ["-std=c++11"]),
        ([], []),
    ):
        assert [word for word in drivers("nvcc", *own, "-c", "sort.cu") if "-std" in word] == expected
    call = drivers("g++", "-std=gnu++14", "-c", "sort.cc")
    assert call[0] == "-std=gnu++17" and f"{drivers.variables['CUDA_HOME']}/include/cccl" in call


def test_new_warnings_do_not_stop_a_source_that_uses_tensorflow(drivers):
    drivers.prepare(FILES, gpu=True)
    flags = ["-Werror", "-Werror=return-type"]
    assert [word for word in drivers("g++", *flags, "-c", "op.cc") if "-W" in word] == flags[1:]
    assert drivers("g++", *flags, "-c", "plain.cc")[:2] == flags
    call = drivers("nvcc", "-Werror", "reorder", "-Xcompiler", "-Wall -Werror -fPIC", "-c", "op.cc")
    assert call[call.index("-Werror") + 1] == "reorder" and "--expt-relaxed-constexpr" in call
    assert call[call.index("-Xcompiler") + 1].split() == ["-Wall", "-fPIC"]


def test_the_host_compiler_gets_the_toolkits_headers_if_it_lacks_them(drivers):
    drivers.prepare({"host.cc": "#include <cuda.h>\n", "screen.cc": "#include <curses.h>\n"}, gpu=True)
    include = f"{drivers.variables['CUDA_HOME']}/include"
    assert drivers("g++", "-c", "host.cc") == ["-c", "host.cc", "-isystem", include]
    for arguments in ([f"-I{include}", "-c", "host.cc"], ["-c", "screen.cc"]):
        assert drivers("g++", *arguments) == arguments


def test_the_drivers_library_is_linked_only_where_there_is_one(drivers):
    drivers.prepare({**FILES, "stubs/libcuda.so": ""})
    assert "-lcuda" not in drivers("g++", "-shared", "op.cc", "-lcuda")
    assert "-lcuda" in drivers("g++", "-shared", "op.cc", "-Lstubs", "-lcuda")
