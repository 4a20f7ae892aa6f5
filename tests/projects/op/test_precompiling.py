"""Which builds use a precompiled header, with a real compiler and the stand-in for TensorFlow."""

import pytest

import kitlock
from kitlock.projects.op import precompiled
from tests import machines, stand_in
from tests.stand_in import op


@pytest.fixture(autouse=True)
def room_in_the_cache(private_settings, monkeypatch):
    monkeypatch.setenv("KITLOCK_CACHE_LIMIT", "1G")


def users_of_a_header(project):
    return {link.name.partition("-")[0] for link in project.glob("build/kitlock/headers/*.gch")}


@pytest.mark.parametrize(("count", "is_made_first"), [(2, False), (6, True)])
def test_a_first_build_makes_the_header_first_if_it_has_enough_files(
    folder_with, on_cpu, monkeypatch, count, is_made_first
):
    monkeypatch.setattr(precompiled, "make_in_background", lambda headers, environ: None)
    project = folder_with({f"op{number}.cc": op(f"Op{number}") for number in range(count)})
    (project / "kitlock.toml").write_text('name = "ops"')
    (proof,) = kitlock.build(project, on_cpu, arguments=["-j1"]).proofs
    assert len(proof.ops) == count
    assert (b"/headers.h" in (project / "build/kitlock/.ninja_deps").read_bytes()) == is_made_first
    events = []
    kitlock.build(project, on_cpu, listener=events.append)
    assert not [event for event in events if event.kind == "progress"]


def test_a_source_whose_macro_the_headers_mention_goes_without(tmp_path, folder_with, on_cpu, precompiling_at_once):
    python = stand_in.environment(tmp_path / "env")
    header = machines.site_packages(tmp_path / "env") / "tensorflow/include/tensorflow/core/framework/op.h"
    with header.open("a") as file:
        file.write("#ifndef WIDTH\n#define WIDTH 1\n#endif\nconstexpr int kWidth = WIDTH;\n")
    files = {
        "plain.cc": "#define OWN 2\n" + op("A", 'static_assert(kWidth == 1, "");'),
        "sets.cc": "#define WIDTH 2\n" + op("B", 'static_assert(kWidth == 2, "");'),
        "tests.cc": "#ifdef WIDTH\n#error too early\n#endif\n" + op("C"),
    }
    options = kitlock.Options(pins={**on_cpu.pins, "python": python}, cpu=True)
    project = folder_with({**files, "kitlock.toml": 'name = "ops"'})
    kitlock.build(project, options)
    folder_with({name: f"{text}// edited\n" for name, text in files.items()})
    kitlock.build(project, options)
    assert users_of_a_header(project) == {"plain.cc"}
