"""Failed op builds, with a real compiler: the true cause, and a fix that works."""

import os
import shlex
from dataclasses import replace

import pytest

from kitlock import BuildError, ConflictError, Options, build, configure
from tests import machines
from tests.stand_in import commit_all, git, op, wrapper


@pytest.fixture
def failure(folder_with, on_cpu):
    def run(files, options=on_cpu):
        events = []
        with pytest.raises(BuildError) as caught:
            build(folder_with(files), options, listener=events.append)
        caught.value.has_compiled = any(event.text.startswith("compiling") for event in events)
        return caught.value

    return run


@pytest.mark.parametrize(("name", "flags"), [("CXXFLAGS", "-g -fbogus"), ("LDFLAGS", "-Wl,--bogus")])
def test_an_unknown_option_is_traced_to_its_variable(failure, on_cpu, name, flags):
    error = failure({"a.cc": op("A")}, replace(on_cpu, environ={**os.environ, name: flags}))
    assert [finding.summary.split()[0] for finding in error.findings] == [name]


def test_only_the_first_error_is_shown(failure):
    mistakes = "".join(f"int x{number} = mistake{number};\n" for number in range(40))
    error = failure({"a.cc": op("A", mistakes), "b.cc": "int f() {}\nint y = other;"})
    assert error.details.count(": error:") == 1 and len(error.details.splitlines()) < 16
    assert "more errors" in error.details and "mistake39" in error.log.read_text()


def test_every_missing_header_is_named_before_any_compile(failure):
    sources = {
        "a.cc": op("A", "#include <glm/no_such.hpp>"),
        "b.cc": '#include "gen/options.pb.h"\n#include <nobodys.h>',
    }
    error = failure({**sources, "proto/options.proto": ""})
    system, generated, unknown = sorted(error.findings, key=lambda finding: finding.evidence)
    assert not error.has_compiled
    assert system.evidence == "a.cc:3 includes glm/no_such.hpp" and "glm" in system.fix
    assert "protoc" in generated.fix and "options.proto" in generated.summary
    assert unknown.evidence == "b.cc:2 includes nobodys.h"


def test_a_header_under_an_unknown_condition_is_left_to_the_compiler(failure, folder_with, on_cpu):
    assert build(folder_with({"a.cc": op("A", "#ifdef RARE\n#include <nobodys.h>\n#endif")}), on_cpu).proofs
    error = failure({"a.cc": op("A", "#ifndef RARE\n#include <nobodys.h>\n#endif")})
    assert error.has_compiled and error.findings[0].evidence == "a.cc:4 includes nobodys.h"


def test_a_submodule_that_is_not_checked_out(folder_with, on_cpu, tmp_path):
    library = commit_all(folder_with({"include/dep.h": "#define DEP 1\n"}, "dep"))
    origin = commit_all(folder_with({"a.cc": op("A", '#include "dep.h"\nint x = DEP;')}, "origin"))
    local = ("-c", "protocol.file.allow=always")
    git(origin, *local, "submodule", "add", library, "third_party/dep")
    git(commit_all(origin), "clone", ".", tmp_path / "clone")
    with pytest.raises(BuildError) as caught:
        build(tmp_path / "clone", on_cpu)
    (finding,) = caught.value.findings
    assert finding.cause == "submodule-missing"
    git(tmp_path, *local, *shlex.split(finding.fix, comments=True)[1:])
    assert build(tmp_path / "clone", on_cpu).proofs


def test_settings_that_lack_a_folder_or_a_source_are_told_which(failure):
    files = {"a.cc": op("A", '#include "own.h"\nint x = ns::helper();'), "inc/own.h": "namespace ns { int helper(); }"}
    files["lib/helper.cc"] = "namespace ns { int helper() { return 1; } }"
    assert 'Add "inc" to include-dirs' in failure({**files, "kitlock.toml": 'sources = "a.cc"'}).findings[0].fix
    assert 'Add "lib/helper.cc"' in failure({"kitlock.toml": 'sources = "a.cc"\ninclude-dirs = "inc"'}).findings[0].fix


def test_a_define_that_only_the_projects_own_build_knows(failure):
    (finding,) = failure({"a.cc": op("A", "int x = TILE;"), "make.py": 'flags = "-DTILE=" + str(args.tile)'}).findings
    assert finding.cause == "define-missing" and finding.evidence.startswith("make.py:1 has -DTILE=")


@pytest.mark.parametrize(
    ("requirement", "is_named"),
    [
        ("tensorflow-gpu==1.4.*", True),
        ("tensorflow >= 2.11, <2.12", True),
        ("tensorflow>=2", False),
        ("# tensorflow<2", False),
    ],
)
def test_an_unknown_error_names_the_release_that_the_project_asks_for(failure, requirement, is_named):
    error = failure({"a.cc": op("A", "int x = mistake;"), "requirements.txt": f"numpy\n{requirement}\n"})
    assert [finding.evidence for finding in error.findings] == (["requirements.txt:2"] if is_named else [])


def test_two_definitions_and_a_missing_library(failure):
    files = {"a.cc": op("A", "int twice = 1;"), "b.cc": "int twice = 2;"}
    assert failure(files).findings[0].cause == "duplicate-symbol"
    (finding,) = failure({"b.cc": "", "kitlock.toml": 'libraries = "nobodys"'}).findings
    assert finding.summary == "the linker does not find libnobodys"


@pytest.mark.parametrize(
    "files",
    [
        {"a.cc": op("A", "void launch(); auto p = launch;"), "a_g.cu": "void launch() {}"},
        {"a.cc": op("A", "#include <thrust/no_such.h>")},
    ],
)
def test_a_cpu_build_of_code_that_needs_the_toolkit_is_offered_a_gpu_build(failure, on_cpu, tmp_path, files):
    machines.cuda(tmp_path / "toolkits/cuda", "13.0.88")
    (finding,) = failure(files, replace(on_cpu, search=[tmp_path / "toolkits"])).findings
    assert finding.cause == "cuda-not-found"
    assert finding.fix.startswith("kitlock build") and "--gpu-arch" in finding.fix and "--cpu" not in finding.fix


def test_a_toolkit_header_asks_for_a_gpu_build_or_for_the_toolkit(root, folder_with):
    machines.environment(root / "opt/tf")
    machines.gcc(root / "usr/bin/gcc", "12.2.0")
    project = folder_with({"a.cc": op("A", "#include <thrust/no_such.h>")})
    with pytest.raises(ConflictError) as caught:
        configure(project, Options(root=root))
    assert [fix.install for fix in caught.value.conflict.fixes] == [True]
    machines.cuda(root / "opt/cuda", "12.2.140")
    assert configure(project, Options(root=root)).plan.reasons["device"] == "a.cc includes thrust/no_such.h"


def test_a_cpu_build_makes_the_libraries_that_it_can(folder_with, on_cpu):
    files = {"a/a.cc": op("A"), "a/a.py": wrapper("a.so"), "b/b.cu": op("B"), "b/b.py": wrapper("b.so")}
    result = build(folder_with(files), on_cpu)
    assert [path.name for path in result.artifacts] == ["a.so"]
    assert any(warning.message.startswith("b is not built") for warning in result.plan.warnings)


def test_what_cannot_be_ported_is_listed_in_full_before_any_compile(failure, on_cpu, tmp_path):
    toolkit = machines.cuda(tmp_path / "cuda", "13.0.88")
    kernel = "texture<float, 2> first;\n// texture<float> not_this;\ntexture<int, 1> second;\n"
    options = replace(on_cpu, cpu=False, pins={**on_cpu.pins, "cuda": toolkit})
    error = failure({"a.cc": op("A"), "a.cu": kernel}, options)
    (finding,) = error.findings
    assert not error.has_compiled and finding.cause == "cuda-version-mismatch"
    assert "a.cu:1:" in finding.fix and "a.cu:3:" in finding.fix and "a.cu:2" not in finding.fix
    assert "cudaCreateTextureObject" in finding.fix and "CUDA 11.8" in finding.fix


def test_system_headers_prefer_the_systems_compiler(workstation, folder_with):
    machines.gcc(workstation / "opt/gcc-15/bin/gcc", "15.1.0")
    for source, expected in (("", "opt/gcc-15/bin/gcc"), ("#include <fftw3.h>", "usr/bin/gcc-14")):
        plan = configure(folder_with({"a.cc": op("A", source)}), Options(root=workstation), dry_run=True).plan
        assert plan.selected["gcc"].path == workstation / expected
