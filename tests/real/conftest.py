import shutil
import subprocess
from pathlib import Path

import pytest

from kitlock import Options

TOP = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def system_compiler(private_settings, monkeypatch):
    """Pin the gcc on PATH, so that no other compiler on the machine is chosen. A flag outranks this."""
    monkeypatch.setenv("GCC_HOST_COMPILER_PATH", shutil.which("gcc"))


@pytest.fixture(scope="session")
def target():
    """A Python with a real TensorFlow and a real nvcc."""
    python = TOP / ".toolchains/tensorflow/bin/python"
    assert python.exists(), "`make test` installs it; `make quick-test` goes without"
    return python


@pytest.fixture(scope="session")
def clang():
    return TOP / ".toolchains/clang-22/bin/clang"


@pytest.fixture(scope="session")
def options(target):
    (toolkit,) = target.parents[1].glob("lib/*/site-packages/nvidia/cu13")
    return Options(pins={"python": target, "cuda": toolkit}, gpu_arch="7.5,8.6")


@pytest.fixture
def copy_example(tmp_path):
    def copy(name="scale", example="scale"):
        leftovers = shutil.ignore_patterns("build", "kitlock.lock", "*.so")
        return shutil.copytree(TOP / "examples" / example, tmp_path.resolve() / name, ignore=leftovers)

    return copy


@pytest.fixture
def evaluate(target):
    def run(library, expression):
        program = f"import sys, tensorflow as tf; ops = tf.load_op_library(sys.argv[1]); print(({expression}).numpy())"
        return subprocess.run(
            [target, "-c", program, library], capture_output=True, text=True, check=True
        ).stdout.strip()

    return run
