"""A set of frames, held as its unbroken runs."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

NO_END = 1 << 31  # a source's length may be an estimate, so a run can go on to its real end


def true_runs(flags: HostArray) -> list[range]:
    """Returns each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def describe_frames(frames: range) -> str:
    return f"frames {frames[0]} to {frames[-1]}" if len(frames) > 1 else f"frame {frames[0]}"


@dataclass(frozen=True)
class Spans:
    bounds: tuple[int, ...] = ()  # ascending: each run's start, then its stop

    @classmethod
    def of(cls, *runs: range) -> "Spans":
        bounds: list[int] = []
        for run in sorted(filter(None, runs), key=lambda run: run.start):
            if bounds and run.start <= bounds[-1]:
                bounds[-1] = max(bounds[-1], run.stop)
            else:
                bounds += run.start, run.stop
        return cls(tuple(bounds))

    @classmethod
    def of_frames(cls, frames: Iterable[int]) -> "Spans":
        return cls.of(*(range(frame, frame + 1) for frame in frames))

    @cached_property
    def _array(self) -> HostArray:
        return np.array(self.bounds, np.int64)

    def __bool__(self) -> bool:
        return bool(self.bounds)

    def __iter__(self) -> Iterator[range]:
        return map(range, self.bounds[::2], self.bounds[1::2])

    def __contains__(self, frame: int) -> bool:
        return bisect_right(self.bounds, frame) % 2 == 1

    def holds(self, frames: Any) -> Any:
        """Does as `in`, for a frame or an array of frames."""
        if isinstance(frames, int):
            return frames in self
        return np.searchsorted(self._array, frames, "right") % 2 == 1

    def flags(self, frames: range) -> HostArray:
        cuts = np.clip([frames.start, *self.bounds, frames.stop], frames.start, frames.stop)
        return np.repeat(np.arange(len(cuts) - 1) % 2 == 1, np.diff(cuts))

    def run_around(self, frame: int) -> range:
        """Returns the run that holds the frame, or an empty range."""
        at = bisect_right(self.bounds, frame)
        return range(*self.bounds[at - 1 : at + 1]) if at % 2 else range(0)

    def count(self, length: int) -> int:
        """Returns the number of its frames in a clip of that length."""
        return sum(len(range(run.start, min(run.stop, length))) for run in self)

    def _combined(self, other: "Spans", rule: Callable[[HostArray, HostArray], Any]) -> "Spans":
        cuts = np.union1d(self._array, other._array)
        changes = np.diff(rule(self.holds(cuts), other.holds(cuts)), prepend=False)
        return Spans(tuple(cuts[changes].tolist()))

    def __or__(self, other: "Spans") -> "Spans":
        return self._combined(other, np.logical_or)

    def __and__(self, other: "Spans") -> "Spans":
        return self._combined(other, np.logical_and)

    def __xor__(self, other: "Spans") -> "Spans":
        return self._combined(other, np.logical_xor)

    def __sub__(self, other: "Spans") -> "Spans":
        return self._combined(other, np.greater)


NO_FRAMES = Spans()


def overlap(one: range, other: range) -> range:
    start = max(one.start, other.start)
    return range(start, max(min(one.stop, other.stop), start))
