"""Which build `build` drives, and with what. The commands are planned here, and run in tests/real."""

import os
from dataclasses import replace

import pytest

import kitlock
from tests import machines
from tests.stand_in import op

GENERATED = {
    "CMakeLists.txt": "project(a CXX)\nconfigure_file(size.h.in size.h)\nadd_library(a SHARED op.cc)\n",
    "size.h.in": "#define SIZE 1\n",
    "op.cc": op("A", '#include "size.h"'),
}
HOROVOD = {"setup.py": "", "horovod/tensorflow/mpi_ops.cc": "", "horovod/kernels.cu": ""}


@pytest.fixture
def options(on_cpu, tmp_path):
    return replace(on_cpu, pins={**on_cpu.pins, "cmake": machines.cmake(tmp_path / "tools/cmake", "3.25.1")})


def test_generated_code_makes_build_drive_cmake_and_say_why(folder_with, options):
    arguments = ["-DFAST=ON", "-j", "3", "-D", "B=a b", "--target", "a"]
    result = kitlock.build(folder_with(GENERATED), options, arguments=arguments, dry_run=True)
    configure, build = result.commands
    assert result.project == "cmake" and "size.h" in result.plan.notes[-1]
    assert configure[-4:] == ("-DFAST=ON", "-D", "B=a b", str(result.directory))
    assert build[1:] == ("--build", ".", "--target", "a", "--", "-j3")


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ('build-system = "kitlock"', "op"),
        ('defines = ["SIZE=2"]', "op"),
        ('build_system = "Make"', "make"),
        ('build-system = "setup.py"', "setuptools"),
    ],
)
def test_the_settings_overrule_the_choice(folder_with, on_cpu, settings, kind):
    project = folder_with({**GENERATED, "Makefile": "", "setup.py": "", "kitlock.toml": settings})
    assert kitlock.configure(project, on_cpu, dry_run=True).project == kind


@pytest.mark.parametrize(("name", "message"), [("cmak", "cannot be 'cmak'"), ("make", "has no Makefile")])
def test_a_wrong_build_system_is_refused(folder_with, on_cpu, name, message):
    with pytest.raises(kitlock.InputError, match=message):
        kitlock.build(folder_with({**GENERATED, "kitlock.toml": f'build-system = "{name}"'}), on_cpu)


def test_make_is_driven_and_builds_everything_again_for_another_toolchain(folder_with, on_cpu):
    makefile = "op.so: op.cc\n\t$(CXX) -std=c++11 -shared -fPIC op.cc -o op.so\n"
    project = folder_with({"op.cc": op("A"), "Makefile": makefile, "kitlock.toml": 'build-system = "make"'})
    machines.put(project / "op.so", "stale, and newer than its source")
    first = kitlock.build(project, on_cpu)
    second = kitlock.build(project)
    assert first.proofs[0].ops == {"A": ()} and first.changes
    assert second.artifacts == first.artifacts and not second.changes


def test_a_known_project_gets_its_variables_and_keeps_the_users(folder_with, options, tmp_path):
    project = folder_with(HOROVOD)
    pins = {**options.pins, "mpi": machines.mpi(tmp_path / "mpi", "4.1.5")}
    environ = {**os.environ, "HOROVOD_WITH_PYTORCH": "1"}
    found = kitlock.environment(project, replace(options, pins=pins, environ=environ))
    assert {name: value for name, value in found.variables.items() if name.startswith("HOROVOD")} == {
        "HOROVOD_WITH_TENSORFLOW": "1",
        "HOROVOD_WITHOUT_MXNET": "1",
        "HOROVOD_WITH_MPI": "1",
    }
    assert found.variables["OMPI_CXX"] == found.variables["CXX"] and "bdist_wheel" in found.command


def test_a_known_projects_limits_bind_also_where_a_command_only_names_it(tmp_path, options):
    old = replace(options, pins={**options.pins, "gcc": machines.gcc(tmp_path / "old/gcc", "7.5.0")})
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(kitlock.ConflictError) as caught:
        kitlock.run(["pip", "wheel", "horovod[tensorflow]==0.28.1"], empty, old, dry_run=True)
    assert any("Horovod" in finding.source for side in caught.value.conflict.sides for finding in side.findings)


def test_init_does_not_change_which_build_is_driven(folder_with, options):
    project = folder_with(GENERATED)
    assert 'build-system = "cmake"' in kitlock.init(project).text
    assert kitlock.configure(project, options, dry_run=True).project == "cmake"
