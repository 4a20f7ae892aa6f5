"""The commands for a TensorFlow that is not the usual Linux wheel: conda-forge's, one with libc++, and macOS's."""

import json
import shlex
from itertools import pairwise

import pytest

from kitlock import ConflictError, InputError, Options, configure
from tests import machines
from tests.machines import put


def commands(project, root, **options):
    """Return the words of each compile command by its source's name, and those of the link command as `link`."""
    configure(project, Options(root=root, **options))
    entries = json.loads((project / "build/compile_commands.json").read_text())
    by_name = {entry["file"].rpartition("/")[2]: entry["arguments"] for entry in entries}
    lines = (project / "build/kitlock/build.ninja").read_text().splitlines()
    link = next(line for line in lines if "-o my_op.so.new" in line)
    return {**by_name, "link": shlex.split(link.replace("$$", "$"))}


def variables(cli, project, root):
    return json.loads(cli("env", project, "--root", root, "--format", "json").stdout)


def test_a_conda_environments_headers_come_after_all_others(cli, workstation, project):
    prefix = workstation / "opt/conda/envs/tf"
    put(prefix / "include/absl/base/config.h")
    library = put(prefix / "lib/libpng.so")
    put(project / "kitlock.toml", 'libraries = ["png"]\n')
    own = machines.site_packages(prefix) / "tensorflow/include"
    by_name = commands(project, workstation)
    for source in ("op.cc", "op.cu.cc"):
        folders = [folder for flag, folder in pairwise(by_name[source]) if flag == "-isystem"]
        assert str(own) in folders
        assert folders[-1] == f"{prefix}/include"
    assert {f"-L{library.parent}", "-l:libpng.so"} <= set(by_name["link"])
    assert variables(cli, project, workstation)["TF_CFLAGS"].startswith(f"-I{own} -I{prefix}/include ")


@pytest.fixture
def nightly(workstation):
    """The workstation, with a TensorFlow that is built with libc++ and C++20, and a clang that lacks libc++."""
    package = machines.site_packages(workstation / "opt/conda/envs/tf") / "tensorflow"
    put(package / "include/absl/types/source_location.h")
    symbols = ("_ZN10tensorflow12OpDefBuilder5InputENSt3__112basic", "13ErrnoToStatusEiNSt3__115source_locationE")
    put(package / "libtensorflow_framework.so.2", "\0".join(symbols))
    machines.clang(workstation / "opt/llvm/bin/clang", "16.0.6")
    return workstation


def test_a_tensorflow_with_libcxx_gets_a_clang_that_has_it(nightly, project):
    with pytest.raises(ConflictError) as raised:
        commands(project, nightly, cpu=True)
    findings = [finding for side in raised.value.conflict.sides for finding in side.findings]
    assert "tensorflow-libcxx" in [finding.rule for finding in findings]

    put(nightly / "opt/llvm/include/c++/v1/__config")
    put(project / "op.cu.cc", "__global__ void kernel() {}")
    by_name = commands(project, nightly, gpu_arch="8.0")
    assert {"-stdlib=libc++", "-std=c++20"} <= set(by_name["op.cc"])
    assert not any("_GLIBCXX" in word for word in by_name["op.cc"])
    assert "-stdlib=libc++" in by_name["link"]
    assert "-stdlib=libc++" not in by_name["op.cu.cc"]

    put(project / "op.cu.cc", '#include "tensorflow/core/framework/op_kernel.h"')
    with pytest.raises(InputError, match="since nvcc cannot"):
        commands(project, nightly)


@pytest.fixture
def mac(root):
    """An Intel Mac from the time of CUDA on macOS, whose TensorFlow's files are named as in the wheels."""
    machines.macos(root, "10.13.6")
    xcode = machines.xcode(root / "Applications/Xcode.app", "10.1")
    put(xcode / "Contents/Developer/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk/SDKSettings.plist")
    machines.cuda(root / "usr/local/cuda", "10.1.243", lib="lib", mac=True)
    machines.environment(root / "opt/tf", "2.4.4", cuda="10.1")
    package = machines.site_packages(root / "opt/tf") / "tensorflow"
    (package / "libtensorflow_framework.so.2").unlink()
    symbols = ("__symbols", b"__ZN10tensorflow12OpDefBuilder5InputENSt3__112basic_stringIcN")
    for number in ("", ".2", ".2.4.4"):
        machines.macho(package / f"libtensorflow_framework{number}.dylib", "x86_64", (10, 9), symbols)
    return root


def test_macos_links_to_the_framework_as_sysconfig_says(cli, mac, project):
    package = machines.site_packages(mac / "opt/tf") / "tensorflow"
    by_name = commands(project, mac, cpu=True)
    assert (f"-L{package}", "-ltensorflow_framework.2") in pairwise(by_name["link"])
    for words in by_name.values():
        assert ("-arch", "x86_64") in pairwise(words)
    assert variables(cli, project, mac)["TF_LFLAGS"] == f"-L{package} -ltensorflow_framework.2"


def test_libcxx_has_the_abi_flag_0_in_every_release(cli, mac, project):
    site = machines.site_packages(mac / "opt/tf")
    (site / "tensorflow-2.4.4.dist-info").rename(site / "tensorflow-2.16.2.dist-info")
    assert "-D_GLIBCXX_USE_CXX11_ABI=0" in commands(project, mac, cpu=True)["op.cc"]


def test_macos_gets_none_of_linuxs_words(mac, project):
    put(project / "kitlock.toml", 'package = "pkg"\nlibraries = ["cublas", "own"]\nlibrary-dirs = ["pkg/lib"]\n')
    own = put(project / "pkg/lib/libown.dylib")
    put(project / "pkg/__init__.py")
    configure(project, Options(root=mac, gpu_arch="6.1"))
    text = (project / "build/kitlock/build.ninja").read_text()
    link = next(line for line in text.splitlines() if "-shared" in line).split()
    assert {str(own), f"{mac}/usr/local/cuda/lib/libcublas.dylib", "@loader_path/lib"} <= set(link)
    for word in ("-lrt", "ORIGIN", "-l:", "--no-as-needed", "--exclude-libs", "-soname"):
        assert word not in text


def test_nvcc_gets_xcodes_compiler_as_one_path(mac, project):
    env, sdk, nvcc, option, compiler, following, *_ = commands(project, mac, gpu_arch="6.1")["op.cu.cc"]
    assert (env, nvcc, option, following) == ("env", f"{mac}/usr/local/cuda/bin/nvcc", "-ccbin", "-std=c++14")
    assert compiler.endswith("XcodeDefault.xctoolchain/usr/bin/clang++")
    assert sdk.startswith(f"SDKROOT={mac}/Applications/Xcode.app/")
