"""Focused memory attention: decides which tokens are merged, and when attention is exact instead.

Tokens near an object's mask stay as they are. The other tokens of each square of 4×4 become their
mean, which stands at the most central one and counts for as many as it holds. `fused/bank.cu`
decides the same on the GPU.
"""

import statistics
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

Attention = Literal["exact", "focused"]
EXACT: Attention = "exact"
FOCUSED: Attention = "focused"
ATTENTIONS = EXACT, FOCUSED

SQUARE = 4  # tokens along each side
KEY_REACH, QUERY_REACH = 2, 4  # tokens around a mask that are not merged
EXACT_FRAMES = 3  # after a doubtful one
KEPT_AREAS = 5
MIN_OBJECT_SCORE, MIN_IOU_PERCENT, MIN_AREA_PERCENT = 2, 70, 75


@cache
def square_tokens(side: int) -> HostArray:
    """Returns each square's tokens, the most central first, with −1 where it overhangs."""
    grid = np.pad(
        np.arange(side * side).reshape(side, side), (0, -side % SQUARE), constant_values=-1
    )
    across = len(grid) // SQUARE
    squares = grid.reshape(across, SQUARE, across, SQUARE).swapaxes(1, 2).reshape(across**2, -1)
    distances = np.hypot(*(np.indices((SQUARE, SQUARE)) - (SQUARE - 1) / 2))
    ordered: HostArray = squares[:, np.argsort(distances.ravel(), kind="stable")]
    return ordered


@dataclass(frozen=True)
class TokenGroups:
    """Divides a frame's tokens into groups: single tokens, then what is left of each square."""

    rows: HostArray  # each group's row, among all tokens followed by all squares' means
    centres: HostArray  # the token whose position each group takes
    sizes: HostArray
    shares: HostArray  # the weight of each of `square_tokens` in its square's mean
    group_of: HostArray  # for each token

    @classmethod
    def of(cls, is_single: HostArray) -> "TokenGroups":
        squares, singles = square_tokens(len(is_single)), np.flatnonzero(is_single)
        is_merged = (squares >= 0) & ~is_single.ravel()[squares]
        sizes = is_merged.sum(axis=1)
        used = np.flatnonzero(sizes)
        group_of = np.empty(is_single.size, np.int32)
        group_of[singles] = np.arange(len(singles))
        group_of[squares[is_merged]] = len(singles) + np.arange(len(used)).repeat(sizes[used])
        return cls(
            rows=np.concatenate([singles, is_single.size + used]),
            centres=np.concatenate([singles, squares[used, is_merged[used].argmax(axis=1)]]),
            sizes=np.concatenate([np.ones_like(singles), sizes[used]]),
            shares=is_merged / np.maximum(sizes, 1)[:, None],
            group_of=group_of,
        )


def _near(inside: HostArray, reach: int) -> HostArray:
    window = (2 * reach + 1,) * 2
    views = np.lib.stride_tricks.sliding_window_view(np.pad(inside, reach), window)
    return np.asarray(views.any(axis=(2, 3)))


@dataclass(frozen=True)
class Focus:
    """What a memory's mask means for the frames that attend to it."""

    keys: TokenGroups  # of this memory
    queries: TokenGroups  # of the next frame
    areas: tuple[int, ...]  # of the last masks that were not empty, the newest first
    exact_frames: int  # how many of the next frames get exact attention

    @classmethod
    def of(cls, logits: HostArray, stats: HostArray, before: "Focus | None") -> "Focus":
        mask, side = logits > 0, len(logits) // 4
        inside, area = np.asarray(mask.reshape(side, 4, side, 4).any(axis=(1, 3))), int(mask.sum())
        areas, exact_frames = (before.areas, before.exact_frames) if before else ((), 0)
        smaller, larger = sorted((area, statistics.median(areas or (area,))))
        is_sure = (
            area > 0
            and stats[0] >= MIN_OBJECT_SCORE
            and 100 * stats[1] >= MIN_IOU_PERCENT
            and 100 * smaller >= MIN_AREA_PERCENT * larger
        )
        return cls(
            keys=TokenGroups.of(_near(inside, KEY_REACH)),
            queries=TokenGroups.of(_near(inside, QUERY_REACH)),
            areas=(area, *areas)[:KEPT_AREAS] if area else areas,
            exact_frames=max(exact_frames - 1, 0) if is_sure else EXACT_FRAMES,
        )
