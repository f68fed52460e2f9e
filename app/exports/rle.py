"""COCO's run-length code for every id of a label map at once.

pycocotools takes one transposed mask at a time, and holds the GIL meanwhile.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from maskscope.interop.arrays import HostArray

_GROUPS = np.arange(7)  # of five bits, which hold any count of pixels


class Region(NamedTuple):
    id: int
    counts: str
    box_xywh: tuple[int, int, int, int]
    area: int


def _run_starts(labels: HostArray) -> HostArray:
    """Down the columns. Comparing whole rows finds them without a transpose."""
    height, width = labels.shape
    rows, columns = np.divmod(np.flatnonzero(labels[1:] != labels[:-1]), width)
    at_top = np.flatnonzero(labels[0, 1:] != labels[-1, :-1]) + 1
    return np.sort(np.concatenate([[0], columns * height + rows + 1, at_top * height]))


def _text(counts: HostArray) -> str:
    """From the fourth on, a count is told as a difference; each in signed groups of five bits."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    shifted = values[:, None] >> 5 * _GROUPS
    goes_on = (shifted < -16) | (shifted > 15)
    is_used = np.ones_like(goes_on)
    is_used[:, 1:] = goes_on[:, :-1]
    codes = (shifted & 31) + 32 * goes_on + 48
    return str(codes[is_used].astype(np.uint8).tobytes().decode())


def regions(labels: HostArray, wanted: Container[int]) -> Iterator[Region]:
    height, size = len(labels), labels.size
    starts = _run_starts(labels)
    ends = np.append(starts[1:], size)
    ids = labels[starts % height, starts // height]
    for number in np.unique(ids).tolist():
        if number not in wanted:
            continue
        first, past = starts[ids == number], ends[ids == number]
        counts = np.diff(np.column_stack([first, past]).ravel(), prepend=0, append=size)
        (lefts, tops), (rights, bottoms) = np.divmod(first, height), np.divmod(past - 1, height)
        wraps = (lefts != rights).any()
        top, bottom = (0, height - 1) if wraps else (int(tops.min()), int(bottoms.max()))
        box = int(lefts[0]), top, int(rights[-1] - lefts[0]) + 1, bottom - top + 1
        text = _text(counts if counts[-1] else counts[:-1])
        yield Region(number, text, box, int((past - first).sum()))
