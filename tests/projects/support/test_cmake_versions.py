from pathlib import Path

import pytest

from kitlock.model.install import Install
from kitlock.model.version import Version
from kitlock.projects.support.cmake_versions import cmake_needs
from tests.machines import put

TOP = "CMakeLists.txt"
MODERN = "cmake_minimum_required(VERSION 3.13)\n"


def needs_of(root, files):
    return cmake_needs([put(root / name, text) for name, text in files.items()], root)


def rules_of(needs, system="linux"):
    return [(rule.level, str(rule.when["cmake"]), rule.source) for rule in needs.rules if rule.os == system]


def cmake(version):
    return Install(kind="cmake", version=Version.parse(version), path=Path("cmake"))


@pytest.mark.parametrize(
    ("text", "limit", "line"),
    [
        ("# cmake_minimum_required(VERSION 9.0)\nCMAKE_MINIMUM_REQUIRED ( VERSION 3.18.2 FATAL_ERROR )", "<3.18.2", 2),
        ("cmake_minimum_required(VERSION 3.1...3.25)", "<3.1", 1),
        ('set(OLDEST "3.12")\n#[[ two\nlines ]]\ncmake_minimum_required(VERSION ${OLDEST})', "<3.12", 4),
        (MODERN + "if(FAST)\ncmake_minimum_required(VERSION 3.30)\nendif()", "<3.13", 1),
        (MODERN + "function(f)\ncmake_minimum_required(VERSION 3.30)\nendfunction()", "<3.13", 1),
    ],
)
def test_the_top_files_minimum_is_hard(tmp_path, text, limit, line):
    needs = needs_of(tmp_path, {TOP: text})
    assert rules_of(needs) == [("hard", limit, f"{TOP}:{line}")]
    assert needs.variables(cmake("4.1.0")) == {}


def test_each_system_gets_its_own_branch(tmp_path):
    text = "IF (APPLE)\ncmake_minimum_required(VERSION 3.6)\nELSE()\ncmake_minimum_required(VERSION 3.10)\nENDIF()"
    needs = needs_of(tmp_path, {TOP: text})
    assert rules_of(needs) == [("hard", "<3.10", f"{TOP}:4")]
    assert rules_of(needs, "macos") == [("hard", "<3.6", f"{TOP}:2")]


def test_unknown_branches_and_values_rule_nothing_out(tmp_path):
    text = "if(A)\ncmake_minimum_required(VERSION 3.20)\nelse()\ncmake_minimum_required(VERSION 3.9)\nendif()"
    assert rules_of(needs_of(tmp_path, {TOP: text})) == [("risk", "<3.9", f"{TOP}:4")]
    text = "set(V 3.30)\nif(A)\nset(V 3.9)\nendif()\ncmake_minimum_required(VERSION ${V})"
    assert rules_of(needs_of(tmp_path, {TOP: text})) == []


@pytest.mark.parametrize(
    ("adds", "expected"),
    [
        ("add_subdirectory(${PROJECT_SOURCE_DIR}/sub)", ("hard", "<3.24", f"sub/{TOP}:1")),
        ('option(T "" ON)\nif(T)\nadd_subdirectory(sub)\nendif()', ("hard", "<3.13", f"{TOP}:1")),
        ("if(T)\nreturn()\nendif()\nadd_subdirectory(sub)", ("hard", "<3.13", f"{TOP}:1")),
        ("", ("hard", "<3.13", f"{TOP}:1")),
    ],
)
def test_a_subfolder_counts_only_if_it_is_always_added(tmp_path, adds, expected):
    files = {TOP: MODERN + adds, f"sub/{TOP}": "cmake_minimum_required(VERSION 3.24)\nadd_subdirectory(..)"}
    assert rules_of(needs_of(tmp_path, files)) == [expected]


def test_an_old_bundled_library_makes_cmake_4_a_risk_with_a_way_out(tmp_path):
    top = MODERN + "if(A)\nadd_subdirectory(vendor)\nendif()"
    needs = needs_of(tmp_path, {TOP: top, f"vendor/{TOP}": "cmake_minimum_required(VERSION 2.8.12)"})
    assert rules_of(needs)[1:] == [("risk", ">=4.0", f"vendor/{TOP}:1")]
    assert needs.variables(cmake("4.0.0")) == {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
    assert needs.notes(cmake("4.0.0")) == [
        f"CMAKE_POLICY_VERSION_MINIMUM=3.5 is set, because vendor/{TOP}:1 asks for older policies than CMake 4.0.0 has"
    ]
    assert (needs.variables(cmake("3.31.8")), needs.notes(cmake("3.31.8"))) == ({}, [])


def test_an_old_file_that_nothing_leads_to_gets_the_variable_but_no_warning(tmp_path):
    needs = needs_of(tmp_path, {TOP: MODERN, "demo/old.cmake": "cmake_policy(VERSION 2.6)"})
    assert rules_of(needs)[1:] == []
    assert needs.variables(cmake("4.4.4")) == {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("cmake_policy(SET CMP0065 OLD)", ["hard"]),
        ("if(POLICY CMP0026)\ncmake_policy(SET CMP0026 OLD)\nendif()", ["hard"]),
        ("if(CMAKE_VERSION VERSION_LESS 4)\ncmake_policy(SET CMP0026 OLD)\nendif()", ["risk"]),
        ("cmake_policy(SET CMP0066 OLD)\ncmake_policy(SET CMP0026 NEW)", []),
    ],
)
def test_a_removed_policy_rules_out_cmake_4(tmp_path, text, levels):
    rules = rules_of(needs_of(tmp_path, {TOP: MODERN + text}))[1:]
    assert [rule[:2] for rule in rules] == [(level, ">=4.0") for level in levels]
