import pytest

import kitlock
from tests.stand_in import op

SETUP = """import types
self = types.SimpleNamespace(compiler=types.SimpleNamespace(compiler_so=["gcc"]))
self.compiler.compiler_so.remove('-Wstrict-prototypes')
"""


def test_a_known_fault_in_a_build_file_is_named_and_port_cures_it(folder_with, on_cpu):
    project = folder_with({"setup.py": SETUP, "warpctc_tensorflow/__init__.py": "", "op.cc": op("A")})
    with pytest.raises(kitlock.CommandError) as caught:
        kitlock.run(["python", "setup.py"], project, on_cpu)
    (finding,) = caught.value.findings
    assert finding.cause == "build-file-outdated" and "setup.py:3: removes -Wstrict-prototypes" in finding.fix
    assert kitlock.port(project, write=True).files == (project / "setup.py",)
    kitlock.run(["python", "setup.py"], project)
    assert kitlock.port(project).files == ()
