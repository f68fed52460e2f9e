"""Joins an object's doubtful frames into the stretches that a reviewer goes through."""

from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

_MAX_GAP = 5  # frames between two doubtful ones of one stretch


class Stretch(NamedTuple):
    key: int  # of its object
    frames: range
    doubts: int  # every `Doubt` that one of its frames has
    weight: int  # the reasons of all its frames, counted together

    @property
    def by_time(self) -> tuple[int, int]:
        return self.frames.start, self.key

    @property
    def worst_first(self) -> tuple[int, int, int]:
        return -self.weight, *self.by_time


def stretches_of(key: int, frames: HostArray, doubts: HostArray) -> list[Stretch]:
    """Takes the doubtful frames in order, and the doubts of each."""
    if not len(frames):
        return []
    firsts = np.flatnonzero(np.diff(frames, prepend=-_MAX_GAP - 2) > _MAX_GAP + 1)
    columns = (
        frames[firsts],
        np.maximum.reduceat(frames, firsts) + 1,
        np.bitwise_or.reduceat(doubts, firsts),
        np.add.reduceat(np.bitwise_count(doubts), firsts, dtype=np.int64),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Stretch(key, range(start, stop), *rest) for start, stop, *rest in rows]
