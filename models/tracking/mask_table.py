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
    """One object's rows, from about its first mask to its last. It notes which have changed."""

    def __init__(self) -> None:
        self._rows, self._first = np.zeros(0, ROW), 0
        self.changed = range(0)

    def row(self, frame: int) -> Row:
        at = frame - self._first
        return Row(*self._rows[at].tolist()) if 0 <= at < len(self._rows) else Row()

    def rows(self, frames: range) -> HostArray:
        rows, start = np.zeros(len(frames), ROW), max(frames.start, self._first)
        held = self._rows[start - self._first : max(frames.stop - self._first, 0)]
        # As integers they are copied far faster than field by field.
        rows.view(np.int64)[start - frames.start :][: len(held)] = held.view(np.int64)
        return rows

    @property
    def length(self) -> int:
        """The number of the frame after the last that has a mask."""
        marked = np.flatnonzero(self._rows["mark"])
        return self._first + int(marked[-1]) + 1 if len(marked) else 0

    def put(self, frame: int, origin: Origin, doubts: int) -> None:
        mark = Mark.TRACKED.value | Mark.DOUBTFUL.value * bool(doubts)
        row = origin.serial, origin.direction, origin.is_guess, mark, doubts
        self._change(frame, frame + 1)[0] = row

    def clear(self, frame: int) -> None:
        self._change(frame, frame + 1)[0] = Row()

    def fill_gaps(self, start: int, rows: HostArray) -> None:
        """Sets the rows from `start` on, but keeps those that have a mask already."""
        if not len(marked := np.flatnonzero(rows["mark"])):
            return
        start, rows = start + int(marked[0]), rows[marked[0] : marked[-1] + 1]
        own = self._change(start, start + len(rows))
        np.copyto(own, rows, where=own["mark"] == 0)

    def take_changes(self) -> range:
        """Returns a range that holds every frame that has changed since the last call."""
        changed, self.changed = self.changed, range(0)
        return changed

    def _change(self, start: int, stop: int) -> HostArray:
        held = range(self._first, self._first + len(self._rows))
        if start < held.start or stop > held.stop:
            whole = spanning(held, range(start, stop))
            first = max(whole.start - len(whole), 0) if start < held.start else whole.start
            past = whole.stop + len(whole) if stop > held.stop else whole.stop
            self._rows, self._first = self.rows(range(first, past)), first
        self.changed = spanning(self.changed, range(start, stop))
        return self._rows[start - self._first : stop - self._first]


def spanning(one: range, other: range) -> range:
    """Returns the shortest range that holds both."""
    if not (one and other):
        return one or other
    return range(min(one.start, other.start), max(one.stop, other.stop))
