import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from kitlock import BuildError, InputError
from kitlock.builder.prefix import commit
from kitlock.builder.prefix.destination import prefix_path
from kitlock.builder.prefix.install import PrefixInstaller
from kitlock.model.install import Compiler, Host
from kitlock.model.libraries import LibraryPackage
from kitlock.model.plan import Plan
from kitlock.model.profile import CpuTarget
from kitlock.model.version import Version
from kitlock.model.work import ignore_event
from tests import library_stand_ins as stand_ins
from tests.library_stand_ins import contents, library
from tests.machines import link, put

GCC = Compiler(kind="gcc", version=None, path=Path("gcc"), cc=Path("gcc"), cxx=Path("g++"))
PLAN = Plan(host=Host(os="linux", machine=os.uname().machine), selected={"gcc": GCC}, reasons={})
MANIFEST = "share/kitlock-prefix/manifest.json"


def package_of(target, main_library, headers):
    folder = main_library.parent / "include"
    stand_ins.put_all(folder, headers)
    files = {name: folder / name for name in headers}
    return LibraryPackage(
        target=target, version=Version.of(2, 14, 1), library=main_library, headers=files, main_header=next(iter(files))
    )


def lite_in(folder, source=stand_ins.LITE, *needs, **linking):
    return package_of(
        "lite", library(folder / "libtensorflowlite_c.so", source, *needs, **linking), stand_ins.LITE_HEADERS
    )


def c_in(folder, target="c", **libraries):
    main = "libtensorflow.so.2" if target == "c" else "libtensorflow_cc.so.2"
    return package_of(target, stand_ins.tensorflow_libraries(folder, main, **libraries), stand_ins.C_HEADERS)


def install(package, prefix, plan=PLAN, **environ):
    return PrefixInstaller(package, prefix).install(plan, {"PATH": os.environ["PATH"], **environ}, ignore_event)


def changed(package):
    """The same library with one header fewer, and one more."""
    headers = {name: file for name, file in package.headers.items() if "delegates" not in name}
    return replace(package, version=Version.of(2, 15), headers={**headers, "new/new.h": headers[package.main_header]})


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    return lite_in(tmp_path_factory.mktemp("lite"))


@pytest.fixture
def prefix(tmp_path):
    return tmp_path.resolve() / "prefix"


def test_a_second_run_replaces_only_kitlocks_files(lite, prefix, tmp_path):
    put(prefix / "lib/pkgconfig/mine.pc", "mine")
    assert install(lite, prefix).programs == {"lite": "a C program ran a model"}
    assert (prefix / "lib/libtensorflowlite_c.so").lstat().st_nlink == 1
    install(changed(lite), prefix)
    install(changed(lite), tmp_path / "fresh")
    assert contents(prefix) == {**contents(tmp_path / "fresh"), "lib/pkgconfig/mine.pc": b"mine"}


@pytest.mark.parametrize("path", ["lib/libtensorflowlite_c.so", "include/tensorflow", "lib", "share", "."])
def test_a_file_of_the_users_is_never_replaced(lite, prefix, tmp_path, path):
    put(prefix / path, "mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"not made by kitlock|not a folder"):
        install(lite, prefix)
    assert contents(tmp_path) == before


def test_an_edited_file_is_neither_replaced_nor_removed(lite, prefix):
    install(lite, prefix)
    edited = put(prefix / "include/tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h", "mine")
    with pytest.raises(InputError, match="changed since kitlock wrote it"):
        install(lite, prefix)
    install(changed(lite), prefix)
    assert edited.read_text() == "mine"


def test_nothing_is_written_through_a_link_to_elsewhere(lite, prefix, tmp_path):
    link(prefix / "include/tensorflow", put(tmp_path / "venv/keep").parent)
    with pytest.raises(InputError, match="leads out of the prefix"):
        install(lite, prefix)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "unfinished": [], "targets": {"c": {"../x": "0 0"}}}'])
def test_a_damaged_manifest_is_refused(lite, prefix, text):
    put(prefix / MANIFEST, text)
    with pytest.raises(InputError, match="damaged"):
        install(lite, prefix)


def test_a_failed_proof_leaves_the_earlier_files_and_sees_no_other_headers(lite, prefix):
    install(lite, prefix)
    before = contents(prefix)
    incomplete = replace(lite, headers={lite.main_header: lite.headers[lite.main_header]})
    with pytest.raises(BuildError, match="cannot compile"):
        install(incomplete, prefix, CPATH=str(prefix / "include"))
    assert contents(prefix) == before


@pytest.mark.parametrize("moves", [0, 4, 13])
def test_an_interrupt_undoes_the_moves_and_the_next_run_repairs_a_kill(lite, prefix, tmp_path, monkeypatch, moves):
    install(lite, prefix)
    before = contents(prefix)
    real_move = shutil.move
    counter = iter(range(1000))

    def move(source, destination):
        if next(counter) == moves:
            shutil.copytree(prefix, tmp_path / "killed", symlinks=True)
            raise KeyboardInterrupt
        real_move(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(commit.shutil, "move", move)
        with pytest.raises(KeyboardInterrupt):
            install(changed(lite), prefix)
    assert contents(prefix) == before
    assert (tmp_path / "killed/lib/pkgconfig/tensorflowlite_c.pc").exists() == (moves == 0)
    install(lite, tmp_path / "killed")
    assert contents(tmp_path / "killed") == before


def test_targets_share_a_prefix_unless_their_frameworks_differ(lite, prefix, tmp_path):
    for package in (lite, c_in(tmp_path / "one"), c_in(tmp_path / "one", "cc")):
        assert not install(package, prefix).warnings
    assert (prefix / "lib/libtensorflow.so").exists() and (prefix / "lib/libtensorflow_cc.so").exists()

    (warning,) = install(c_in(tmp_path / "other", abi=0), prefix).warnings
    assert "cc library was of another build" in warning
    assert sorted(path.name for path in prefix.glob("lib/*.so")) == [
        "libtensorflow.so",
        "libtensorflow_framework.so",
        "libtensorflowlite_c.so",
    ]
    assert not (prefix / "lib/cmake/TensorFlow/TensorFlow-cc.cmake").exists()


def test_a_dependency_goes_where_the_run_path_leads_or_is_reported(prefix, tmp_path):
    near = library(tmp_path / "site/lite.libs/libnear.so", "")
    far = library(tmp_path / "opt/libfar.so", "")
    package = lite_in(tmp_path / "site/lite", stand_ins.LITE, near, far, run_path=f"$ORIGIN/../lite.libs:{far.parent}")
    (warning,) = install(package, prefix).warnings
    assert warning.endswith(f"load others from {far.parent}") and (prefix / "lib/lite.libs/libnear.so").is_file()


def test_a_library_that_needs_the_users_library_path_is_installed_with_a_warning(prefix, tmp_path):
    runtime = library(tmp_path / "module/libruntime.so", "")
    package = lite_in(tmp_path / "built", stand_ins.LITE, runtime)
    (warning,) = install(package, prefix, LD_LIBRARY_PATH=str(runtime.parent)).warnings
    assert "need your LD_LIBRARY_PATH" in warning


@pytest.mark.parametrize(("offset", "value"), [(4, 1), (18, 243)], ids=["32-bit", "riscv"])
def test_a_cross_compiled_library_is_installed_untried(lite, prefix, tmp_path, offset, value):
    data = bytearray(lite.library.read_bytes())
    data[offset] = value
    (foreign := tmp_path / lite.library.name).write_bytes(data)
    verification = install(replace(lite, library=foreign), prefix)
    assert not verification.programs and "nothing has tried it" in verification.warnings[0]


def test_code_for_a_newer_processor_is_only_linked(prefix, tmp_path):
    crash = "int raise(int);\n__attribute__((constructor)) void start(void) { raise(4); }"
    package = lite_in(tmp_path, stand_ins.LITE + crash)
    with pytest.raises(BuildError, match="fails to run"):
        install(package, prefix)
    plan = replace(PLAN, cpu_arch="x86-64-v4", cpu_target=CpuTarget((), None, ("avx512f",)))
    verification = install(package, prefix, plan)
    assert "cannot run x86-64-v4" in verification.warnings[0] and not verification.was_loaded


@pytest.mark.parametrize("name", ["", "a:b", "a,b", "a;b", "$ORIGIN", "a\nb", "a\0b"])
def test_a_name_that_a_linker_would_misread_is_refused(name):
    with pytest.raises(InputError):
        prefix_path(name)
