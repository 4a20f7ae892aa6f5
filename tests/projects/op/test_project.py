import json
import os
from itertools import pairwise

import pytest

from kitlock import ConflictError, InputError, Options, configure
from tests import machines
from tests.machines import put


def compile_commands(project, root, **options):
    configure(project, Options(root=root, **options))
    entries = json.loads((project / "build/compile_commands.json").read_text())
    return {entry["file"].removeprefix(f"{project}/"): entry["arguments"] for entry in entries}


def ninja_file(project):
    return (project / "build/kitlock/build.ninja").read_text()


def test_a_bare_folder_leaves_out_what_is_not_its_own(workstation, project):
    for name in ("kernels/more.cu", "op_test.cc", ".git/x.cc", "build/x.cc", "env/pyvenv.cfg", "env/x.cc", "op.h"):
        put(project / name)
    assert set(compile_commands(project, workstation)) == {"op.cc", "op.cu.cc", "kernels/more.cu"}
    assert set(compile_commands(project, workstation, cpu=True)) == {"op.cc"}


def finds(project, command, header):
    return any(
        (project / "build/kitlock" / folder / header).exists()
        for flag, folder in pairwise(command)
        if flag == "-isystem"
    )


def test_the_flags_follow_the_installed_tensorflow(root, project):
    machines.environment(root / "opt/tf", "2.4.0", cuda="11.0", abi=0)
    machines.cuda(root / "opt/cuda", "11.0.221")
    machines.gcc(root / "usr/bin/gcc", "9.5.0")
    commands = compile_commands(project, root)
    for command in commands.values():
        assert {"-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0", "-DGOOGLE_CUDA=1"} <= set(command)
    assert [flag.rpartition("=")[2] for flag in commands["op.cu.cc"] if "gencode" in flag] == ["sm_35", "compute_35"]
    assert finds(project, commands["op.cc"], "third_party/gpus/cuda/include/cuda.h")


def test_the_header_links_of_an_earlier_tensorflow_are_off_the_path(root, project):
    machines.gcc(root / "usr/bin/gcc", "12.2.0")
    machines.environment(root / "opt/tf", "2.22.0")
    include = machines.site_packages(root / "opt/tf") / "tensorflow/include"
    machines.put(include / "Eigen/Newer")
    assert finds(project, compile_commands(project, root)["op.cc"], "third_party/eigen3/Eigen/Newer")
    machines.put(include / "third_party/eigen3/Eigen/Core")
    machines.cuda(root / "opt/cuda", "12.2.140")
    (project / "kitlock.lock").unlink()
    commands = compile_commands(project, root)
    assert "op.cu.cc" in commands and not finds(project, commands["op.cc"], "third_party/eigen3/Eigen/Newer")


def test_an_old_nvcc_lists_headers_in_a_step_of_its_own(root, project):
    machines.environment(root / "opt/tf", "2.1.0", cuda="10.1")
    machines.cuda(root / "opt/cuda", "10.1.243")
    machines.gcc(root / "usr/bin/gcc", "8.4.0")
    assert "-MMD" not in compile_commands(project, root)["op.cu.cc"]
    assert " -M -MT " in ninja_file(project)


def test_a_linked_library_joins_the_toolchain(workstation, project):
    put(project / "kitlock.toml", 'libraries = ["cudnn", "cublas", "z"]')
    with pytest.raises(ConflictError, match="no cuDNN was found"):
        configure(project, Options(root=workstation, gpu_arch="8.6"))
    machines.cudnn(workstation / "opt/cudnn-8.9-cuda12", "8.9.7")
    machines.cudnn(workstation / "opt/cudnn-9.3-cuda11", "9.3.0")
    configure(project, Options(root=workstation))
    assert all(word in ninja_file(project) for word in ("cudnn-8.9-cuda12/lib64/libcudnn.so", "libcublas.so", "-lz"))
    configure(project, Options(root=workstation, cpu=True))
    assert "cublas" not in ninja_file(project)


def test_a_newer_libstdcxx_only_fills_the_gaps_in_the_systems(workstation, project):
    machines.link(workstation / "usr/lib64/libstdc++.so.6", put(workstation / "usr/lib64/libstdc++.so.6.0.30").name)
    for version, library in (("13.1.0", "6.0.33"), ("11.1.0", "6.0.29")):
        home = machines.gcc(workstation / f"opt/gcc-{version}/bin/gcc", version).parents[1]
        machines.link(home / "lib64/libstdc++.so.6", put(home / f"lib64/libstdc++.so.{library}").name)
    configure(project, Options(root=workstation, pins={"gcc": "13"}))
    assert "usr/lib64/libstdc++.so.6.0.30 -static-libstdc++" in ninja_file(project)
    configure(project, Options(root=workstation, pins={"gcc": "11"}))
    assert "libstdc++" not in ninja_file(project)


def test_a_cpu_only_tensorflow_gets_a_cpu_build(root, project):
    machines.environment(root / "opt/tf", cuda=None)
    machines.cuda(root / "opt/cuda", "12.2.140")
    machines.gcc(root / "usr/bin/gcc", "12.2.0")
    assert "CPU-only" in configure(project, Options(root=root)).plan.reasons["device"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('sources = ["missing/*.cc"]', "matches no source"),
        ('exclude = ["*"]', "no op sources"),
        ('include-dirs = ["nowhere"]', "is not a folder"),
        ('libraries = ["-lm"]', "'libraries' has '-lm'"),
        ('sources = ["*.cu.cc"]\ncpu = true', "only GPU sources"),
    ],
)
def test_settings_that_cannot_be_met(workstation, project, settings, message):
    put(project / "kitlock.toml", settings)
    with pytest.raises(InputError, match=message):
        configure(project, Options(root=workstation))
    assert not (project / "kitlock.lock").exists()


def test_a_bazel_module_is_told_why_bazel_is_not_used(workstation, project):
    machines.put(project / "MODULE.bazel")
    assert any("MODULE.bazel" in note for note in configure(project, Options(root=workstation)).plan.notes)


@pytest.mark.parametrize("settings", ["", 'sources = ["."]'])
def test_skipped_folders_are_reported_if_they_have_sources(workstation, project, tmp_path, settings):
    for name in (
        "ops/dist/x.cc",
        ".old/x.cc",
        ".git/x.cc",
        ".idle/x.txt",
        "env/pyvenv.cfg",
        "env/lib/x.cc",
        "ex/build/x.c",
    ):
        put(project / name)
    (project / "more").symlink_to(put(tmp_path / "elsewhere/x.cc").parent)
    put(project / "kitlock.toml", f'exclude = ["ex"]\n{settings}')
    notes = configure(project, Options(root=workstation)).plan.notes
    assert [note for note in notes if "not searched" in note] == [
        "links to other folders are not searched for sources: more",
        "hidden folders are not searched for sources: .old",
        "build folders and environments are not searched for sources: ops/dist",
    ]


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path)])
def test_a_source_that_is_no_file_is_named(workstation, project, make):
    make(project / "odd.cc")
    with pytest.raises(InputError, match=r"odd\.cc is not a file"):
        configure(project, Options(root=workstation))
    put(project / "kitlock.toml", 'exclude = ["odd.cc"]')
    assert configure(project, Options(root=workstation)).artifacts


def test_without_a_gpu_or_a_request_there_is_one_architecture_with_ptx_and_a_note(workstation, project):
    plan = configure(project, Options(root=workstation)).plan
    assert [arch.form for arch in plan.gpu_archs] == ["compute"]
    assert any("--gpu-arch" in note for note in plan.notes)


def test_nvcc_works_on_several_architectures_at_once(workstation, project):
    configure(project, Options(root=workstation, gpu_arch="7.5,8.6"))
    assert "--threads" in ninja_file(project)
