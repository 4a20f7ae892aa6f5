import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kitlock import BuildError, InputError, Options, export_sdk
from kitlock.builder.prefix.package_files import TEMPLATES
from tests import library_stand_ins as stand_ins, machines
from tests.library_stand_ins import build_with_pkg_config, contents, library, output_of
from tests.machines import put

HEADER = '-DKITLOCK_HEADER="tensorflow/c/c_api.h"'
NEWEST_CMAKE = Path(__file__).parents[2] / ".toolchains/cmake-4/bin/cmake"
CMAKE = shutil.which("cmake") or (NEWEST_CMAKE if NEWEST_CMAKE.exists() else None)
needs_cmake = pytest.mark.skipif(not CMAKE, reason="needs CMake")
needs_pkg_config = pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")


def using(python):
    return Options(pins={"python": python, "gcc": shutil.which("gcc")})


@pytest.fixture(scope="module")
def moved_sdk(tmp_path_factory):
    """An SDK for the old ABI that has been moved, and whose environment is gone."""
    top = tmp_path_factory.mktemp("sdk").resolve()
    python, _ = stand_ins.environment(top / "env", abi=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KITLOCK_CACHE_DIR", str(top / "cache"))
        sdk = export_sdk(top / "first place", replace(using(python), environ={"PATH": "/usr/bin:/bin"}))
    assert list(sdk.programs) == ["c", "cc"] and not sdk.warnings
    shutil.rmtree(top / "env")
    return sdk.prefix.rename(top / "moved")


@needs_pkg_config
@pytest.mark.parametrize(("package", "source"), [("tensorflow", "proof_c.c"), ("tensorflow_cc", "proof_cc.cc")])
def test_programs_build_through_pkg_config(moved_sdk, tmp_path, package, source):
    program = build_with_pkg_config(moved_sdk, package, TEMPLATES / source, tmp_path / "a", HEADER, "-Wl,--as-needed")
    assert output_of(program) == "result 49\n"


@needs_cmake
def test_programs_build_through_cmake(moved_sdk, tmp_path):
    prefix = shutil.copytree(moved_sdk, tmp_path / "with space", symlinks=True)
    lines = [
        "cmake_minimum_required(VERSION 3.10)\nproject(app C CXX)\nset(CMAKE_CXX_STANDARD 11)",
        "find_package(TensorFlow 2.15 CONFIG REQUIRED COMPONENTS c cc)\nfind_package(TensorFlow CONFIG REQUIRED)",
        f'add_executable(c "{TEMPLATES}/proof_c.c")\ntarget_link_libraries(c -Wl,--as-needed TensorFlow::c)',
        f'add_executable(cc "{TEMPLATES}/proof_cc.cc")\ntarget_link_libraries(cc -Wl,--as-needed TensorFlow::cc)',
        'target_compile_definitions(c PRIVATE KITLOCK_HEADER="tensorflow/c/c_api.h")',
        f'add_executable(both "{TEMPLATES}/proof_cc.cc" ndebug.cc)',
        "target_link_libraries(both -Wl,--as-needed TensorFlow::c TensorFlow::cc)",
    ]
    put(tmp_path / "CMakeLists.txt", "\n".join(lines))
    put(tmp_path / "ndebug.cc", "#ifndef NDEBUG\n#error the ABI depends on it\n#endif\n")
    subprocess.run([CMAKE, "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run([CMAKE, "--build", tmp_path / "out"], check=True)
    assert {output_of(tmp_path / "out" / name) for name in ("c", "cc", "both")} == {"result 49\n"}


@needs_cmake
@needs_pkg_config
def test_cmake_can_take_the_cxx_library_from_pkg_config(moved_sdk, tmp_path):
    lines = [
        "cmake_minimum_required(VERSION 3.10)\nproject(app CXX)\nfind_package(PkgConfig REQUIRED)",
        "pkg_check_modules(TF REQUIRED IMPORTED_TARGET tensorflow_cc)",
        f'add_executable(cc "{TEMPLATES}/proof_cc.cc")\ntarget_link_libraries(cc PkgConfig::TF)',
    ]
    put(tmp_path / "CMakeLists.txt", "\n".join(lines))
    subprocess.run([CMAKE, "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={moved_sdk}"], check=True)
    subprocess.run([CMAKE, "--build", tmp_path / "out"], check=True)
    assert output_of(tmp_path / "out/cc") == "result 49\n"


@needs_cmake
def test_cmake_checks_the_version_and_the_components(moved_sdk, tmp_path):
    accepted = ["", "2", "2.19", "2.19.1 EXACT", "1.15...2.19.1", "COMPONENTS cc OPTIONAL_COMPONENTS lite"]
    refused = ["2.20", "1.15", "2.19.2 EXACT", "2.15...<2.19.1", "COMPONENTS lite"]
    lines = ["cmake_minimum_required(VERSION 3.19)\nproject(app NONE)"]
    for request in accepted + refused:
        lines.append(f'find_package(TensorFlow {request} QUIET CONFIG PATHS "{moved_sdk}" NO_DEFAULT_PATH)')
        lines.append(f'if(TensorFlow_FOUND)\nmessage("{request}")\nendif()')
    put(tmp_path / "CMakeLists.txt", "\n".join(lines))
    run = subprocess.run([CMAKE, "-S", tmp_path, "-B", tmp_path / "out"], check=True, capture_output=True, text=True)
    assert run.stderr.splitlines() == accepted


def test_the_bundled_headers_stay_out_of_the_shared_include_folder(moved_sdk):
    shared = [name for name, data in contents(moved_sdk / "include").items() if data and "tensorflow_cc/" not in name]
    assert sorted(shared) == sorted(stand_ins.C_HEADERS)


def test_a_dry_run_writes_nothing_and_names_the_files(cli, tmp_path, monkeypatch):
    python, _ = stand_ins.environment(tmp_path / "env", cuda="12.2")
    monkeypatch.chdir(tmp_path)
    result = cli("export", "sdk", "-o", "sdk", *using(python).to_argv(), "--dry-run", "--json")
    assert str(tmp_path.resolve() / "sdk/lib/pkgconfig/tensorflow.pc") in result.document["files"]
    assert "gets no CUDA libraries" in result.stderr and not result.document["programs"]
    assert [path.name for path in tmp_path.iterdir()] == ["env"]


def test_a_wheel_without_the_libraries_is_refused(cli, tmp_path):
    python = machines.environment(tmp_path / "env", "2.11.1")
    result = cli("export", "sdk", "-o", tmp_path / "sdk", *using(python).to_argv())
    assert result.exit_code == 2 and not (tmp_path / "sdk").exists()
    assert "has no C or C++ library" in result.stderr and "2.12" in result.stderr and "--target cc" in result.stderr


def test_a_library_that_computes_wrongly_is_not_installed(tmp_path):
    python, _ = stand_ins.environment(tmp_path / "env", square="x + x")
    with pytest.raises(BuildError, match="wrong result") as caught:
        export_sdk(tmp_path / "new/sdk", using(python))
    assert "result 14" in caught.value.details and not (tmp_path / "new").exists()


def test_the_prefix_may_not_be_in_the_package(tmp_path):
    python, package = stand_ins.environment(tmp_path / "env")
    with pytest.raises(InputError, match="inside the installed"):
        export_sdk(package / "include/sdk", using(python))


def test_what_the_library_loads_comes_along(cli, tmp_path):
    site = tmp_path / "env/lib/python3.11/site-packages"
    python, package = stand_ins.environment(tmp_path / "env", cuda="12.2")
    openmp = library(site / "tensorflow.libs/libomp-1a2b.so", "int threads;")
    library(site / "nvidia/cublas/lib/libcublas.so.12", "float blas(float x) { return x * x; }")
    put(site / "nvidia/cublas/include/cublas.h")
    opening = "({ void *dlopen(const char*, int), *dlsym(void*, const char*); "
    opening += '((float (*)(float))dlsym(dlopen("libcublas.so.12", 2), "blas"))(x); })'
    run_path = "$ORIGIN/:$ORIGIN/../tensorflow.libs:$ORIGIN/../nvidia/cublas/lib"
    stand_ins.tensorflow_libraries(package, square=opening, needs=[openmp, "-ldl"], run_path=run_path)

    result = cli("export", "sdk", "-o", tmp_path / "sdk", *using(python).to_argv())
    assert "a C++ program ran" in result.stdout and "no CUDA" not in result.stderr
    names = {path.name for path in (tmp_path / "sdk/lib").iterdir()}
    assert names == {"cmake", "pkgconfig", "nvidia", "tensorflow_cc"} and not list(tmp_path.glob("sdk/**/cublas.h"))
    with pytest.raises(BuildError, match="fails to run"):
        export_sdk(tmp_path / "cpu", replace(using(python), cpu=True))


def test_condas_package_gets_its_environments_abseil(tmp_path):
    env = tmp_path / "env"
    python, package = stand_ins.environment(env)
    abseil = library(env / "lib/libabsl_base.so.1", "int abseil;")
    (package / "libtensorflow_cc.so.2").unlink()
    machines.link(package / "libtensorflow_cc.so.2", stand_ins.tensorflow_libraries(env / "lib", needs=[abseil]))
    put(env / "include/absl/base/config.h", 'extern "C" int abseil;\ninline int used = abseil;\n')
    put(env / "include/zlib.h")
    put(package / "include/tensorflow/core/framework/tensor.h", '#include "absl/base/config.h"\n')
    sdk = export_sdk(tmp_path / "sdk", using(python))
    assert "cc" in sdk.programs and not list(sdk.prefix.rglob("zlib.h"))
    assert all(path.resolve().is_relative_to(sdk.prefix) for path in sdk.prefix.rglob("*"))
