"""What makes an op project's next build short: the record of what is current, and precompiled headers.

Ninja compares dates, and knows only some of the inputs. So kitlock's record decides what is current, and Ninja is
made to see all the rest as out of date.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kitlock.model.work import Step
from kitlock.projects.op import precompiled
from kitlock.projects.op.commands import Edge
from kitlock.projects.op.freshness.files import Files, State
from kitlock.projects.op.freshness.record import Record
from kitlock.sources.includes import SourceFile
from kitlock.util import cache
from kitlock.util.changes import file_system_time, next_tick
from kitlock.util.fs import write_atomically
from kitlock.util.hashing import digest
from kitlock.util.log import Logger

if TYPE_CHECKING:
    from kitlock.projects.op.build_review import Review

log = Logger(__name__)

_RECORD = "inputs.json"
#: Touched to read the file system's clock.
_CLOCK = "clock"


class NinjaIncremental:
    """The op adapter's `Incremental`."""

    def __init__(
        self,
        steps: Sequence[Step],
        edges: Sequence[Edge],
        sources: Mapping[str, SourceFile],
        include_dirs: Sequence[Path] = (),
        makes_headers: bool = True,
        first_headers: Callable[[Sequence[Edge]], Collection[Path]] = lambda stale: (),
    ) -> None:
        """`steps[0]` starts Ninja, and each edge comes after those that make its inputs.

        `sources` are the project's files as the recipe was made from them, by their paths.
        Without `makes_headers`, no precompiled header is made for the next build.
        `first_headers` takes the edges that have to run, and returns the folders of the headers to make before them.
        """
        self._steps = steps
        self._edges = edges
        self._sources = sources
        self._include_dirs = include_dirs
        self._makes_headers = makes_headers
        self._first_headers = first_headers
        self._work_dir = steps[0].cwd
        self._files = Files(self._work_dir)
        self._commands = {edge.output: digest(edge.commands, edge.inputs) for edge in edges}
        self._record = Record({}, {})
        self._changed: set[str] = set()
        self._missing_headers: list[precompiled.PrecompiledHeader] = []
        self._has_made_headers = False

    def has_work(self) -> bool:
        record = Record.read(self._work_dir / _RECORD)
        if record.started is not None:
            record = self._after_interruption(record)
        self._record = record
        # With a second step, the first has arguments of the user's, which may do more than build.
        if len(self._steps) > 1:
            return True
        return len(self._current_outputs(self._files.states(record.states))) < len(self._edges)

    def start(self) -> None:
        uses: dict[Path, list[precompiled.PrecompiledHeader]] = {}
        for header in (edge.precompiled for edge in self._edges if edge.precompiled):
            uses.setdefault(header.folder, []).append(header)
        missing = [folder for folder, headers in uses.items() if not precompiled.offer(headers, self._include_dirs)]
        first = self._prepare_first_headers([uses[folder] for folder in missing])
        for folder, headers in uses.items():
            if folder not in first:
                (self._work_dir / headers[0].script).unlink(missing_ok=True)
                (self._work_dir / headers[0].ready).touch()
        self._missing_headers = [uses[folder][0] for folder in missing if folder not in first]
        self._has_made_headers = bool(first)

        started = next_tick(self._work_dir / _CLOCK)
        named = set(self._commands).union(self._sources, *(edge.inputs for edge in self._edges))
        # The recorded names come first and keep their order, as the record refers to their positions.
        states = self._files.states([*self._record.states, *named])
        current = self._current_outputs(states)
        for edge in self._edges:
            if edge.output not in current:
                self._invalidate(edge)
                states |= self._files.states([edge.output])
        kept = {output: self._record.outputs[output] for output in current}
        self._record = Record(states, kept, started, self._commands)
        self._record.write(self._work_dir / _RECORD)

    def _prepare_first_headers(self, missing: Sequence[Sequence[precompiled.PrecompiledHeader]]) -> set[Path]:
        """Make Ninja begin with the missing headers that pay for themselves in this build, and return their folders."""
        if not missing:
            return set()
        current = self._current_outputs(self._files.states(self._record.states))
        wanted = self._first_headers([edge for edge in self._edges if edge.output not in current])
        first: set[Path] = set()
        for headers in missing:
            header = headers[0]
            if header.folder in wanted and precompiled.has_room(len(first) + 1):
                with log.ignoring(OSError, doing="preparing a precompiled header"):
                    precompiled.write_inputs(header)
                    script = precompiled.making_script(headers, self._include_dirs)
                    write_atomically(self._work_dir / header.script, script)
                    (self._work_dir / header.ready).unlink(missing_ok=True)
                    first.add(header.folder)
        return first

    def record(self) -> None:
        self._record, self._changed = self._review(self._record, self._edges)
        self._record.write(self._work_dir / _RECORD)

    def changed_inputs(self) -> list[Path]:
        now = self._files.states(self._record.states)
        changed = self._changed.union(name for name, state in now.items() if state != self._record.states[name])
        paths = {Path(self._files.path(name)) for name in changed}
        # The ported copies and the commands were worked out from these texts, before the build began.
        paths.update(source.path for source in self._sources.values() if SourceFile(source.path).text != source.text)
        return sorted(paths)

    def prepare_next_build(self) -> None:
        if self._has_made_headers:
            cache.prune()
        if self._makes_headers and self._missing_headers:
            precompiled.make_in_background(self._missing_headers, self._steps[0].environ)

    def _current_outputs(self, now: Mapping[str, State]) -> set[str]:
        record = self._record
        changed = {name for name, state in record.states.items() if now[name] != state}
        inputs = record.inputs() if changed else {}
        current = set()
        for edge in self._edges:
            output = edge.output
            if output not in record.outputs or record.outputs[output].command != self._commands[output]:
                log.debug("%s has not been made with its present command", output)
            elif causes := changed.intersection([output, *inputs.get(output, ())]):
                log.debug("%s is out of date, since %s has changed", output, min(causes))
            elif all(name in current for name in edge.inputs if name in self._commands):
                current.add(output)
        return current

    def _invalidate(self, edge: Edge) -> None:
        """Make Ninja run an edge."""
        output = self._work_dir / edge.output
        if edge.trace and output.is_file() and not output.is_symlink():
            os.utime(output, (1, 1))  # The last good library stays in place until its successor is whole.
        else:
            output.unlink(missing_ok=True)
        if edge.depfile:
            (self._work_dir / edge.depfile).unlink(missing_ok=True)

    def _after_interruption(self, record: Record) -> Record:
        """Return the record that an interrupted build would have left, so that its finished objects are kept."""
        planned = record.planned or {}
        edges = []
        now = self._files.states(record.outputs)
        for edge in self._edges:
            is_untouched = edge.output in now and now[edge.output] == record.states[edge.output]
            # Only for an object does Ninja say whether it was finished.
            if (is_untouched or edge.depfile) and planned.get(edge.output) == self._commands[edge.output]:
                edges.append(edge)
        reviewed = self._review(record, edges).record
        reviewed.write(self._work_dir / _RECORD)
        return reviewed

    def _review(self, record: Record, edges: Sequence[Edge]) -> Review:
        from kitlock.projects.op.build_review import review

        end = file_system_time(self._work_dir / _CLOCK)
        return review(record, end, edges, self._commands, self._sources, self._steps[0])
