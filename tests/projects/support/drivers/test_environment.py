import os
import subprocess
from dataclasses import replace
from pathlib import Path

import kitlock
from tests import machines
from tests.stand_in import op


def output(environ, command):
    return subprocess.run(command, shell=True, env=environ, capture_output=True, text=True).stdout.strip()


def test_the_chosen_programs_come_first_and_the_toolkit_has_nvidias_layout(tmp_path, folder_with, on_cpu):
    toolkit = machines.conda_cuda(tmp_path / "conda", "13.0.88")
    (library,) = toolkit.glob("targets/*/lib/libcudart.so")
    library.unlink()
    stray = machines.cuda(tmp_path / "stray", "12.2.140")
    machines.script(stray / "bin/python", "echo stray")
    user = {**os.environ, "PATH": f"{stray}/bin:{os.environ['PATH']}", "NVCC_CCBIN": "/no/g++"}
    options = replace(on_cpu, pins={**on_cpu.pins, "cuda": toolkit}, cpu=False, gpu_arch="8.0,8.6", environ=user)
    project = folder_with({"op.cc": op("A")})

    found = kitlock.environment(project, options)

    environ = {**user, **found.variables}
    assert "V13.0.88" in output(environ, "nvcc --version")
    assert output(environ, "command -v nvcc") == f"{environ['CUDA_HOME']}/bin/nvcc"
    assert output(environ, "python -c 'import sys; print(sys.prefix)'") == str(on_cpu.pins["python"].parents[1])
    assert all(Path(environ["CUDA_HOME"], name).exists() for name in ("include/cuda.h", "lib64/libcudart.so", "nvvm"))
    assert (environ["CUDAARCHS"], found.unset) == ("80-real;86", ("NVCC_CCBIN",))
    assert os.listdir(project) == ["op.cc"]

    # A second `eval` changes nothing, and kitlock does not take its own drivers for installs.
    again = kitlock.environment(project, kitlock.Options(environ=environ))
    assert again.variables == found.variables
    installs = kitlock.scan(kitlock.Options(environ=environ)).installs
    assert not [install for install in installs if os.environ["KITLOCK_CACHE_DIR"] in str(install.path)]


def test_a_cpu_build_hides_a_toolkit_that_nothing_has_checked(tmp_path, folder_with, on_cpu):
    stray = machines.cuda(tmp_path / "stray", "12.2.140")
    machines.put(stray / "bin/nvcc.profile")
    user = {**os.environ, "PATH": f"{stray}/bin:{os.environ['PATH']}", "CUDA_HOME": str(stray)}
    found = kitlock.environment(folder_with({"op.cc": op("A")}), replace(on_cpu, environ=user))
    assert "CUDA_HOME" in found.unset
    assert str(stray) not in found.variables["PATH"]
