"""Fills the small holes of a mask, as Meta's predictor does. `show` in objects.cu is its twin."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import box_of

FILLED_LOGIT = 0.1
_MAX_CELLS, _AT_SIDE = 8, 256


def largest_hole(side: int) -> int:
    """Returns the most cells that are filled: the same share of the picture at any size."""
    return _MAX_CELLS * side**2 // _AT_SIDE**2


def filled(logits: HostArray) -> HostArray:
    """Takes float16 logits. Cells that touch at a corner belong to one hole."""
    inside, most = logits.view(np.int16) > 0, largest_hole(len(logits))
    if not (most and inside.any()):
        return logits
    from scipy import ndimage  # slow to import

    left, top, right, bottom = box_of(inside)
    margin = most + 1  # so that the open background is too large to be a hole
    near = np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
    parts, _ = ndimage.label(~inside[near], np.ones((3, 3)))
    result = logits.copy()
    result[near][(np.bincount(parts.ravel()) <= most)[parts] & (parts > 0)] = FILLED_LOGIT
    return result
