"""Computes COCO's run-length code, for every id of several label maps at once.

Each NumPy call releases the GIL, and at hundreds of frames a second that holds up inference.
So a frame takes only a few calls, and the many others serve a batch. pycocotools would keep the
GIL for milliseconds on each object.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

_SHIFTS = 5 * np.arange(6, dtype=np.int32)  # groups of five bits, which hold any count of pixels


class Changes(NamedTuple):
    """The pixels of a label map that differ from the pixel above, and its top row."""

    shape: tuple[int, ...]
    positions: HostArray  # counted along the rows, from the second
    ids: HostArray
    top_row: HostArray

    @classmethod
    def of(cls, labels: HostArray) -> "Changes":
        flat, width = labels.reshape(-1), labels.shape[1]
        positions = np.flatnonzero(flat[width:] != flat[:-width])
        top_row = np.frombuffer(flat[:width].tobytes(), flat.dtype)
        return cls(labels.shape, positions, flat[width:].take(positions), top_row)


class Region(NamedTuple):
    number: int  # of its label map
    id: int
    counts: str
    box_xywh: tuple[int, int, int, int]
    area: int


def _runs(maps: Sequence[Changes]) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """Returns the map, id, start and end of each column-major run, sorted in that order."""
    (height, width), numbers = maps[0].shape, np.arange(len(maps))
    rows, columns = np.divmod(np.concatenate([m.positions for m in maps]), width)
    starts = np.append(columns * height + rows + 1, np.tile(np.arange(width) * height, len(maps)))
    lengths = [len(m.positions) for m in maps]
    owners = np.append(np.repeat(numbers, lengths), np.repeat(numbers, width))
    ids = np.concatenate([*(m.ids for m in maps), *(m.top_row for m in maps)])
    packed = np.sort(owners << 48 | starts << 16 | ids)
    packed = packed[np.diff(packed & ~(0xFFFFFFFF << 16), prepend=-1) != 0]  # merge across columns
    owners, starts, ids = packed >> 48, packed >> 16 & 0xFFFFFFFF, packed & 0xFFFF
    ends = np.roll(starts, -1)
    ends[ends == 0] = height * width
    order = np.argsort(owners << 16 | ids, kind="stable")
    return owners[order], ids[order], starts[order], ends[order]


def _texts(starts: HostArray, ends: HostArray, firsts: HostArray, size: int) -> list[str]:
    """Returns a compressed RLE string for the runs from each of `firsts` to the next."""
    lasts = np.append(firsts[1:], len(starts)) - 1
    gaps = starts - np.roll(ends, 1)
    gaps[firsts] = starts[firsts]
    tails = size - ends[lasts]
    counts = np.insert(np.column_stack([gaps, ends - starts]).ravel(), 2 * lasts + 2, tails)
    begins = 2 * firsts + np.arange(len(firsts))
    past = np.append(begins[1:], len(counts))
    # From its fourth on, a count is stored as a difference, in signed groups of five bits.
    is_late = np.arange(len(counts)) - np.repeat(begins, past - begins) > 2
    shifted = (counts - np.roll(counts, 2) * is_late).astype(np.int32)[:, None] >> _SHIFTS
    goes_on = (shifted < -16) | (shifted > 15)
    is_used = np.ones_like(goes_on)
    is_used[:, 1:] = goes_on[:, :-1]
    is_used[past[tails == 0] - 1] = False
    text = ((shifted & 31) + 32 * goes_on + 48)[is_used].astype(np.uint8).tobytes().decode()
    cuts = np.cumsum(is_used.sum(axis=1))[past - 1].tolist()
    return [text[begin:end] for begin, end in zip([0, *cuts], cuts, strict=False)]


def regions(maps: Sequence[Changes]) -> list[Region]:
    """Returns a region for each id in each map. The maps must all have the same shape."""
    (height, width), (owners, ids, starts, ends) = maps[0].shape, _runs(maps)
    firsts = np.flatnonzero(np.diff(owners << 16 | ids, prepend=-1))
    (lefts, tops), (rights, bottoms) = np.divmod(starts, height), np.divmod(ends - 1, height)
    wraps = lefts != rights
    top = np.minimum.reduceat(np.where(wraps, 0, tops), firsts)
    bottom = np.maximum.reduceat(np.where(wraps, height - 1, bottoms), firsts)
    left, right = lefts[firsts], np.maximum.reduceat(rights, firsts)
    boxes = np.column_stack([left, top, right + 1 - left, bottom + 1 - top]).tolist()
    texts, areas = (
        _texts(starts, ends, firsts, height * width),
        np.add.reduceat(ends - starts, firsts),
    )
    numbers = owners[firsts].tolist(), ids[firsts].tolist()
    return list(map(Region, *numbers, texts, map(tuple, boxes), areas.tolist()))
