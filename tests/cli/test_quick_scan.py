"""A plain `scan --json` does without click, and nobody can tell."""

import subprocess
import sys

import pytest

from kitlock import Options
from kitlock.cli import quick_scan
from tests.machines import put

KITLOCK = (sys.executable, "-m", "kitlock")
THROUGH_CLICK = (sys.executable, "-c", "from kitlock.cli.group import kitlock; kitlock(prog_name='kitlock')")


def test_folders_keep_their_order():
    assert quick_scan.parse(["scan", "--search", "b", "--json", "--search", "a"]) == Options(search=("b", "a"))


@pytest.mark.parametrize(
    "words",
    ["", "scan", "build --json", "-v scan --json", "scan --json -v", "scan --json --search", "scan --search --json"],
)
def test_anything_else_is_left_to_click(words):
    assert quick_scan.parse(words.split()) is None


@pytest.mark.parametrize(("folder", "settings", "status"), [(".", "", 0), ("missing", "", 2), (".", "cdua = '12'", 2)])
def test_the_outcome_is_the_same_as_through_click(tmp_path, folder, settings, status):
    put(tmp_path / "kitlock.toml", settings)
    outcomes = []
    for program in (KITLOCK, THROUGH_CLICK):
        result = subprocess.run([*program, "scan", "--json", "--search", folder], capture_output=True, cwd=tmp_path)
        outcomes.append((result.returncode, result.stdout, result.stderr))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] == status


def test_click_is_not_imported(tmp_path):
    argv = [sys.executable, "-X", "importtime", "-m", "kitlock", "scan", "--json"]
    imported = subprocess.run(argv, capture_output=True, text=True, check=True, cwd=tmp_path).stderr.split()
    assert "kitlock.discovery.scan" in imported
    assert "click" not in imported
