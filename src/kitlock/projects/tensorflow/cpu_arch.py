"""`--cpu-arch` in a release's own terms: its rc lines, and the flags that its configure script puts in `opt`."""

from __future__ import annotations

from dataclasses import replace

from kitlock.config.settings import Settings
from kitlock.formats import bazelrc
from kitlock.knowledge import processors
from kitlock.model.plan import Plan
from kitlock.projects.base import BuildContext
from kitlock.projects.support.cpu_arch import cpu_arch_lines, is_processor_flag
from kitlock.projects.tensorflow.configure_inputs import ConfigureInputs
from kitlock.projects.tensorflow.configure_script import predict_rc_lines
from kitlock.projects.tensorflow.release import Release


def with_cpu_arch(
    inputs: ConfigureInputs, release: Release, settings: Settings, plan: Plan, context: BuildContext
) -> ConfigureInputs:
    """Return the inputs with which a release is built for the plan's processor. Without one they stay as they are."""
    target = plan.cpu_target
    if target is None:
        return inputs

    # Up to 2.4.0 the default is `-march=native`, which a plain `bazel build --config=opt` would get.
    given = inputs.variables["CC_OPT_FLAGS"].split()
    opt_flags = [*target.flags, *(flag for flag in given if not is_processor_flag(flag))]
    inputs = replace(inputs, variables={**inputs.variables, "CC_OPT_FLAGS": " ".join(opt_flags)})
    notes = []
    if inputs.has_user_opt_flags and (dropped := [flag for flag in given if flag not in opt_flags]):
        notes.append(f"cpu-arch takes the place of {' '.join(dropped)} in CC_OPT_FLAGS")
    if context.purpose == "env":
        notes.append("the variables give cpu-arch only to --config=opt; `--format command` has all the options for it")

    cpu = cpu_arch_lines(plan, settings, context, predict_rc_lines(release, inputs, plan))
    lines = list(cpu.lines)
    # The script gives the build's tools `-march=native` up to 2.4.0, and later the whole of CC_OPT_FLAGS.
    if baseline := processors.family(plan.host.machine).baseline:
        undone = processors.undoing_flags(target.flags)
        words = tuple(f"--host_copt={flag}" for flag in (baseline, *undone))
        lines.append(bazelrc.Line("build:opt", words))
        if inputs.has_user_opt_flags:  # Then the explicit command has --config=opt, but no lines of a config.
            lines.append(bazelrc.Line("build", words))
    return replace(inputs, rc_lines=(*inputs.rc_lines, *lines), notes=(*inputs.notes, *notes, *cpu.notes))
