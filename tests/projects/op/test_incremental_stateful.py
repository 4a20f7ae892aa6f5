"""After any series of changes and interruptions, a build gives what a clean build does.

`tests/real/test_clang_kernels.py` does the same with kernels.
"""

import random

import pytest

from tests.workshop import Workshop
from tests.workshop_changes import SEEDS, Changes, compare_with_clean_builds


@pytest.mark.parametrize("seed", SEEDS)
def test_an_incremental_build_equals_a_clean_one(tmp_path, monkeypatch, precompiling_at_once, seed):
    compare_with_clean_builds(Changes(Workshop(tmp_path.resolve()), random.Random(seed)), monkeypatch)
