"""Gives a frame's drawn and tracked masks at the picture's size, as the window shows them."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.stored_scores import stored_scores
from maskscope.render.decode_host import decode


def ids_on(annotations: Annotations, frame: int, size: tuple[int, int]) -> HostArray:
    """Returns each pixel's object id. It may wait for the project's database."""
    if (scores := stored_scores(annotations, frame)) is None:
        return np.zeros(size[::-1], np.uint8)
    return scores.ids_of(decode(scores, size).labels, may_share=True)


def pixels_of(
    annotations: Annotations, tracked: TrackedObject, frame: int, size: tuple[int, int]
) -> HostArray:
    """Returns where the object is. A drawn mask is whole, even where another covers it."""
    if drawn := tracked.drawn_on(frame):
        return drawn.pixels()
    return np.asarray(ids_on(annotations, frame, size) == tracked.id)
