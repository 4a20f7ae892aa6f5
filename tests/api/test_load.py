"""`load` in a real interpreter, with a real compiler and the stand-in for TensorFlow."""

import os
import subprocess
import sys
import sysconfig

import ninja
import pytest

import kitlock
from kitlock import InputError, Options, load
from tests.machines import put
from tests.stand_in import op

PROGRAM = """
import kitlock, shutil
options = kitlock.Options(pins={"gcc": shutil.which("gcc")}, cpu=True)
first = kitlock.load("a.cc", options, defines="VALUE=1")
print(first.value(), kitlock.load(["a.cc"], options, defines=["VALUE=1"]) is first)
for defines in ("VALUE=2", "VALUE=mistake"):
    try:
        kitlock.load("a.cc", options, defines=defines)
    except kitlock.BuildError as error:
        print(error)
"""
FOR_A_NEWER_PROCESSOR = """
import kitlock, kitlock.discovery.host, shutil
kitlock.discovery.host.instruction_sets = lambda machine, is_macos: ()
kitlock.load("a.cc", kitlock.Options(pins={"gcc": shutil.which("gcc")}, cpu=True, cpu_arch="haswell"))
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="gcc has to know haswell")
def test_a_library_that_would_end_the_process_is_not_loaded(small_python, tmp_path):
    put(tmp_path / "a.cc", op("A", "int dies = (__builtin_trap(), 0);"))
    own_packages = [os.path.dirname(os.path.dirname(kitlock.__file__)), sysconfig.get_path("purelib")]
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join(own_packages)}
    program = f"import ninja; ninja.BIN_DIR = {ninja.BIN_DIR!r}{FOR_A_NEWER_PROCESSOR}"
    run = subprocess.run([small_python, "-c", program], cwd=tmp_path, env=environ, text=True, capture_output=True)
    assert run.returncode == 1 and "InputError: this processor cannot run cpu-arch haswell" in run.stderr


def test_a_library_is_loaded_once_and_errors_carry_their_details(small_python, tmp_path):
    put(tmp_path / "a.cc", op("A", 'extern "C" int value() { return VALUE; }'))
    own_packages = [os.path.dirname(os.path.dirname(kitlock.__file__)), sysconfig.get_path("purelib")]
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join(own_packages)}
    setup = f"import ninja; ninja.BIN_DIR = {ninja.BIN_DIR!r}"
    output = subprocess.check_output([small_python, "-c", setup + PROGRAM], cwd=tmp_path, env=environ, text=True)
    assert output.startswith("1 True\n")
    assert "already loaded another build of the op A" in output
    assert "mistake" in output
    assert [path.name for path in tmp_path.iterdir()] == ["a.cc"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": []}, "no source"),
        ({"sources": "missing.cc"}, "no such file"),
        ({"sources": ".", "defines": {"A": "1"}}, "takes a list"),
        ({"sources": ".", "options": Options(pins={"python": sys.executable})}, "no Python pin"),
    ],
)
def test_arguments_that_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)
