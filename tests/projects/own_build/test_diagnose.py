from dataclasses import replace

import pytest

import kitlock
from tests import machines


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("/usr/bin/ld: cannot find -lcurand", ["cuda-component-missing"]),
        ("Unable to register cuFFT factory", []),
        ("CMake Error: third_party/zlib has no CMakeLists.txt", ["build-dependency-missing"]),
    ],
)
def test_only_what_the_build_missed_is_blamed(folder_with, on_cpu, tmp_path, line, causes):
    toolkit = machines.cuda(tmp_path / "cuda", "13.0.88", maths=False)
    options = replace(on_cpu, pins={**on_cpu.pins, "cuda": toolkit}, cpu=False)
    project = folder_with({".gitmodules": "path = third_party/zlib\n"})
    with pytest.raises(kitlock.CommandError) as caught:
        kitlock.run(["sh", "-c", 'echo "$0"; exit 1', line], project, options)
    assert [finding.cause for finding in caught.value.findings] == causes
