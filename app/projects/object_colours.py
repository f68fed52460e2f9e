"""Gives a new object its colour."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from heapq import nsmallest

from maskscope.models.tracking.prompts import Prompt, TrackedObject
from maskscope.render.contrast import most_distinct
from maskscope.render.palette import colour_of
from maskscope.render.style import Rgb

_BY_ID = 32  # as in release 0.1
_NEAR_IN_PICTURE, _NEAR_IN_LIST = 8, 2


def colour_for(number: int, anchor: Prompt, others: Sequence[TrackedObject]) -> Rgb:
    """Returns the id's colour, or in a crowd one that stands out from the object's neighbours.

    So many colours cannot all look different, but those that lie side by side can.
    """
    if len(others) < _BY_ID:
        return colour_of(number)

    def distance(other: TrackedObject) -> float:
        at = bisect_left(other.anchors, anchor.picture.index)
        around = other.anchors[max(at - 1, 0) : at + 1]
        frame = min(around, key=lambda frame: abs(frame - anchor.picture.index))
        return math.dist(other.prompts[frame].centre, anchor.centre)

    near = nsmallest(_NEAR_IN_PICTURE, others, distance)
    near += nsmallest(_NEAR_IN_LIST, others, lambda other: abs(other.id - number))
    return most_distinct([other.colour for other in near], {other.colour for other in others})
