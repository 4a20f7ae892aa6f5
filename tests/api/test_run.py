"""`run`, with the real gcc and make against the stand-in for TensorFlow."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

import kitlock
from tests import machines
from tests.stand_in import commit_all, git, op

OLD_OP = """#include "tensorflow/core/kernels/bounds_check.h"
#include "../value.h"
static_assert(__cplusplus == 201703L && _GLIBCXX_USE_CXX11_ABI, "");
static auto status = tensorflow::Status::OK();
extern "C" int helper();
extern "C" int value() { return VALUE + helper() + sizeof(TEXT); }
"""
MAKEFILE = r"""
CXXFLAGS = -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -fPIC -MMD '-DTEXT="a $$b"' -I/old/tensorflow/include
op.so: src/op.o helper.o
	g++ -shared $^ -o $@ -ltensorflow_framework
-include src/op.d
"""
STALE = {
    "Makefile": MAKEFILE,
    "src/op.cc": op("Old", OLD_OP),
    "value.h": "#define VALUE 100\n",
    "helper.cc": 'static_assert(__cplusplus == 201103L, "");\nextern "C" int helper() { return 10; }\n',
}


def value_in(library, small_python):
    ctypes.CDLL(machines.site_packages(small_python.parents[1]) / "tensorflow/libtensorflow_framework.so.2")
    copy = library.with_name(f".{os.urandom(4).hex()}")
    copy.write_bytes(library.read_bytes())
    return ctypes.CDLL(copy).value()


def command_line(options, *words):
    return [sys.executable, "-m", "kitlock", "run", *options.to_argv(), *words]


def test_a_stale_makefile_builds_unedited_and_follows_edits(folder_with, on_cpu, small_python):
    project = commit_all(folder_with(STALE, 'it\'s a "$project"'))
    result = kitlock.run(["make", "-j2"], project, on_cpu)
    assert [(proof.artifact, proof.ops) for proof in result.proofs] == [(project / "op.so", {"Old": ()})]
    assert value_in(project / "op.so", small_python) == 115
    assert {file.name for change in result.changes for file in change.files} == {"op.cc", "op.so"}
    assert git(project, "diff") == "" and not (project / "build").exists()
    assert "/tmp/kitlock." not in (project / "src/op.d").read_text()


def test_editing_a_ported_header_rebuilds(folder_with, on_cpu, small_python):
    project = folder_with(STALE)
    kitlock.run(["make"], project, on_cpu)
    assert kitlock.run(["make"], project).artifacts == ()
    machines.put(project / "value.h", "#define VALUE 200\n")
    assert kitlock.run(["make"], project).artifacts == (project / "op.so",)
    assert value_in(project / "op.so", small_python) == 215


def test_run_and_build_keep_one_lock(folder_with, on_cpu, tmp_path):
    project = folder_with({"op.cc": op("A"), "CMakeLists.txt": "project(a)\n", "build/CMakeCache.txt": ""})
    cmake = machines.cmake(tmp_path / "tools/cmake", "3.25.1")
    kitlock.configure(project, on_cpu)
    kitlock.run(["true"], project, kitlock.Options(locked=True))

    kitlock.run(["cmake"], project / "build", kitlock.Options(pins={"cmake": cmake}))
    lock = (project / "kitlock.lock").read_text()
    assert str(cmake) in lock and not (project / "build/kitlock.lock").exists()
    kitlock.configure(project)
    assert (project / "kitlock.lock").read_text() == lock


def test_a_library_that_does_not_load_fails_the_run(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A", "int nowhere(); int value = nowhere();")})
    with pytest.raises(kitlock.BuildError, match="does not load") as caught:
        kitlock.run(["sh", "-c", "g++ -shared -fPIC op.cc -o .tmp && mv .tmp op.so"], project, on_cpu)
    assert caught.value.exit_code == 1 and "_Z7nowherev" in caught.value.details


def test_a_failure_is_explained_with_this_command_in_its_fix(folder_with, on_cpu):
    message = "g++: fatal error: Killed signal terminated program cc1plus"
    project = folder_with({"Makefile": f"all:\n\t@echo '{message}' >&2; exit 1\n"})
    with pytest.raises(kitlock.CommandError) as caught:
        kitlock.run(["make", "all"], project, on_cpu)
    (finding,) = caught.value.findings
    assert (caught.value.exit_code, finding.cause) == (2, "out-of-memory")
    assert finding.fix.startswith("kitlock run --python") and " -- make all -j " in finding.fix
    assert "Bazel" not in finding.fix


def test_a_fixed_path_is_named_with_its_line(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A"), "compile.sh": "set -e\n/opt/gcc-4.8/bin/g++ -shared op.cc -o op.so\n"})
    events = []
    with pytest.raises(kitlock.CommandError) as caught:
        kitlock.run(["sh", "compile.sh"], project, on_cpu, listener=events.append)
    assert "compile.sh:2" in events[0].plan.warnings[-1].message
    assert [finding.cause for finding in caught.value.findings] == ["fixed-path"]
    kitlock.port(project, write=True)
    assert kitlock.run(["sh", "compile.sh"], project).artifacts == (project / "op.so",)


def test_a_cmake_folder_with_another_compiler_gets_a_warning(folder_with, on_cpu):
    project = folder_with({"out/CMakeCache.txt": "CMAKE_CXX_COMPILER:FILEPATH=/usr/bin/c++\n"})
    plan = kitlock.run(["make", "-C", "out"], project, on_cpu, dry_run=True).plan
    assert "CMakeCache.txt keeps the compiler /usr/bin/c++" in plan.warnings[-1].message


@pytest.mark.parametrize(
    ("name", "status", "hint"),
    [("no-such-program", 127, ""), ("make all", 127, "sh -c 'make all'"), ("./a.sh", 126, "bash ./a.sh")],
)
def test_a_command_that_cannot_start_says_why(folder_with, on_cpu, name, status, hint):
    with pytest.raises(kitlock.CommandError, match=name) as caught:
        kitlock.run([name], folder_with({"a.sh": "true\n"}), on_cpu)
    assert caught.value.exit_code == status and hint in caught.value.hint


def test_the_command_has_its_arguments_streams_and_status_in_any_folder(tmp_path, on_cpu):
    words = ["a b", "'\"", "$HOME", "--json", "-v", ""]
    script = 'printf "%s|" "$@" "$(cat)"; echo complaint >&2; exit 7'
    argv = command_line(on_cpu, "--", "sh", "-c", script, "sh", *words)
    run = subprocess.run(argv, cwd=tmp_path, input="input", capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (7, "|".join([*words, "input|"]))
    assert "complaint" in run.stderr and os.listdir(tmp_path) == ["kitlock.lock"]

    # Without a command there is a shell, and its variables are those of `env`.
    program = "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    environ = {**os.environ, "SHELL": "/bin/sh"}
    run = subprocess.run(command_line(on_cpu), cwd=tmp_path, input=program, env=environ, capture_output=True, text=True)
    variables = kitlock.environment(tmp_path, replace(on_cpu, environ=environ)).variables
    assert variables.items() <= json.loads(run.stdout).items()


def test_an_interrupt_is_reported_and_leaves_no_process(tmp_path, on_cpu):
    argv = command_line(on_cpu, "--json", "--", "sh", "-c", "sleep 600 & echo started $!; wait")
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        child = psutil.Process(int(next(line for line in run.stderr if line.startswith("started")).split()[1]))
        run.send_signal(signal.SIGTERM)
        document = json.loads(run.stdout.read())
    assert (run.returncode, document["error"]["message"]) == (143, "sh was interrupted by SIGTERM")
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_a_toolkit_that_was_asked_for_stays_for_the_next_command(folder_with, on_cpu, tmp_path):
    project = folder_with({"op.cc": op("A")})
    toolkit = machines.cuda(tmp_path / "cuda", "13.0.88")
    assert kitlock.run(
        ["true"], project, replace(on_cpu, pins={**on_cpu.pins, "cuda": toolkit}, cpu=False)
    ).plan.uses_gpu
    assert kitlock.run(["true"], project).plan.selected["cuda"].path == toolkit
    assert kitlock.configure(project).plan.uses_gpu
    assert not kitlock.configure(project, kitlock.Options(cpu=True)).plan.uses_gpu


def test_a_script_that_ignores_a_failed_compiler_gets_a_warning(folder_with, on_cpu):
    script = "g++ -shared -fPIC op.cc -o op.so $1 || g++ -shared -fPIC op.cc -o op.so $2\necho done\n"
    project = folder_with({"op.cc": op("A"), "compile.sh": script})

    def run(*flags):
        events = []
        result = kitlock.run(["sh", "compile.sh", *flags], project, on_cpu, listener=events.append)
        return result.artifacts, [event.text for event in events if event.kind == "warning"]

    assert run("-bad") == ((project / "op.so",), [])
    artifacts, (warning,) = run("-bad", "-bad")
    assert artifacts == () and warning.startswith("sh exited with status 0, but the compiler failed on op.cc")


def test_a_cache_with_a_space_in_its_path_does_not_split_the_compilers_name(folder_with, on_cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("KITLOCK_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    project = folder_with({"op.cc": op("A"), "Makefile": "op.so:\n\t$(CXX) -shared -fPIC op.cc -o op.so\n"})
    assert kitlock.run(["make"], project, on_cpu).artifacts == (project / "op.so",)


def test_a_build_file_may_expect_tensorflows_library_without_a_version(folder_with, on_cpu):
    makefile = (
        "op.so: op.cc $(TF_LIB)/libtensorflow_framework.so\n\tg++ -shared -fPIC $^ -o $@\n\techo $(MAKEFLAGS) done\n"
    )
    cmake = "FIND_LIBRARY(FRAMEWORK tensorflow_framework)\n"
    project = folder_with({"op.cc": op("A"), "Makefile": makefile, "CMakeLists.txt": cmake})
    assert kitlock.run(["make"], project, on_cpu).artifacts == (project / "op.so",)

    variables = kitlock.environment(
        project, replace(on_cpu, environ={**os.environ, "CMAKE_LIBRARY_PATH": "/a"})
    ).variables
    own, added = variables["CMAKE_LIBRARY_PATH"].split(":")
    assert own == "/a" and os.readlink(f"{added}/libtensorflow_framework.so").endswith("_framework.so.2")
    again = kitlock.environment(project, replace(on_cpu, environ={**os.environ, **variables})).variables
    assert all(again[name] == variables[name] for name in ("CMAKE_LIBRARY_PATH", "GNUMAKEFLAGS"))


def test_a_library_that_is_gone_is_said_to_be_unchecked(folder_with, on_cpu):
    events = []
    script = "g++ -shared -fPIC op.cc -o op.so -Wl,-ltensorflow_framework && rm op.so"
    kitlock.run(["sh", "-c", script], folder_with({"op.cc": op("A")}), on_cpu, listener=events.append)
    assert events[-1].text.startswith("op.so could not be checked")
