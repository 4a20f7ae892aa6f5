import json
import os
import subprocess
import sys

import pytest

from kitlock.building import precompiled
from kitlock.files import cache_dir
from kitlock.model.work import Precompiled
from tests.machines import put


@pytest.fixture
def header(tmp_path):
    """One that the real compiler has made."""
    put(tmp_path / "big.h", "#pragma once\nconstexpr int kValue = 1;\n")
    folder = cache_dir() / "headers" / ("0" * 12)
    made = Precompiled(folder=folder, text='#include "big.h"\n', argv=("g++", "-I."), cwd=tmp_path)
    order = json.dumps([str(folder), made.text, made.argv, dict(os.environ)])
    command = [sys.executable, "-m", precompiled.__name__]
    subprocess.run(command, env={**os.environ, "KITLOCK_ORDER": order}, cwd=tmp_path, check=True)
    assert precompiled.is_settled(made) and (folder / made.FILE).is_file()
    return made


@pytest.mark.parametrize("damaged", ["big.h", Precompiled.FILE, "made.json"])
def test_one_that_is_stale_or_damaged_is_removed(header, damaged):
    put((header.cwd if damaged == "big.h" else header.folder) / damaged, "changed")
    assert not precompiled.is_settled(header) and not (header.folder / header.FILE).exists()
