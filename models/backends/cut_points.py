"""Chooses where to cut a run into pieces, and records how long the pieces take."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

SLOW_MS = 100.0  # a slower run on a GPU is sliced by default, and is never tried whole
_LEAST_BUDGET_MS, _USUAL_PIECES = 25.0, 40  # for slicing a slow model by default
_KEPT_RUNS = 200


def default_budget(total_ms: float) -> float:
    return min(max(_LEAST_BUDGET_MS, total_ms / _USUAL_PIECES), SLOW_MS)


def sliced_by_default(model: str, where: str, total_ms: float) -> str:
    """Returns the note that tells the user why a model is sliced."""
    return (
        f"{model} takes {total_ms:.0f} ms {where}, so it is cut into pieces of "
        f"{default_budget(total_ms):.0f} ms to keep the screen alive; --budget sets another "
        "length, and 0 none."
    )


def pack(costs: Sequence[float], limit: float, prices: Sequence[float] | None = None) -> list[int]:
    """Returns the bounds of pieces that each cost at most `limit`, unless they cannot be cut.

    `prices` holds the price of a cut before each step, or infinity. The total price is minimised.
    """
    prices = prices or [1.0] * len(costs)
    positions = [0, *(n for n in range(1, len(costs)) if prices[n] < math.inf), len(costs)]
    blocks = [sum(costs[start:stop]) for start, stop in pairwise(positions)]
    best: list[tuple[float, int]] = [(0.0, 0)]  # for each position: total price, previous cut
    for end in range(1, len(positions)):
        total, busy, options = 0.0, 0, []
        for start in reversed(range(end)):
            total, busy = total + blocks[start], busy + bool(blocks[start])
            if total > limit and busy > 1:
                break
            options.append((best[start][0] + (prices[positions[start]] if start else 0), start))
        best.append(min(options))
    bounds = [len(positions) - 1]
    while bounds[-1]:
        bounds.append(best[bounds[-1]][1])
    return [positions[n] for n in reversed(bounds)]


class Slices:
    """Holds the timings of a sliced model. The running thread adds to them; any thread may read."""

    def __init__(
        self,
        name: str,
        budget_ms: float,
        nodes: Sequence[int],
        pieces_ms: Sequence[float],
        whole_ms: float | None,
    ) -> None:
        self.name, self.budget_ms = name, budget_ms
        self.nodes = tuple(nodes)  # the number of nodes in each piece
        self.whole_ms = whole_ms  # None if an unsliced run was too slow to try
        self._planned = tuple(pieces_ms)
        self._runs: deque[tuple[float, ...]] = deque(maxlen=_KEPT_RUNS)

    def add(self, pieces_ms: Sequence[float]) -> None:
        self._runs.append(tuple(pieces_ms))

    @property
    def pieces_ms(self) -> list[float]:
        """Returns each piece's median time on the host's clock, from launch to completion."""
        runs = list(self._runs)[1:] or [self._planned]  # a first run also warms up
        return [statistics.median(times) for times in zip(*runs, strict=True)]

    @property
    def cost(self) -> str:
        """Returns a sentence that compares the sliced time with the unsliced time."""
        total = sum(self.pieces_ms)
        if not self.whole_ms:
            return f"{total:.1f} ms in all. A whole run, to set against that, was not risked."
        more = total / self.whole_ms - 1
        return f"{total:.1f} ms in all, against {self.whole_ms:.1f} ms whole ({more:+.0%})."
