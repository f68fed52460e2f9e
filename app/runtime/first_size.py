"""Chooses an input size at which SAM 2.1 tiny answers a click in about a second on this CPU."""

import timeit

import numpy as np

from maskscope.models.sam2.spec import FULL_SIZE

_SIZES = FULL_SIZE, 768, 512, 384
_PATIENCE_S = 1.2
_SIDE = 768
_PRODUCTS_PER_CLICK = 240  # of two such matrices take as long as a click at the full size


def size_for_this_cpu() -> int:
    matrix = np.ones((_SIDE, _SIDE), np.float32)
    click_s = _PRODUCTS_PER_CLICK * min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    return size_for(click_s)


def size_for(click_s: float) -> int:
    """Takes the time of a click at the full size."""
    return next((n for n in _SIZES if click_s * (n / FULL_SIZE) ** 2 <= _PATIENCE_S), _SIZES[-1])
