import pytest

from kitlock.discovery.scan import discover
from tests import machines
from tests.discovery.helpers import found, only_install
from tests.machines import link, put, script


@pytest.mark.parametrize(
    "path",
    [
        "usr/bin/cmake3",
        "opt/cmake-3.27.9-linux-x86_64/bin/cmake",
        "apps/software/CMake/3.27.9-GCCcore-13.2.0/bin/cmake",
        "opt/spack/opt/spack/linux-rocky8-zen2/gcc-12.2.0/cmake-3.27.9-abcdefg/bin/cmake",
        "opt/homebrew/Cellar/cmake/3.27.9/bin/cmake",
        "Applications/CMake.app/Contents/bin/cmake",
    ],
)
def test_cmake_is_found_where_people_have_it(root, path):
    machines.cmake(root / path, "3.27.9")
    script((root / path).with_name("cmake-gui"), "exit 1")
    assert found(root) == [("3.27.9", path)]


def test_the_wheels_launcher_leads_to_the_program_of_its_own_python(root):
    local = root / "home/ada/.local"
    put(local / "bin/cmake", "#!/usr/bin/python3.11\nfrom cmake import cmake\n").chmod(0o755)
    machines.cmake(local / "lib/python3.9/site-packages/cmake/data/bin/cmake", "3.18.4")
    program = machines.cmake(local / "lib/python3.11/site-packages/cmake/data/bin/cmake", "4.1.0")
    assert found(root) == [("4.1.0", str(program.relative_to(root)))]


def test_snaps_launcher_leads_into_the_snap(root):
    link(root / "usr/local/bin/cmake", script(root / "usr/bin/snap", "exit 1"))
    machines.cmake(root / "snap/cmake/1425/bin/cmake", "3.31.1")
    link(root / "snap/cmake/current", "1425")
    assert found(root) == [("3.31.1", "snap/cmake/1425/bin/cmake")]


def test_condas_cmake_is_not_started(root):
    script(root / "opt/conda/bin/cmake", "exit 1")
    put(root / "opt/conda/conda-meta/cmake-3.28.4-h0_0.json")
    assert found(root) == [("3.28.4", "opt/conda/bin/cmake")]


def test_a_cmake_that_does_not_start_is_broken(root):
    script(root / "usr/bin/cmake", "echo 'libssl.so.1.1: cannot open shared object file' >&2; exit 127")
    assert not only_install(root, "cmake").usable


def test_the_first_on_path_is_weakly_preferred(tmp_path):
    first, second = (machines.cmake(tmp_path / name / "bin/cmake", "3.20.0") for name in ("b", "a"))
    inventory = discover(root=None, environ={"PATH": f"{first.parent}:{second.parent}"}, kinds=["cmake"])
    preferred = [(install.path, install.favour.is_weak) for install in inventory.of("cmake") if install.favour]
    assert preferred == [(first, True)]
