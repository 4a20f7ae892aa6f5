"""The rc lines with which Bazel compiles for `--cpu-arch`, whatever the workspace's own options ask for.

A later `-march` does not undo `-mavx`; only `-mno-avx` does. Bazel puts `--cxxopt` and `--conlyopt` after every
`--copt`, so they win over a config or a script's command line. A rule's own `copts` come later still, and are meant
to: TensorFlow compiles some files for newer processors, and chooses among them as it runs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.formats.bazelrc import Line, Option
from kitlock.knowledge import processors
from kitlock.model.errors import InputError
from kitlock.model.plan import Plan
from kitlock.projects.base import BuildContext
from kitlock.projects.support.bazel.remote_cache import uses_remote_executor

_FOR_PRODUCTS = ("--copt", "--cxxopt", "--conlyopt")
_FOR_TOOLS = ("--host_copt", "--host_cxxopt")
_NAMES_A_PROCESSOR = ("-march=", "-mcpu=")


class CpuLines(NamedTuple):
    lines: tuple[Line, ...] = ()
    notes: tuple[str, ...] = ()


def cpu_arch_lines(
    plan: Plan, settings: Settings, context: BuildContext, rc_lines: Sequence[Line], always: Sequence[Line] = ()
) -> CpuLines:
    """Return what goes after a workspace's `rc_lines`. `always` has the options that a script gives to Bazel."""
    target = plan.cpu_target
    if target is None:
        return CpuLines()
    if target.native_id and uses_remote_executor(settings.sharing):
        raise InputError(
            "cpu-arch native would mean the processor of whichever remote worker compiles a file",
            hint=f"name the processor, as in --cpu-arch {plan.host.cpu_level or 'NAME'}",
        )
    rc_lines = [*rc_lines, *bazelrc.read_home(context.environ), *always]
    active = bazelrc.resolve_options(rc_lines, plan.host.os)

    # `-march=native` reads the same on every machine, and so would share results that are not the same.
    key = [f"-DKITLOCK_NATIVE_CPU={target.native_id}"] if target.native_id else []
    flags = [*target.flags, *_undoing(_beyond(plan, active)), *key]
    lines = [Line("build", tuple(f"--copt={flag}" for flag in flags))]
    lines += _overriding_lines(plan, "build", active)
    for config, options in _options_by_config(rc_lines).items():
        lines += _overriding_lines(plan, f"build:{config}", options)

    notes = [f"cpu-arch overrides {option.value} from {option.where}" for option in _beyond(plan, active)]
    given = [option for option in bazelrc.resolve_options([], "", context.arguments) if option.name in _FOR_PRODUCTS]
    notes += [f"{option.value} on the command line goes beyond cpu-arch" for option in _beyond(plan, given)]
    per_file = _beyond(plan, _per_file_flags(bazelrc.resolve_options(rc_lines, plan.host.os, context.arguments)))
    notes += [f"{option.value} in a --per_file_copt of {option.where} goes beyond cpu-arch" for option in per_file]
    return CpuLines(tuple(lines), tuple(dict.fromkeys(notes)))


def is_processor_flag(flag: str) -> bool:
    """Whether a compiler's flag names a processor or turns on an instruction set."""
    return flag.startswith(_NAMES_A_PROCESSOR) or processors.set_of_flag(flag) is not None


def _overriding_lines(plan: Plan, command: str, options: Sequence[Option]) -> list[Line]:
    """Return the lines that undo what these options say about the processor."""
    assert plan.cpu_target
    words = []
    if beyond := _beyond(plan, options):
        flags = [*plan.cpu_target.flags, *_undoing(beyond)]
        words += [f"{name}={flag}" for name in ("--cxxopt", "--conlyopt") for flag in flags]

    # The tools that the build runs get the baseline, which suits this machine, a remote worker and a shared cache.
    baseline = processors.family(plan.host.machine).baseline
    for name in _FOR_TOOLS:
        for_tools = [option for option in options if option.name == name and is_processor_flag(option.value)]
        if for_tools and baseline:
            words += [f"{name}={flag}" for flag in (baseline, *_undoing(for_tools))]
    if not plan.runs_here and any(map(_builds_tools_as_products, options)):
        words.append("--distinct_host_configuration=true")
    return [Line(command, tuple(words))] if words else []


def _builds_tools_as_products(option: Option) -> bool:
    is_off = option.name == "--distinct_host_configuration" and option.value.lower() in ("false", "no", "0")
    return is_off or option.name == "--nodistinct_host_configuration"


def _beyond(plan: Plan, options: Iterable[Option]) -> list[Option]:
    """Return the options that name another processor, or turn on an instruction set that the target lacks."""
    target = plan.cpu_target
    assert target
    found = []
    for option in options:
        if option.name not in _FOR_PRODUCTS or option.value in target.flags:
            continue
        instruction_set = processors.set_of_flag(option.value)
        is_extra = instruction_set and target.features is not None and instruction_set not in target.features
        if is_extra or option.value.startswith(_NAMES_A_PROCESSOR):
            found.append(option)
    return found


def _per_file_flags(options: Iterable[Option]) -> list[Option]:
    """Return each flag of the `--per_file_copt=FILES@FLAG,FLAG` options, as a `--copt`. Nothing comes after them."""
    flags = []
    for option in options:
        if option.name == "--per_file_copt":
            flags += [Option("--copt", flag, option.where) for flag in option.value.partition("@")[2].split(",")]
    return flags


def _undoing(options: Iterable[Option]) -> list[str]:
    return processors.undoing_flags(option.value for option in options)


def _options_by_config(rc_lines: Iterable[Line]) -> dict[str, list[Option]]:
    """Return the options that each config has itself, without those of the configs that it names."""
    by_config: dict[str, list[Option]] = {}
    for line in rc_lines:
        command, _, config = line.command.partition(":")
        if config:
            by_config.setdefault(config, []).extend(bazelrc.resolve_options([line._replace(command=command)], ""))
    return by_config
