"""Tells, for any frame of one object, the serial of the last edit that reaches it."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import Any

import numpy as np


class EditIndex:
    """Splits the clip at an object's edits and anchors into stretches that the same edits reach.

    Its methods take scalars, or arrays of them. A direction is -1, 0 or 1.
    """

    def __init__(self, edits: Mapping[int, int], anchors: Collection[int]) -> None:
        stops = set(anchors)
        self.bounds = sorted({frame + step for frame in (*edits, *stops) for step in (0, 1)})
        starts = [-1, *self.bounds]
        own = [edits.get(start, 0) for start in starts]
        is_anchor = [start in stops for start in starts]
        self.latest = max(own)
        self._own = np.array(own)
        # Each table has a row for each direction; -1 indexes the last.
        self._carried = np.array(
            [[0] * len(own), _carry(own, is_anchor), _carry(own[::-1], is_anchor[::-1])[::-1]]
        )
        self._up_to = np.array([own, [*accumulate(own, max)], [*accumulate(own[::-1], max)][::-1]])

    def _stretch(self, frame: Any) -> Any:
        # NumPy's search gives up the GIL, which costs the tracker more than the search does.
        if isinstance(frame, int):
            return bisect_right(self.bounds, frame)
        return np.searchsorted(self.bounds, frame, "right")

    def on(self, frame: Any) -> Any:
        """Returns the last edit on the frame itself, or 0."""
        return self._own[self._stretch(frame)]

    def carried_to(self, frame: Any, direction: Any) -> Any:
        """Returns the last edit that tracking in `direction` meets between an anchor and here."""
        return self._carried[direction, self._stretch(frame)]

    def up_to(self, frame: int, direction: int) -> int:
        """Returns the last edit on the frame or anywhere before it in `direction`."""
        return int(self._up_to[direction, self._stretch(frame)])


def _carry(edits: list[int], is_anchor: list[bool]) -> list[int]:
    """Returns for each stretch the last edit of those before it, back to the nearest anchor."""
    carried, last = [], 0
    for edit, stops in zip(edits, is_anchor, strict=True):
        last = 0 if stops else last
        carried.append(last)
        last = max(last, edit)
    return carried
