"""Half-pixel bilinear sampling positions, computed exactly as the kernels compute them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Keeps the kernels' positions within 32 bits, and pictures within GL's usual texture size.
MAX_SIDE = 16384


class Taps(NamedTuple):
    low: NDArray[np.intp]
    high: NDArray[np.intp]
    low_weight: NDArray[np.float32]
    high_weight: NDArray[np.float32]

    def at(self, where: NDArray[np.intp | np.bool_]) -> "Taps":
        return Taps(
            self.low[where], self.high[where], self.low_weight[where], self.high_weight[where]
        )


def taps(source_size: int, target_size: int) -> Taps:
    """The two source samples behind each target sample, and their weights."""
    span = 2 * target_size
    position = (2 * np.arange(target_size) + 1) * source_size - target_size
    low, rest = np.divmod(position.clip(0, (source_size - 1) * span), span)
    weight = rest.astype(np.float32) / np.float32(span)
    # An exact hit takes half of one sample twice: a zero weight would turn infinity into NaN.
    weight[rest == 0] = 0.5
    return Taps(low, low + (rest > 0), 1 - weight, weight)
