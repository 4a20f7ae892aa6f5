import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from kitlock import Options
from kitlock.cli.group import kitlock
from kitlock.projects.op import precompiled, precompiler
from tests import machines, stand_in

pytest.register_assert_rewrite("tests.workshop_changes")

#: Where `make test` puts the programs that the machine may lack.
PROGRAMS = Path(__file__).parents[1] / ".toolchains/bin"
#: The variables by which kitlock finds or prefers an install.
STEERING_PREFIXES = ("TF_", "CUDA", "CUDNN", "NCCL", "HERMETIC_", "KITLOCK_", "CONDA", "MAMBA", "CLANG_", "EBROOT")
STEERING_NAMES = ("CC", "CXX", "GCC_HOST_COMPILER_PATH", "PYTHON_BIN_PATH", "USE_BAZEL_VERSION", "LOADEDMODULES")
FLAG_NAMES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "NVCCFLAGS", "LDFLAGS", "CMAKE_CXX_COMPILER_LAUNCHER")


@pytest.fixture(autouse=True)
def programs_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{PROGRAMS}")


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory, monkeypatch, request):
    """Keep the developer's cache, rules, environments and TensorFlow variables out of every test."""
    private = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp())).resolve()
    for name in list(os.environ):
        if name.startswith(STEERING_PREFIXES) or name in (*STEERING_NAMES, *FLAG_NAMES):
            monkeypatch.delenv(name)
    folders = {"KITLOCK_CACHE_DIR": "cache", "KITLOCK_DATA_DIR": "data", "XDG_CONFIG_HOME": "config"}
    # Bazel would unpack itself again in every new home.
    if not request.node.get_closest_marker("real"):
        folders["HOME"] = "home"
    for name, folder in folders.items():
        (private / folder).mkdir()
        monkeypatch.setenv(name, str(private / folder))
    monkeypatch.setenv("KITLOCK_CACHE_LIMIT", "100M")  # Too small for precompiled headers, so none is started.


@pytest.fixture
def root(tmp_path):
    """An empty machine."""
    folder = tmp_path.resolve() / "machine"
    folder.mkdir()
    return folder


@pytest.fixture
def workstation(root):
    """TensorFlow 2.15, two toolkits and three compilers."""
    machines.environment(root / "opt/conda/envs/tf")
    machines.cuda(root / "opt/cuda-12.2", "12.2.140", archs="50 75 80 86 90")
    machines.cuda(root / "opt/cuda-12.9", "12.9.86", archs="50 75 80 86 90 120")
    for version in ("9.5.0", "12.2.0", "14.2.0"):
        machines.gcc(root / f"usr/bin/gcc-{version.split('.')[0]}", version)
    return root


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "my_op"
    machines.put(folder / "op.cc")
    machines.put(folder / "op.cu.cc")
    return folder


@pytest.fixture
def cli():
    def run(*arguments):
        result = CliRunner().invoke(kitlock, list(map(str, arguments)), catch_exceptions=False)
        assert "this is a bug" not in result.stderr
        if "--json" in arguments and result.stdout:
            result.document = json.loads(result.stdout)
        return result

    return run


@pytest.fixture(scope="session")
def small_python(tmp_path_factory):
    """A Python whose stand-in TensorFlow loads libraries and lists their ops."""
    return stand_in.environment(tmp_path_factory.mktemp("small").resolve() / "env")


@pytest.fixture
def on_cpu(small_python):
    return Options(pins={"python": small_python, "gcc": shutil.which("gcc")}, cpu=True)


@pytest.fixture
def folder_with(tmp_path):
    """Makes a project of these files."""
    return lambda files, name="project": stand_in.write_files(tmp_path.resolve() / name, files)


@pytest.fixture
def precompiling_at_once(monkeypatch):
    """Make precompiled headers at the end of a build and not in the background, so that a seed means one thing."""

    def precompile(headers, environ):
        for header in headers:
            precompiler.make(header, environ)

    monkeypatch.setattr(precompiled, "make_in_background", precompile)
