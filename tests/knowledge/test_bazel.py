import re

import pytest

from kitlock import InputError
from kitlock.knowledge import bazel
from kitlock.knowledge.bazel import uses_network
from kitlock.knowledge.schema import parse
from kitlock.model.version import Version


def test_every_row_has_a_source():
    for section in vars(bazel.bazel_table()).values():
        rows = section if isinstance(section, tuple) else [section]
        assert all(row.source for row in rows)
    assert [rule.level for rule in bazel.rules_for_ops()] == ["hard", "risk"]


@pytest.mark.parametrize("major", range(9))
@pytest.mark.parametrize("tags", [(), ("old-platforms",), ("modules",)])
def test_every_line_is_filled_in_as_a_command_and_one_option(major, tags):
    version = Version.of(major, 30)
    lines = [
        *bazel.every_build_lines(version, "abc"),
        *bazel.op_workspace_lines(version, tags),
        *bazel.offline_lines(version),
    ]
    assert all(re.fullmatch(r"(build|query|common)(:\w+)? --[^\s{}]+", str(line)) for line in lines)


@pytest.mark.parametrize(
    ("version", "command", "flag"),
    [
        (Version.parse("0.24.1"), "build", "--action_env"),
        (Version.parse("5.4.0"), "build", "--repo_env"),
        (Version.parse("6.0.0"), "common", "--repo_env"),
        (None, "build", "--repo_env"),
    ],
)
def test_a_repository_variable_is_one_word_in_the_form_that_the_release_takes(version, command, flag):
    line = bazel.repository_variable_line(version, "A", "b {c}")
    assert (line.command, line.words) == (command, (f"{flag}=A=b {{c}}",))


@pytest.mark.parametrize(
    ("shape", "row", "message"),
    [
        (bazel.OptionsRow, {"lines": [], "unless": "modules"}, "unknown key 'unless'"),
        (bazel.OptionsRow, {"lines": [], "when": {"module": False}}, "unknown tag 'module'"),
        (bazel.OptionsRow, {"lines": ["build --x={identiy}"]}, "unknown fact 'identiy'"),
        (bazel.StubsRow, {"names": ["rules_c"]}, "unknown value 'rules_c'"),
    ],
)
def test_a_misspelling_is_refused(shape, row, message):
    with pytest.raises(InputError, match=message):
        parse({"source": "a test", **row}, shape, bazel.VOCABULARY)


@pytest.mark.parametrize(
    ("version", "expected"),
    [("6.5.0", []), ("7.0.2", ["--noenable_bzlmod"]), ("7.1.0", ["--noenable_bzlmod", "--enable_workspace"])],
)
def test_the_workspace_is_enabled_only_where_bazel_has_the_option(version, expected):
    options = [line.words[0] for line in bazel.op_workspace_lines(Version.parse(version), ())]
    assert [option for option in options if option in ("--noenable_bzlmod", "--enable_workspace")] == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["git", "-c", "core.fsmonitor=false", "fetch", "origin"], True),
        (["bash", "-c", "set -ex\n( cd x &&\n  git clone u d )"], True),
        (["/usr/bin/curl", "-O", "u"], True),
        (["python3", "-m", "pip", "--isolated", "wheel", "numpy"], True),
        (["python3", "-m", "python.pip_install.tools.wheel_installer.wheel_installer", "--requirement", "x"], True),
        (["git", "rev-parse", "HEAD"], False),
        (["python3", "-c", "import numpy; print(numpy.get_include())"], False),
        (["patch", "-p1", "-i", "/src/third_party/curl.patch"], False),
    ],
)
def test_commands_that_fetch_are_told_from_those_that_look_at_the_machine(command, expected):
    assert uses_network(command) == expected
