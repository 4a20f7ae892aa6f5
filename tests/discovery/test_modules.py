from pathlib import Path

import pytest

from kitlock.discovery.modules import loaded_modules, module_providing
from tests import machines

LINE = "module load GCC/7.3.0 CUDA/{} cuDNN/{}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads modules whose folders do not tell their versions, beside newer installs that are not loaded."""

    def run(cuda, nvcc, cudnn, python="3.11.7"):
        tree = tmp_path.resolve() / "tree"
        machines.bazel(tree / "bazel-old/bin/bazel", "0.24.1")
        machines.bazel(tree / "bazel-new/bin/bazel", "6.5.0")
        machines.cuda(tree / "cuda-newer", f"{nvcc}9")
        machines.cudnn(tree / "cudnn-newer", f"{cudnn[0]}.9.9")
        monkeypatch.setenv("PATH", str(machines.python(tree / "python", python).parent))
        monkeypatch.delenv("VIRTUAL_ENV", raising=False)
        monkeypatch.delenv("CONDA_PREFIX", raising=False)
        variables = {
            "EBROOTGCC": machines.gcc(tree / "a/bin/gcc", "7.3.0").parent.parent,
            "EBROOTCUDA": machines.cuda(tree / "b", nvcc),
            "EBROOTCUDNN": machines.cudnn(tree / "c", cudnn),
            "EBVERSIONCUDA": cuda,
            "EBVERSIONCUDNN": cudnn,
            "LOADEDMODULES": f"GCC/7.3.0:zlib/1.2.11:CUDA/{cuda}:cuDNN/{cudnn}",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return tree

    return run


@pytest.mark.parametrize(
    ("tensorflow", "cuda", "nvcc", "cudnn", "spelt"),
    [
        ("1.14.0", "10.1.243", "10.1.243", "7.6.4.38", {"TF_CUDA_VERSION": "10.1", "TF_CUDNN_VERSION": "7.6.4"}),
        ("2.18.1", "12.6.2", "12.6.77", "9.5.0.50", {"HERMETIC_CUDA_VERSION": "12.6.2"}),
    ],
)
def test_loaded_modules_are_preferred_and_spelt_for_the_release(cli, load, tensorflow, cuda, nvcc, cudnn, spelt):
    tree = load(cuda, nvcc, cudnn, "3.7.2" if tensorflow == "1.14.0" else "3.11.7")
    result = cli("env", "--tf", tensorflow, "--search", tree, "--gpu-arch", "7.0", "--gcc", "7.3", "--json")
    assert spelt.items() <= result.document.items()
    assert cudnn not in result.document.values()
    assert LINE.format(cuda, cudnn) in result.stderr


def test_the_line_is_in_the_json(cli, load, project, tmp_path):
    load("12.2.2", "12.2.140", "8.9.2.26")
    python = machines.environment(tmp_path / "env")
    document = cli("configure", project, "--python", python, "--gcc", "7.3", "--dry-run", "--json").document
    assert document["module_load"] == "module load GCC/7.3.0 CUDA/12.2.2"


def test_a_folder_belongs_to_the_module_that_names_most_of_it():
    modules = loaded_modules({"LOADEDMODULES": "CUDA/12.1.1:cuDNN/8.9.2.26-CUDA-12.1.1"})
    assert [module_providing(Path("/sw", module.name), modules) for module in modules] == modules
