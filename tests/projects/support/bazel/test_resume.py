from dataclasses import replace

import pytest

from kitlock import configure
from kitlock.api.session import BuildSession
from kitlock.formats.bazelrc import Option
from kitlock.planner.context import load_project
from kitlock.projects.support.bazel.resume import LastBuild
from tests import machines, source_trees

FIRST = {"PATH": "/first/bin:/usr/bin", "LD_LIBRARY_PATH": "/first/lib", "LANG": "C"}
SECOND = {"PATH": "/second/bin:/usr/bin", "PYTHONPATH": "/second/python", "LANG": "de_DE"}
OPTIONS = [Option("--copt", "-O2", ".bazelrc"), Option("--jobs", "2", "")]


@pytest.fixture
def tree(tmp_path):
    return source_trees.hermetic_tensorflow(tmp_path.resolve() / "tensorflow")


@pytest.fixture
def plan(tree, on):
    """The plan of a build that has been started."""
    plan = configure(tree, on(cpu=True), dry_run=True).plan
    LastBuild(tree, plan).next(FIRST, OPTIONS).start()
    (tree / "bazel-out").mkdir()
    return plan


def test_another_shell_gets_the_search_paths_of_the_last_build(tree, plan):
    last = LastBuild(tree, plan)
    environ = last.restore_paths(SECOND)
    assert environ == {**FIRST, "LANG": "de_DE"}
    assert last.next(environ, [OPTIONS[0], Option("--jobs", "8", "")]).warnings() == []
    assert "PATH and LD_LIBRARY_PATH and PYTHONPATH" in last.notes(SECOND, environ)[0]
    assert last.notes(FIRST, last.restore_paths(FIRST)) == []


def test_only_a_killed_build_is_resumed_without_a_link_to_its_output(tree, plan):
    (tree / "bazel-out").rmdir()
    assert LastBuild(tree, plan).restore_paths(SECOND)["PATH"] == FIRST["PATH"]
    LastBuild(tree, plan).next(FIRST, OPTIONS).record()
    last = LastBuild(tree, plan)
    assert last.restore_paths(SECOND) == SECOND and last.next(SECOND, []).warnings() == []


def test_a_path_that_lacks_a_needed_program_is_given_up_with_a_warning(tree, plan, tmp_path):
    tool = machines.put(tmp_path / "tools/needed-tool", "#!/bin/sh\n")
    tool.chmod(0o755)
    last = LastBuild(tree, plan)
    environ = last.restore_paths({**FIRST, "PATH": str(tool.parent)}, ["needed-tool"])
    assert environ["PATH"] == str(tool.parent)
    assert last.next(environ, OPTIONS).changes == ("PATH differs",)


def test_only_the_last_compilation_mode_counts(tree, plan):
    opt = Option("--compilation_mode", "opt", ".bazelrc")
    LastBuild(tree, plan).next(FIRST, [opt]).start()
    assert not LastBuild(tree, plan).next(FIRST, [opt, Option("-c", "opt", "")]).changes
    assert "--compilation_mode=dbg is new" in LastBuild(tree, plan).next(FIRST, [opt, Option("-c", "dbg", "")]).changes


def test_the_users_own_rc_file_counts(tree, on, tmp_path):
    options = on({"HOME": str(tmp_path)}, cpu=True)
    BuildSession.prepare(*load_project(tree, options), "build", None).recipe.incremental.start()
    assert not configure(tree, options, dry_run=True).plan.warnings
    machines.put(tmp_path / ".bazelrc", "build --copt=-DX")
    (warning,) = configure(tree, options, dry_run=True).plan.warnings
    assert warning.message.endswith("--copt=-DX is new")


def test_a_change_that_compiles_everything_again_is_named(tree, plan):
    assert LastBuild(tree, plan).next(FIRST, [Option("--copt", "-O3", "")]).changes == (
        "--copt=-O3 is new",
        "--copt=-O2 is gone",
    )
    other = LastBuild(tree, replace(plan, cpu_arch="x86-64-v3"))
    assert other.restore_paths(SECOND) == SECOND
    (warning,) = other.next(SECOND, OPTIONS).warnings()
    assert warning.endswith("since the last build: CPU was not set, and is x86-64-v3")
