"""Finds all objects on a picture from a grid of points, as SAM's automatic mask generator does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import box_of
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.boxes import box_ious
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import Box, Point, Prompt

FINE_GRID, COARSE_GRID = 32, 12  # points along each side
_LEAST_IOU, _LEAST_STABILITY, _NMS_IOU = 0.8, 0.95, 0.7  # the generator's defaults
_STABILITY_OFFSET = int(np.float16(1).view(np.int16))
_PART = 0.8  # the share of a mask that lies in larger ones
_BATCH = 32
_CANDIDATES = 1, 2, 3


class Proposal(NamedTuple):
    prompt: Prompt
    mask: Mask


@dataclass(eq=False)
class Search:
    """Asks the tracker for the objects on a frame. It fills in the rest, on its own thread."""

    frame: int
    done: int = 0  # of `total` prompts, which grows once the grid is done
    total: int = 1
    is_cancelled: bool = False
    found: list[Proposal] | None = field(default=None, repr=False)  # the largest first


def _is_good(mask: Mask) -> bool:
    """Returns whether SAM trusts the mask, and its area hardly depends on the threshold."""
    if not (mask.in_sight and mask.iou > _LEAST_IOU):
        return False
    bits = mask.logits().view(np.int16)  # NumPy compares float16 slowly
    inner = np.count_nonzero(bits > _STABILITY_OFFSET)
    outer = np.count_nonzero(bits >= 0) + np.count_nonzero(bits < _STABILITY_OFFSET - (1 << 15))
    return bool(inner >= _LEAST_STABILITY * outer)


def _suppressed(proposals: Sequence[Proposal]) -> list[Proposal]:
    ranked = sorted(proposals, key=lambda each: -each.mask.iou)
    boxes: list[Box] = [box_of(each.mask.cells()) for each in ranked]
    is_left, kept = np.ones(len(ranked), bool), []
    while is_left.any():
        kept.append(ranked[best := int(is_left.argmax())])
        is_left &= box_ious(boxes[best : best + 1], boxes)[0] <= _NMS_IOU
    return kept


def _without_parts(proposals: Sequence[Proposal], taken: HostArray) -> Iterator[Proposal]:
    """A pixel has one object, so a whole and its parts cannot both be kept."""
    for each in sorted(proposals, key=lambda each: -each.mask.area):
        cells = each.mask.cells(len(taken))
        if np.count_nonzero(cells & taken) < _PART * np.count_nonzero(cells):
            taken = taken | cells
            yield each


def find_objects(
    search: Search,
    picture: Picture,
    grid: int,
    masks_for: Callable[[Sequence[Prompt]], list[Mask]],
    taken: HostArray,
) -> None:
    """Fills in the search, unless it is cancelled. `taken` flags the cells of known objects.

    Each point gives SAM's best mask. Those that find a distinct one give their other two as well.
    """

    def good_ones(prompts: Sequence[Prompt]) -> Iterator[Proposal]:
        batch = _BATCH if grid == FINE_GRID else 1
        for first in range(0, len(prompts), batch):
            if search.is_cancelled:
                return
            own = prompts[first : first + batch]
            for prompt, mask in zip(own, masks_for(own), strict=True):
                if _is_good(mask):
                    yield Proposal(replace(prompt, candidate=mask.candidate), mask)
            search.done += len(own)

    (width, height), shares = picture.size, ((np.arange(grid) + 0.5) / grid).tolist()
    points = [Prompt(picture, (Point(x * width, y * height),)) for y in shares for x in shares]
    search.total = len(points)
    best = _suppressed(list(good_ones(points)))
    others = [
        replace(prompt, candidate=n)
        for prompt, _ in best
        for n in _CANDIDATES
        if n != prompt.candidate
    ]
    search.total += len(others)
    found = _suppressed([*best, *good_ones(others)])
    search.found = [] if search.is_cancelled else list(_without_parts(found, taken))
