import shutil

import pytest

from kitlock import build, port
from tests import machines
from tests.machines import put
from tests.stand_in import commit_all, git, wrapper

OLD = (
    b'\xef\xbb\xbf// caf\xe9: Status::OK()\r\n#include "tensorflow/core/framework/op.h"\r\n'
    b'#include "tensorflow/core/kernels/bounds_check.h"\r\nREGISTER_OP("A");\r\n'
    b"auto status = tensorflow::Status::OK();"
)
SHAPES = wrapper("a.so", "@tf.RegisterShape('A')\ndef shape(op):\n    return []\n\n\nprint 'kept'")


@pytest.fixture
def old_project(folder_with):
    root = folder_with({"py/use.py": SHAPES}, "repository/sub folder")
    put(root / "my ops/a.cc").write_bytes(OLD)
    (root / "my ops/a.cc").chmod(0o750)
    commit_all(root.parent)
    return root


def contents(root):
    return [(root / name).read_bytes() for name in ("my ops/a.cc", "py/use.py")]


def test_the_diff_and_write_make_the_same_changes_and_keep_the_rest(old_project, on_cpu, cli):
    flags = [old_project, *on_cpu.to_argv()]
    diff = cli("port", *flags).stdout_bytes
    assert git(old_project, "status", "--porcelain") == ""
    copy = shutil.copytree(old_project.parent, old_project.parents[1] / "copy") / old_project.name
    git(copy, "apply", input=diff)

    assert cli("port", *flags, "--write", "--dry-run").stdout_bytes == diff
    assert cli("port", *flags, "--write", "--json").document["places"] == 3
    source, python = contents(old_project)
    assert [source, python] == contents(copy)
    assert source.startswith(OLD[:60]) and source.count(b"\n") == source.count(b"\r\n") and b"OkStatus" in source
    assert b"@tf.RegisterShape" not in python and b"print 'kept'" in python
    assert (old_project / "my ops/a.cc").stat().st_mode & 0o777 == 0o750

    assert port(old_project, on_cpu).diff == b""
    put(old_project / "kitlock.toml", "port = false")
    assert build(old_project, on_cpu).proofs[0].ops == {"A": ()}


SCRIPT = b"# caf\xe9\r\n/opt/cuda-8.0/bin/nvcc -c a.cu\r\n"


@pytest.mark.parametrize("sources", [{"a.cc": ""}, {}])
def test_a_fixed_path_is_edited_with_or_without_op_sources(folder_with, on_cpu, sources):
    root = folder_with({"notes.txt": "", **sources})
    script = put(root / "compile.sh")
    script.write_bytes(SCRIPT)
    script.chmod(0o750)
    commit_all(root)
    git(root, "apply", "--check", input=port(root, on_cpu, write=False).diff)
    assert port(root, on_cpu, write=True).files == (script,)
    assert script.read_bytes() == b"# caf\xe9\r\n${NVCC:-/opt/cuda-8.0/bin/nvcc} -c a.cu\r\n"
    assert script.stat().st_mode & 0o777 == 0o750


def test_a_wrapper_gets_edits_of_both_kinds(folder_with, on_cpu):
    root = folder_with({"a.cc": "", "use.py": f"os.system('g++-5 -c a.cc')\n{SHAPES}"})
    port(root, on_cpu, write=True)
    text = (root / "use.py").read_text()
    assert text.startswith("os.system('g++ -c a.cc')\n") and "@tf.RegisterShape" not in text


def test_what_cannot_be_ported_is_listed_and_fails(workstation, folder_with, cli):
    machines.cuda(workstation / "opt/cuda-11.8", "11.8.89")
    root = folder_with({"a.cc": "", "a.cu": "texture<float, 1> table;\n"})
    result = cli("port", root, "--root", workstation, "--json")
    (finding,) = result.document["findings"]
    assert result.exit_code == 1 and "a.cu:1:" in finding["fix"]
    assert finding["fix"].startswith(f"kitlock build {root} --cuda '<=11.8'")
    assert cli("port", root, "--root", workstation, "--cuda", "<=11.8").exit_code == 0


def test_a_file_outside_the_project_is_left_alone(folder_with, on_cpu):
    top = folder_with({"ops/a.cc": '#include "../common.h"'})
    put(top / "common.h").write_bytes(OLD)
    events = []
    assert port(top / "ops", on_cpu, write=True, listener=events.append).files == ()
    assert (top / "common.h").read_bytes() == OLD and any("outside the project" in event.text for event in events)
