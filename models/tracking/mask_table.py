"""Lists which frames of an object have a mask, and how each was tracked, without the masks."""

from collections.abc import Callable, Iterable
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask import Origin

# `mark` is 0 where there is no mask.
ROW = np.dtype(
    [("serial", "i4"), ("direction", "i1"), ("is_guess", "?"), ("mark", "u1"), ("doubts", "u1")]
)


class Row(NamedTuple):
    serial: int = 0
    direction: int = 0
    is_guess: bool = False
    mark: int = 0
    doubts: int = 0


class Mark(IntFlag):
    TRACKED = 1
    DOUBTFUL = 2
    OUTDATED = 4


def _origins_of(rows: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    return rows["serial"], rows["direction"], rows["is_guess"]


def ask_by_runs(
    question: Callable[..., HostArray], frames: range, rows: HostArray, bounds: Iterable[int]
) -> HostArray:
    """Returns `question(frame, serial, direction, is_guess)` for each row.

    Masks come in long runs of one origin, so only the first of each run is asked about. A run
    also begins at each of the `bounds`.
    """
    begins = np.zeros(len(frames), bool)
    for values in _origins_of(rows):
        begins[1:] |= values[1:] != values[:-1]
    begins[[bound - frames.start for bound in (frames.start, *bounds) if bound in frames]] = True
    starts = np.flatnonzero(begins)
    answers = question(starts + frames.start, *_origins_of(rows[starts]))
    return np.repeat(answers, np.diff(starts, append=len(frames)))


class MaskTable:
    """One object's rows, one for each frame. It notes which of them have changed."""

    def __init__(self) -> None:
        self._rows = np.zeros(0, ROW)
        self._changed = range(0)

    def row(self, frame: int) -> Row:
        return Row(*self._rows[frame].tolist()) if 0 <= frame < len(self._rows) else Row()

    def rows(self, frames: range) -> HostArray:
        rows, held = np.zeros(len(frames), ROW), self._rows[frames.start : frames.stop]
        rows.view(np.int64)[: len(held)] = held.view(np.int64)  # far faster than field by field
        return rows

    @property
    def length(self) -> int:
        """The number of the frame after the last that has a mask."""
        marked = np.flatnonzero(self._rows["mark"])
        return int(marked[-1]) + 1 if len(marked) else 0

    def put(self, frame: int, origin: Origin, doubts: int) -> None:
        mark = Mark.TRACKED.value | Mark.DOUBTFUL.value * bool(doubts)
        row = origin.serial, origin.direction, origin.is_guess, mark, doubts
        self._change(frame, frame + 1)[0] = row

    def clear(self, frame: int) -> None:
        self._change(frame, frame + 1)[0] = Row()

    def fill_gaps(self, start: int, rows: HostArray) -> None:
        """Sets the rows from `start` on, but keeps those that have a mask already."""
        own = self._change(start, start + len(rows))
        np.copyto(own, rows, where=own["mark"] == 0)

    def take_changes(self) -> range:
        """Returns a range that holds every frame that has changed since the last call."""
        changed, self._changed = self._changed, range(0)
        return changed

    def _change(self, start: int, stop: int) -> HostArray:
        if stop > len(self._rows):
            self._rows = self.rows(range(2 * stop))
        self._changed = spanning(self._changed, range(start, stop))
        return self._rows[start:stop]


def spanning(one: range, other: range) -> range:
    """Returns the shortest range that holds both."""
    if not (one and other):
        return one or other
    return range(min(one.start, other.start), max(one.stop, other.stop))
