"""Finds the reasons to doubt a tracked mask, from its scores, the frame before and its neighbours.

It runs for every mask while tracking goes on. So a mask's cells are the bits of an integer:
each NumPy call would give up the GIL.
"""

import math
from collections.abc import Iterable
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask import Mask

_MIN_IOU = 0.6
_UNSURE_SCORES = -1.5, 1.0  # the logit that the object is in sight
_AREA_RATIO, _SPECK_CELLS = 1.5, 16
_JUMP_SHARE, _JUMP_CELLS = 0.5, 4  # of the longer side of the smaller box
_OVERLAP_SHARE = 0.3


class Doubt(IntFlag):
    """Projects store these values."""

    UNSTATED = 1  # release 0.1 kept no reason
    VANISHED = 2
    CAME_BACK = 4
    JUMPED = 8
    CHANGED_SIZE = 16
    OVERLAPS = 32
    LOW_CONFIDENCE = 64


_WORDS = {
    Doubt.VANISHED: "vanished",
    Doubt.CAME_BACK: "came back",
    Doubt.JUMPED: "jumped",
    Doubt.CHANGED_SIZE: "changed size",
    Doubt.OVERLAPS: "overlaps another",
    Doubt.LOW_CONFIDENCE: "low confidence",
}


def reasons_of(doubts: int) -> list[str]:
    return [words for doubt, words in _WORDS.items() if doubts & doubt] or ["doubtful"]


def describe(doubts: int) -> str:
    return ", ".join(reasons_of(doubts))


def cells_of(logits: HostArray) -> int:
    """Returns a bit for each cell, row by row, that is set within the mask."""
    return int.from_bytes(np.packbits(logits.view(np.int16) > 0, None, "little").data, "little")


def shared_cells(masks: Iterable[int]) -> int:
    """Returns the cells that lie in two or more of the masks."""
    seen = shared = 0
    for cells in masks:
        shared |= seen & cells
        seen |= cells
    return shared


def _bounds(bits: int) -> tuple[int, int]:
    return (bits & -bits).bit_length() - 1, bits.bit_length() - 1


class Shape(NamedTuple):
    """What the next frame is compared with. Lengths are in cells."""

    area: int
    centre: tuple[float, float] = 0, 0  # of its box
    extent: int = 0  # that box's longer side
    overlaps: bool = False

    @classmethod
    def of(cls, cells: int, side: int, shared: int = 0) -> "Shape":
        if not cells:
            return cls(0)
        top, bottom = (at // side for at in _bounds(cells))
        columns, rows = cells >> top * side, bottom + 1 - top
        while rows > 1:  # lays one half of the rows over the other
            rows = (rows + 1) // 2
            columns = columns >> rows * side | columns & (1 << rows * side) - 1
        (left, right), area = _bounds(columns), cells.bit_count()
        centre, extent = ((left + right) / 2, (top + bottom) / 2), max(right - left, bottom - top)
        return cls(area, centre, extent + 1, (cells & shared).bit_count() > _OVERLAP_SHARE * area)


def doubts_of(mask: Mask, shape: Shape, before: Shape | None) -> int:
    """Returns the sum of the `Doubt`s. An overlap counts where it begins, since many last."""
    low, high = _UNSURE_SCORES
    if shape.area:
        is_unsure = mask.iou < _MIN_IOU or mask.object_score < high
    else:
        is_unsure = mask.object_score > low
    found = [Doubt.LOW_CONFIDENCE] * is_unsure
    found += [Doubt.OVERLAPS] * (shape.overlaps and not (before and before.overlaps))
    if before and before.area and shape.area:
        smaller, larger = sorted((shape.area, before.area))
        reach = _JUMP_SHARE * min(shape.extent, before.extent) + _JUMP_CELLS
        found += [Doubt.CHANGED_SIZE] * (larger > _AREA_RATIO * smaller + _SPECK_CELLS)
        found += [Doubt.JUMPED] * (math.dist(shape.centre, before.centre) > reach)
    elif before and before.area != shape.area:
        found.append(Doubt.VANISHED if before.area else Doubt.CAME_BACK)
    return sum(found)
