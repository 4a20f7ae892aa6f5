"""What the real gcc makes of the options that Bazel would read. `tests/real` checks that order against Bazel."""

import platform
import shlex
import subprocess

import pytest

from kitlock import InputError, Options, configure, environment
from kitlock.formats import bazelrc
from kitlock.knowledge import processors
from tests import machines, source_trees
from tests.machines import put
from tests.projects.java.test_project import java_tree

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="gcc has to know x86-64")

AVX_CONFIG = "build:avx_linux --copt=-mavx --host_copt=-mavx\ncommon:avx_linux --copt=-mf16c\n"
V2 = processors.sets_of_level("x86-64-v2")
NEHALEM = "flags : pni ssse3 cx16 sse4_1 lahf_lm sse4_2 popcnt\n"


def sets(options, *names):
    flags = [option.value for name in names or ("--copt", "--cxxopt") for option in options if option.name == name]
    output = subprocess.check_output(["gcc", *flags, "-dM", "-E", "-x", "c++", "/dev/null"], text=True)
    return processors.sets_in_macros(output.split())


def read(workspace, *arguments, name=".bazelrc"):
    return bazelrc.resolve_options(bazelrc.read(workspace / name, workspace), "linux", arguments)


@pytest.fixture
def tree(tmp_path):
    tree = source_trees.hermetic_tensorflow(tmp_path.resolve() / "tensorflow")
    put(tree / ".bazelrc", f"{AVX_CONFIG}{source_trees.HERMETIC_RC}build:release --config=avx_linux --copt=-mavx2\n")
    return tree


def test_a_flag_for_some_files_gets_a_note_whatever_the_levels_spelling(tree, on):
    put(tree / ".bazelrc", "build --per_file_copt=.*@-O1,-mavx\n")
    notes = configure(tree, on(cpu=True, cpu_arch="x86_64_v2"), dry_run=True).plan.notes
    assert "-mavx in a --per_file_copt of .bazelrc goes beyond cpu-arch" in notes


def test_a_config_cannot_bring_avx_back_and_the_lock_keeps_the_choice(tree, on):
    configure(tree, on(cpu=True))
    assert "opt=-m" not in (tree / ".tf_configure.bazelrc").read_text()
    assert "avx2" in sets(read(tree, "--config=release"))

    configure(tree, on(cpu=True, cpu_arch="x86-64-v2"))
    assert configure(tree, on()).plan.cpu_arch == "x86-64-v2"
    for arguments in ([], ["--config=release"]):
        options = read(tree, *arguments)
        assert sets(options) == sets(options, "--copt", "--conlyopt") == V2
        assert sets(options, "--host_copt") == ()
    assert not any("-mno-" in option.value for option in read(tree)), "nothing is undone that is not there"


def test_the_users_own_rc_files_are_overridden_with_a_note(tree, on, tmp_path):
    put(tree / ".bazelrc.user", "build --copt=-march=haswell --copt=-mfma\n")
    put(tmp_path / "home/.bazelrc", "build --copt -mavx2\n")
    plan = configure(tree, on({"HOME": str(tmp_path / "home")}, cpu=True, cpu_arch="x86-64-v2")).plan
    assert sets(read(tree, "--copt=-mavx2")) == V2
    assert {"cpu-arch overrides -mfma from .bazelrc.user", "cpu-arch overrides -mavx2 from ~/.bazelrc"} <= {*plan.notes}


@pytest.mark.parametrize("version", ["1.14", "2.19"])
@pytest.mark.parametrize("own_flags", [{}, {"CC_OPT_FLAGS": "-mavx2 -O3"}])
def test_without_a_checkout_the_variables_and_the_command_have_it(on, version, own_flags):
    found = environment(options=on(own_flags, cpu=True, cpu_arch="x86-64-v2"), tensorflow=version)
    opt_flags = found.variables["CC_OPT_FLAGS"].split()
    assert sets([bazelrc.Option("--copt", flag, "") for flag in opt_flags]) == V2
    assert ("-O3" in opt_flags) == bool(own_flags)

    script_lines = [bazelrc.Line("build:opt", (f"--copt={flag}", f"--host_copt={flag}")) for flag in opt_flags]
    words = shlex.split(found.command.partition(" build ")[2].replace("\\\n", " "))
    options = bazelrc.resolve_options(script_lines, "linux", words)
    assert (sets(options), sets(options, "--host_copt")) == (V2, ())


def test_tools_are_built_for_this_machine_when_the_product_is_not(tree, on, lab):
    put(lab / "proc/cpuinfo", NEHALEM)
    put(tree / ".bazelrc", f"build:linux --distinct_host_configuration=false\n{source_trees.HERMETIC_RC}")
    for name, distinct in (("x86-64-v2", "false"), ("x86-64-v3", "true")):
        configure(tree, on(cpu=True, cpu_arch=name))
        assert [option.value for option in read(tree) if "distinct" in option.name][-1] == distinct


def test_native_is_keyed_by_the_processor_and_refused_with_remote_workers(tree, on, lab):
    def compile_flags(cpuinfo):
        put(lab / "proc/cpuinfo", cpuinfo)
        configure(tree, on(cpu=True, cpu_arch="native"))
        return [option.value for option in read(tree) if option.name == "--copt"]

    first = compile_flags(NEHALEM)
    assert "-march=native" in first and first == compile_flags(NEHALEM) != compile_flags("flags : pni\n")
    put(tree / "kitlock.toml", 'remote-executor = "grpc://127.0.0.1:1"')
    with pytest.raises(InputError, match="remote worker"):
        configure(tree, on())


def test_java_overrides_the_flags_of_its_build_script(tmp_path, on):
    module = java_tree(tmp_path.resolve() / "java", "2.10.1")
    given = ["--copt=-msse4.1", "--copt=-msse4.2", "--copt=-mavx"]
    put(module / "build.sh", f'FLAGS="{" ".join(given)} `#--copt=-mavx2`"\n')
    for name in ("x86-64", "x86-64-v2", "x86-64-v3"):
        plan = configure(module, on(cpu=True, cpu_arch=name)).plan
        assert sets(read(module, *given, name="tensorflow.bazelrc")) == processors.sets_of_level(name)
        assert not any("avx2" in note for note in plan.notes)


def test_an_op_workspace_overrides_what_its_configure_script_left(tmp_path, workstation):
    machines.bazel(workstation / "usr/bin/bazel", "6.5.0")
    workspace = source_trees.bazel_ops(tmp_path.resolve() / "ops")
    put(workspace / ".bazelrc", "build --copt=-mavx\n")
    for name in ("x86-64-v4", "x86-64-v2"):
        plan = configure(workspace, Options(root=workstation, cpu=True, cpu_arch=name)).plan
        assert sets(read(workspace)) == processors.sets_of_level(name)
    assert [note for note in plan.notes if "overrides" in note] == ["cpu-arch overrides -mavx from .bazelrc"]
