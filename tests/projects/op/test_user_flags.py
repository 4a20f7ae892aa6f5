import os
import shutil
import subprocess
from dataclasses import replace

import pytest

import kitlock
from kitlock import InputError
from kitlock.projects.op.user_flags import UserFlags
from tests.machines import script
from tests.stand_in import op


def test_flags_are_split_as_a_shell_would_and_paths_start_at_the_project(tmp_path):
    environ = {"CPPFLAGS": "-Iinc -isystem ../sys", "CXXFLAGS": "-DTEXT='a $b'\n-O3", "LDFLAGS": "-L/lib -lz"}
    flags = UserFlags.read(environ, tmp_path)
    assert flags.cxx == (f"-I{tmp_path}/inc", "-isystem", f"{tmp_path}/../sys", "-DTEXT=a $b", "-O3")
    assert flags.link == ("-L/lib", "-lz")
    with pytest.raises(InputError, match="CXXFLAGS cannot be split"):
        UserFlags.read({"CXXFLAGS": "-D'open"}, tmp_path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("libx.a missing.a", "{0}/libx.a missing.a"),
        ("-Wl,--version-script=v.map", "-Xlinker --version-script={0}/v.map"),
        ("-Wl,-Llib,-T,s.ld", "-Xlinker -L{0}/lib -Xlinker -T -Xlinker {0}/s.ld"),
        ("-Wl,-soname,libx.a -Wl,-rpath,$ORIGIN", "-Wl,-soname,libx.a -Wl,-rpath,$ORIGIN"),
    ],
)
def test_the_linkers_files_start_at_the_project(tmp_path, given, expected):
    (tmp_path / "libx.a").touch()
    assert " ".join(UserFlags.read({"LDFLAGS": given}, tmp_path).link) == expected.format(tmp_path)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-std c++14 -D _GLIBCXX_USE_CXX11_ABI=0 -D A", ("-D", "A")),
        ("-Xcompiler -std=c++14 -w", ("-w",)),
        ("-Xcompiler=-Wall,-std=c++14,-g", ("-Xcompiler", "-Wall,-g")),
        ("--compiler-options '-Wall -D_GLIBCXX_USE_CXX11_ABI=0'", ("--compiler-options", "-Wall")),
    ],
)
def test_the_standard_and_the_abi_are_left_out_in_every_spelling(tmp_path, given, kept):
    assert UserFlags.read({"NVCCFLAGS": given}, tmp_path).nvcc == kept


def test_tensorflows_standard_and_abi_win_with_a_note(tmp_path):
    flags = UserFlags.read({"CXXFLAGS": "-std=c++11 -g -D_GLIBCXX_USE_CXX11_ABI=0"}, tmp_path)
    assert flags.cxx == ("-g",)
    assert "-std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 in CXXFLAGS is left out" in flags.notes[1]


def test_where_a_launcher_comes_from(tmp_path):
    cache = str(script(tmp_path / "bin/sccache", ""))
    (tmp_path / "bin/g++").symlink_to(cache)

    def launcher(setting=None, **environ):
        return UserFlags.read({"PATH": str(tmp_path / "bin"), **environ}, tmp_path, setting).launcher

    assert launcher(CXX="sccache c++") == launcher(CC="sccache cc") == launcher(CXX="g++") == (cache,)
    assert launcher(CMAKE_CXX_COMPILER_LAUNCHER="sccache") == launcher("bin/sccache") == (cache,)
    assert launcher() == launcher("", CXX="sccache c++") == ()
    with pytest.raises(InputError, match="names the launcher ccache, which is not installed"):
        launcher("ccache")


def test_the_variables_reach_the_compiler_and_the_linker(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A", 'static_assert(NUMBER == 1, "");')})
    environ = {**os.environ, "CXXFLAGS": "-DNUMBER=1", "LDFLAGS": "-Wl,-soname,from-ldflags.so"}
    (library,) = kitlock.build(project, replace(on_cpu, environ=environ)).artifacts
    assert b"from-ldflags.so" in library.read_bytes()
    with pytest.raises(kitlock.BuildError):
        kitlock.build(project, replace(on_cpu, environ={**environ, "CXXFLAGS": "-DNUMBER=2"}))


@pytest.mark.real
def test_ccache_serves_a_second_clean_build(folder_with, on_cpu, tmp_path):
    project = folder_with({"op.cc": op("A")})

    environ = {**os.environ, "CXX": "ccache g++", "CCACHE_DIR": str(tmp_path / "ccache")}
    for _ in range(2):
        kitlock.build(project, replace(on_cpu, environ=environ))
        shutil.rmtree(project / "build")
    lines = subprocess.check_output(["ccache", "--print-stats"], env=environ, text=True).splitlines()
    counts = {name: int(count) for name, count in map(str.split, lines)}
    assert (counts["cache_miss"], counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]) == (1, 1)
