import os
import subprocess

import pytest

import kitlock
from kitlock.projects.support.drivers.journal import VARIABLE, Journal
from tests import machines

RECORDER = """[ -z "$CALL" ] || {{ printf '%s\\0' "$@" > "$CALL"; exit; }}\n{}"""


class Drivers:
    """Runs commands in a project's environment. The compilers are mocks that record their arguments."""

    def __init__(self, top, python):
        self.project = top / "project"
        self.toolkit = machines.cuda(top / "cuda-13.0", "13.0.88", archs="75 80 86 90")
        self.gcc = machines.gcc(top / "bin/gcc", "12.2.0")
        self.tensorflow = machines.site_packages(python.parents[1]) / "tensorflow"
        self._python = python
        self._call = top / "call"
        self.journal = Journal(machines.put(top / "journal"))
        for program in (self.gcc, top / "bin/g++", self.toolkit / "bin/nvcc"):
            machines.script(program, RECORDER.format(program.read_text().partition("\n")[2]))

    def prepare(self, files, gpu=False):
        for name, text in files.items():
            machines.put(self.project / name, text)
        pins = {"python": self._python, "gcc": self.gcc, **({"cuda": self.toolkit} if gpu else {})}
        options = kitlock.Options(pins=pins, gpu_arch="sm_86" if gpu else None, cpu=not gpu)
        self.variables = kitlock.environment(self.project, options).variables
        return self

    def __call__(self, *argv, cwd="."):
        """Return the arguments that reach the real compiler."""
        environ = {**os.environ, **self.variables, "CALL": str(self._call), VARIABLE: str(self.journal.path)}
        subprocess.run(argv, cwd=self.project / cwd, env=environ, check=True)
        return self._call.read_text().split("\0")[:-1]

    def changes(self):
        return [change.text for change in self.journal.changes()]


@pytest.fixture
def drivers(tmp_path, small_python):
    return Drivers(tmp_path.resolve(), small_python)
