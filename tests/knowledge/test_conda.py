import re

import pytest

from kitlock.knowledge.conda import (
    VOCABULARY,
    NoPackages,
    PackageRow,
    conda_table,
    find_packages,
    installable_kinds,
    installable_tools,
    licence_terms,
)
from kitlock.knowledge.schema import parse
from kitlock.model.errors import InputError
from kitlock.model.install import CUDA_COMPONENTS, Host
from kitlock.model.version import Version

LINUX = Host(os="linux", machine="x86_64")


def find(kind, version, host=LINUX, cuda=None, **more):
    return find_packages(kind, Version.parse(version), host, cuda=Version.parse(cuda) if cuda else None, **more)


@pytest.mark.parametrize(
    ("kind", "version", "more", "specs"),
    [
        ("cuda", "12.2.140", {}, "cuda-version=12.2 cuda-nvcc=12.2 cuda-cudart-dev=12.2"),
        ("cudnn", "9.3.0", {"cuda": "12.5.82"}, "cudnn=9 cuda-version=12.5"),
        ("cudnn", "7.6.5", {"cuda": "10.1.243"}, "cudnn=7 cudatoolkit=10.1"),
        ("gcc", "12.2.0", {"host": Host(os="linux", machine="aarch64")}, "gcc_linux-aarch64=12 gxx_linux-aarch64=12"),
        ("mpi", "4.1.4", {"vendor": "Open MPI"}, "openmpi=4"),
        ("mpi", "4.0.2", {"vendor": "MPICH"}, "mpich=4"),
        ("jdk", "1.8.0", {}, "openjdk=8"),
        ("python", "3.10.4", {}, "python=3.10"),
    ],
)
def test_a_tool_has_its_specs(kind, version, more, specs):
    assert find(kind, version, **more).specs == tuple(specs.split())


@pytest.mark.parametrize(
    ("kind", "version", "more", "reason"),
    [
        ("cuda", "11.8.89", {}, "only from CUDA 12.0"),
        ("cudnn", "7.6.5", {"cuda": "12.2"}, "and CUDA 12.2"),
        ("tensorrt", "8.6.1", {}, "NVIDIA"),
        ("xcode", "15.0", {}, "Apple"),
        ("bazel", "0.24.1", {}, "Bazelisk"),
        ("mpi", "2021.9", {"vendor": "Intel MPI"}, "Intel MPI"),
        ("gcc", "13.2.0", {"host": Host(os="macos", machine="arm64")}, "osx-arm64"),
        ("python", "3.11.7", {"host": Host(os="linux", machine="mips")}, "mips"),
    ],
)
def test_refusals_say_why(kind, version, more, reason):
    found = find(kind, version, **more)
    assert isinstance(found, NoPackages) and reason in found.reason


def test_old_bazels_come_with_a_caveat():
    assert "corrupt" in find("bazel", "6.5.0").caveat
    assert not find("bazel", "6.6.0").caveat


def test_every_row_has_a_source_and_either_specs_or_a_reason():
    for kind, rows in conda_table().packages.items():
        for row in rows:
            assert row.source
            assert bool(row.specs) != bool(row.unavailable)
            assert {name for name, _ in row.when.versions} <= {kind, "cuda"}
            if any("cuda" in spec.facts for spec in row.specs):
                assert row.when.range_of("cuda")


def test_the_installable_tools_depend_on_the_system():
    assert tuple(tool.kind for tool in installable_tools(LINUX)) == installable_kinds()
    assert [tool.kind for tool in installable_tools(Host(os="macos", machine="arm64"))] == ["bazel", "cmake"]
    assert installable_tools(Host(os="linux", machine="mips")) == []


def test_a_toolkit_has_a_package_for_each_component():
    (cuda,) = [tool for tool in installable_tools(LINUX) if tool.kind == "cuda"]
    assert tuple(cuda.components) == CUDA_COMPONENTS
    assert {"cuda-version={series}", "cuda-driver-dev_linux-64"} <= set(cuda.specs)


def test_only_nvidias_licences_have_terms():
    assert all(re.compile(row.match) for row in conda_table().licence)
    title, _ = licence_terms("LicenseRef-NVIDIA-cuDNN")
    assert "cuDNN" in title
    assert licence_terms("MIT") is None


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ({"spec": ["gcc"]}, "unknown key"),
        ({"specs": ["gcc={serie}"]}, "unknown fact"),
        ({"when": {"linux64": True}}, "unknown tag"),
        ({"when": {"cudn": "8"}}, "unknown version"),
    ],
)
def test_a_misspelt_row_is_refused(row, complaint):
    with pytest.raises(InputError, match=complaint):
        parse({**row, "source": "a test"}, PackageRow, VOCABULARY)
