"""From `new` to a wheel, with real pip, nvcc and TensorFlow."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from kitlock import Options, backend, configure, new
from kitlock.formats.fatbin import read_gpu_archs
from tests.stand_in import op

pytestmark = pytest.mark.real


def test_a_new_project_becomes_a_wheel_that_passes_its_test_without_kitlock(tmp_path, options, target):
    project = new(tmp_path / "my_op")[0].parent
    configure(project, options)
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", "-w", tmp_path]
    subprocess.run([*pip, "-C", f"python={target}", project], check=True)
    (file,) = tmp_path.glob("my_op-0.1.0-py3-none-linux_*.whl")
    with zipfile.ZipFile(file) as wheel:
        wheel.extractall(tmp_path / "site")
        assert "Requires-Dist: tensorflow==2.22.*" in wheel.read("my_op-0.1.0.dist-info/METADATA").decode()
    assert "sm_86" in map(str, read_gpu_archs(tmp_path / "site/my_op/_my_op_ops.so")), "the lock's architectures"
    subprocess.run([target, project / "tests/test_my_op.py"], env={"PYTHONPATH": str(tmp_path / "site")}, check=True)


def test_a_wheel_keeps_a_wide_list_of_architectures(folder_with, options, target, tmp_path, monkeypatch):
    files = {"my_op/__init__.py": "", "op.cc": op("A"), "kernel.cu": "__global__ void K() {}"}
    project = folder_with({**files, "pyproject.toml": '[project]\nname = "my-op"\nversion = "1"\n'})
    (local,) = configure(project, Options(pins=options.pins)).plan.gpu_archs
    monkeypatch.chdir(project)
    with zipfile.ZipFile(tmp_path / backend.build_wheel(str(tmp_path), {"python": str(target)})) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith(".so"))
        library = Path(wheel.extract(name, tmp_path))
    assert {arch.number for arch in read_gpu_archs(library)} > {local.number}
