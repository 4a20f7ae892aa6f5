"""Showing a run's events on stderr: a bar on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from kitlock.model.install import module_load
from kitlock.model.plan import Plan
from kitlock.model.work import Event, Listener
from kitlock.report.text import columns, echo, echo_labelled
from kitlock.report.time_left import TimeLeft

if TYPE_CHECKING:
    from rich.progress import Progress

#: In a log, a build of more steps than this reports at intervals.
_MAX_LINES = 200
_SECONDS_BETWEEN_LINES = 15


class _Display:
    """A listener that shows events on stderr."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._bar: Progress | None = None
        self._last_line = -math.inf
        self._time_left = TimeLeft()

    def __call__(self, event: Event) -> None:
        now = self._clock()
        if event.kind == "step":
            self._time_left = TimeLeft()
        elif event.kind == "progress":
            self._time_left.add(now, event.done, event.total)

        if event.kind in ("step", "progress") and sys.stderr.isatty():
            self._move_bar(event)
            return
        self.close()
        if event.plan:
            show_plan(event.text, event.plan)
        elif event.kind in ("note", "warning"):
            echo_labelled(event.kind, event.text)
        elif event.kind != "progress":
            echo(event.text, err=True)
        elif event.total <= _MAX_LINES or now > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = now
            left = self._time_left.text()
            echo(f"  [{event.done}/{event.total}] {f'({left}) ' if left else ''}{event.text}", err=True)

    def _move_bar(self, event: Event) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        if event.kind == "step":
            self.close()
        if self._bar is None:
            text = TextColumn("{task.description}", markup=False)
            parts = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), text)
            self._bar = Progress(*parts, console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=None)
            self._bar.start()
        task = self._bar.task_ids[0]
        left = self._time_left.text()
        description = f"({left}) {event.text}" if left else event.text
        self._bar.update(task, description=description[:60], completed=event.done, total=event.total or None)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


@contextlib.contextmanager
def showing_progress(clock: Callable[[], float] = time.monotonic) -> Iterator[Listener]:
    """Yield a listener that shows events, and remove its progress bar afterwards."""
    with contextlib.closing(_Display(clock)) as display:
        yield display


def show_plan(project: str, plan: Plan) -> None:
    """Say what is built and for which device, and then with what."""
    echo(f"{project} project, {'GPU' if plan.uses_gpu else 'CPU'} build: {plan.reasons['device']}", err=True)
    show_choices(plan)


def show_choices(plan: Plan) -> None:
    """Show each chosen install with the reason for it, then the plan's notes and warnings."""
    rows = [(install.label, str(install.path), plan.reasons[kind]) for kind, install in plan.selected.items()]
    if plan.gpu_archs:
        rows.append(("GPU", ", ".join(map(str, plan.gpu_archs)), plan.reasons["gpu_arch"]))
    if plan.cuda_compiler == "clang":
        rows.append(("kernels", "clang", "asked for with cuda-compiler"))
    if plan.cpu_arch:
        why = "asked for with cpu-arch"
        if plan.cpu_arch == "native":
            why += f": the processor of the machine that builds, here {plan.host.cpu_level or plan.host.machine}"
        rows.append(("CPU", plan.cpu_arch, why))
    echo(columns(rows), err=True)
    if line := module_load(plan.selected.values()):
        echo(f"  {line}", err=True)
    for note in plan.notes:
        echo_labelled("note", note)
    for warning in plan.warnings:
        echo_labelled("warning", f"{warning.message} [{warning.source}]")
