"""Estimating how long a build has left, from the counts in its progress lines.

Only the later part of the build is measured, since a build starts with what is cached or trivial. There is no
estimate until the counts can bear one, as none is better than one that is wrong by hours.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

#: The rate is that of the later half of the time so far, within these limits.
_MIN_WINDOW_SECONDS = 60
_MAX_WINDOW_SECONDS = 3600
_MIN_ACTIONS_IN_WINDOW = 10
#: The window is cut into slices. One that is this many times as fast as the median was a run of cached actions.
_SLICES = 6
_BURST_FACTOR = 5
#: While the total grows by more than this share of what gets done, it is not yet the real total.
_MAX_GROWTH = 0.5
_MIN_SECONDS_SHOWN = 45


class _Sample(NamedTuple):
    time: float
    done: int
    total: int


class TimeLeft:
    """The estimate for one step. Times are seconds on any clock that does not go back."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []

    def add(self, time: float, done: int, total: int) -> None:
        """Take the counts of a progress line."""
        last = self._samples[-1] if self._samples else None
        # Maven or make has started another build, or Bazel has only now found the work.
        if last and (done < last.done or total > 2 * last.total):
            self._samples.clear()
        # While it is analysing, Bazel prints `[0 / 1]` or `[1 / 1]`, which says nothing of how fast actions are.
        if done:
            self._samples.append(_Sample(time, done, total))

    def seconds(self) -> float | None:
        """Return the time that was left at the last line, or None if that cannot be told."""
        if not self._samples:
            return None
        last = self._samples[-1]
        elapsed = last.time - self._samples[0].time
        if elapsed < _MIN_WINDOW_SECONDS:
            return None
        window = min(max(elapsed / 2, _MIN_WINDOW_SECONDS), _MAX_WINDOW_SECONDS)
        marks = [self._at(last.time - window * part / _SLICES) for part in range(_SLICES, -1, -1)]

        recent = marks[-3]
        if last.total - recent.total > _MAX_GROWTH * (last.done - recent.done):
            return None
        counts = sorted(later.done - earlier.done for earlier, later in pairwise(marks))
        usual = max(counts[(_SLICES - 1) // 2], 1)
        steady = [count for count in counts if count <= _BURST_FACTOR * usual]
        if sum(steady) < _MIN_ACTIONS_IN_WINDOW:
            return None
        rate = sum(steady) / (window * len(steady) / _SLICES)
        return (last.total - last.done) / rate

    def _at(self, time: float) -> _Sample:
        """Return the last sample up to a time."""
        return self._samples[max(bisect_right(self._samples, time, key=lambda sample: sample.time) - 1, 0)]

    def text(self) -> str:
        """Return words such as `about 2 h 10 min left`, no more exact than the estimate is, or "" if there is none."""
        seconds = self.seconds()
        if seconds is None or seconds < _MIN_SECONDS_SHOWN:
            return ""
        minutes = seconds / 60
        unit = 1 if minutes < 20 else 5 if minutes < 120 else 10 if minutes < 360 else 60
        hours, rest = divmod(round(minutes / unit) * unit, 60)
        parts = [f"{count} {name}" for count, name in ((hours, "h"), (rest, "min")) if count]
        return f"about {' '.join(parts)} left"
