"""Running one build step: its whole output goes to the log, and its progress to the listener."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from kitlock.builder.output_filter import OutputFilter
from kitlock.model.errors import BuildError
from kitlock.model.work import Event, Listener, Step
from kitlock.util.process import stream
from kitlock.util.text import printable

#: Ninja's `[3/7]` and Bazel's `[1,234 / 5,678]`, which `--show_timestamps` puts a time in front of.
_PROGRESS = re.compile(r"(?:\([0-9:]+\) )?\[(?P<done>[0-9][0-9,]*) ?/ ?(?P<total>[0-9][0-9,]*)\] (?P<action>.*)")
#: The `[ 42%]` of the Makefiles that CMake writes.
_PERCENTAGE = re.compile(r"\[ *(?P<done>[0-9]{1,3})%\] (?P<action>.*)")


def run_step(step: Step, log_file: Path, listener: Listener) -> None:
    """Run a step to its end, and show its warnings. If it fails, raise a BuildError that quotes its errors."""
    listener(Event("step", step.title))
    output = OutputFilter(step.system_paths, step.real_names)
    status = _run(step, output, log_file, listener)

    # A brief step that fails shows nothing but its first error.
    if output.warnings and (status == 0 or not step.is_brief):
        listener(Event("output", output.brief_warnings if step.is_brief else output.warnings))

    if status != 0:
        ending = f"was killed by signal {-status}" if status < 0 else "failed"
        details = output.first_error if step.is_brief else output.errors
        raise BuildError(f"{step.title} {ending}", details=details, log=log_file)


def _run(step: Step, output: OutputFilter, log_file: Path, listener: Listener) -> int:
    """Run the step's program, pass each line of its output on, and return its exit status."""
    with log_file.open("ab", buffering=0) as build_log:
        try:
            running = stream(step.argv, environ=step.environ, cwd=step.cwd)
        except OSError as error:
            raise BuildError(f"{step.title}: cannot start {step.argv[0]}: {error.strerror}") from error

        with running as program:
            build_log.write(os.fsencode(f"$ cd {shlex.quote(str(step.cwd))} && {shlex.join(step.argv)}\n"))
            for line in program.lines():
                build_log.write(line)
                _handle_line(line.decode(errors="replace"), output, listener)
            return program.wait()


def _handle_line(line: str, output: OutputFilter, listener: Listener) -> None:
    plain = printable(line) if "\x1b" in line else line  # An rc file may ask for colours even in a pipe.
    progress = _PROGRESS.match(plain) or _PERCENTAGE.match(plain)
    if progress is None:
        output.add(line)
        return

    output.next_command()
    done = int(progress["done"].replace(",", ""))
    total = int(progress.groupdict().get("total", "100").replace(",", ""))
    listener(Event("progress", printable(progress["action"]), done, total))
