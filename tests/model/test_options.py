from dataclasses import fields

import click
from click.testing import CliRunner

from kitlock import Options
from kitlock.cli.shared import EVERYTHING, PROFILE, shared_options
from kitlock.model.plan import Fix

EVERY_OPTION = Options(
    pins={"cuda": "12", "nccl": "*", "gcc": "/a b/gcc"},
    gpu_arch="7.5,8.6",
    cpu=True,
    search=("/one", "/two"),
    root="/image",
    locked=True,
    offline=True,
    cuda_compiler="clang",
    cpu_arch="x86-64-v3",
    debug=True,
    sanitize="address,undefined",
    jobs=3,
    vendor="/bundle",
    target="lite",
    prefix="/opt/tf",
)


def test_the_command_line_reads_back_as_the_same_options():
    parsed = []

    @click.command()
    @shared_options(*EVERYTHING, *PROFILE, "jobs", "vendor", "target", "prefix")
    def command(options, **others):
        parsed.append(options)

    CliRunner().invoke(command, EVERY_OPTION.to_argv(), catch_exceptions=False)
    assert parsed == [EVERY_OPTION]


def test_the_sample_has_every_option_that_has_a_flag():
    assert [field.name for field in fields(Options) if not getattr(EVERY_OPTION, field.name)] == ["environ"]


def test_a_fix_with_an_architecture_ends_a_cpu_build():
    assert Options(cpu=True).with_fix(Fix(gpu_arch="8.6", why="")).to_argv() == ["--gpu-arch", "8.6"]
