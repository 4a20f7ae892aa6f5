"""Debug and sanitizer builds, with a real compiler and the stand-in for TensorFlow."""

from dataclasses import replace

import pytest

import kitlock
from kitlock import InputError
from tests.stand_in import op

OVERFLOW = 'extern "C" int past_the_end(int index) { int* all = new int[2](); return all[index]; }'


def compiled(project, options):
    events = []
    result = kitlock.build(project, options, listener=events.append)
    return result.proofs[0].artifact, [event.text for event in events if "compiling op" in event.text]


def test_switching_between_debug_and_release_builds_nothing_twice(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A"), "kitlock.toml": 'output = "placed.so"'})
    debug = replace(on_cpu, debug=True)
    assert compiled(project, on_cpu)[1] == compiled(project, debug)[1] == ["compiling op.cc"]
    for options in (on_cpu, debug, on_cpu):
        assert compiled(project, options)[1] == []
        assert (b".debug_info" in (project / "placed.so").read_bytes()) == options.debug


def test_a_command_finds_the_overflow_after_a_sanitized_build(folder_with, on_cpu, capfd):
    project = folder_with({"op.cc": op("A", OVERFLOW)})
    library, _ = compiled(project, replace(on_cpu, sanitize="address,undefined"))
    program = "import sys, tensorflow as tf; tf.load_op_library(sys.argv[1]).past_the_end(int(sys.argv[2]))"
    kitlock.run(["python", "-c", program, library, "1"], project)
    with pytest.raises(kitlock.BuildError):
        kitlock.run(["python", "-c", program, library, "2"], project)
    assert "heap-buffer-overflow" in capfd.readouterr().err

    compiled(project, on_cpu)
    kitlock.run(["sh", "-c", 'test -z "$LD_PRELOAD"'], project)


def test_what_is_refused(folder_with, on_cpu):
    project = folder_with({"op.cc": op("A")})
    with pytest.raises(InputError, match="--sanitize cannot be 'adress'"):
        kitlock.build(project, replace(on_cpu, sanitize="adress"))
    with pytest.raises(InputError, match="not started with AddressSanitizer"):
        kitlock.load([project], kitlock.Options(sanitize="address"))
    folder_with({"Makefile": "all:\n", "kitlock.toml": 'build-system = "make"'})
    with pytest.raises(InputError, match="--sanitize is for ops that kitlock compiles itself"):
        kitlock.build(project, replace(on_cpu, sanitize="address"))
