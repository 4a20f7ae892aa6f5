import sys
import tarfile

import pytest

from kitlock import InputError, backend, new
from kitlock.backend.config import options_from
from tests.machines import link, put


def test_an_sdist_has_the_sources_and_nothing_that_was_built(tmp_path, monkeypatch):
    files = new(tmp_path / "my_op")
    root = tmp_path / "my_op"
    link(root / "my_op/_my_op_ops.so", put(root / "build/kitlock/_my_op_ops.so"))
    for name in ("kitlock.lock", "venv/pyvenv.cfg", ".git/config"):
        put(root / name)
    monkeypatch.chdir(root)
    with tarfile.open(tmp_path / backend.build_sdist(str(tmp_path))) as sdist:
        names = {name.removeprefix("my_op-0.1.0/") for name in sdist.getnames()}
        assert b"Dynamic: Requires-Dist" in sdist.extractfile("my_op-0.1.0/PKG-INFO").read()
    assert names == {str(file.relative_to(root)) for file in files} - {".gitignore"} | {"PKG-INFO"}


def test_settings_become_options(tmp_path):
    options = options_from({"--cuda": "kits/12", "gpu_arch": ["8.0", "9.0"], "offline": ""}, tmp_path)
    assert options.pins == {"python": sys.executable, "cuda": str(tmp_path / "kits/12")}
    assert (options.gpu_arch, options.offline, options.cpu) == ("8.0,9.0", True, False)
    with pytest.raises(InputError) as caught:
        options_from({"gpu-archs": "8.0"}, tmp_path)
    assert "gpu-arch" in caught.value.hint


def test_a_throwaway_python_is_never_built_for_in_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/tmp/build-env-abc123")
    with pytest.raises(InputError) as caught:
        options_from({}, tmp_path)
    assert "-C python=" in caught.value.hint
    assert options_from({"python": "/envs/tf/bin/python"}, tmp_path).pins["python"] == "/envs/tf/bin/python"


def test_pips_isolation_is_seen_through(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/tmp/pip-build-env-x/site")
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    assert options_from({}, tmp_path).environ.keys().isdisjoint(["PYTHONPATH", "PYTHONNOUSERSITE"])


def test_an_error_is_a_message_and_not_a_traceback(tmp_path, monkeypatch, capsys):
    put(tmp_path / "pyproject.toml", '[project]\nname = "x"\nversion = "1"\n')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        backend.build_wheel(str(tmp_path))
    assert "has no Python package x" in capsys.readouterr().err
