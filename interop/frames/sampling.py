"""Half-pixel sampling positions, exact so that host and kernels agree, and where layers lie."""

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


def _taps_at(position: NDArray[np.intp], span: int, samples: int) -> Taps:
    """`position` counts in parts of a sample, `span` to each."""
    low, rest = np.divmod(position.clip(0, (samples - 1) * span), span)
    weight = rest.astype(np.float32) / np.float32(span)
    # An exact hit takes half of one sample twice: a zero weight would turn infinity into NaN.
    weight[rest == 0] = 0.5
    return Taps(low, low + (rest > 0), 1 - weight, weight)


class Span(NamedTuple):
    """Along one axis: `length` pixels of a picture became `content` of a model's `whole` input."""

    start: int
    length: int
    offset: int = 0
    content: int = 1
    whole: int = 1

    @property
    def pixels(self) -> slice:
        return slice(self.start, self.start + self.length)

    def cells(self, count: int) -> slice:
        """Those of a layer's `count` that are not all padding."""
        end = -(-(self.offset + self.content) * count // self.whole)
        return slice(self.offset * count // self.whole, end)

    def taps(self, count: int, nearest: bool = False) -> Taps:
        """For each of its pixels, in a layer of `count` cells that covers the whole input."""
        span = 2 * self.length * self.whole
        centre = (2 * np.arange(self.length) + 1) * self.content + 2 * self.offset * self.length
        centre *= count
        return _taps_at(centre // span * span if nearest else centre - span // 2, span, count)


class Placement(NamedTuple):
    """Where a layer lies on its picture."""

    x: Span
    y: Span

    @classmethod
    def over(cls, size: tuple[int, int]) -> "Placement":
        return cls(Span(0, size[0]), Span(0, size[1]))

    def covers(self, point_xy_px: tuple[int, int]) -> bool:
        return all(0 <= at - s.start < s.length for at, s in zip(point_xy_px, self, strict=True))


def taps(source_size: int, target_size: int) -> Taps:
    """The two source samples behind each target sample, and their weights."""
    return Span(0, target_size).taps(source_size)
