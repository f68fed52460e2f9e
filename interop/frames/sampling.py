"""Places layers on pictures, and computes exact sampling positions so host and kernels agree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Keeps the kernels' positions within 32 bits, and pictures within GL's usual texture size.
MAX_SIDE = 16384


class Taps(NamedTuple):
    """The two source indices and their weights for each output sample along one axis."""

    low: NDArray[np.intp]
    high: NDArray[np.intp]
    low_weight: NDArray[np.float32]
    high_weight: NDArray[np.float32]

    def at(self, where: NDArray[np.intp | np.bool_]) -> "Taps":
        return Taps(
            self.low[where], self.high[where], self.low_weight[where], self.high_weight[where]
        )


def _taps_at(position: NDArray[np.intp], span: int, samples: int) -> Taps:
    """Returns the taps at each `position`, which is in units of 1/`span` of a sample."""
    low, rest = np.divmod(position.clip(0, (samples - 1) * span), span)
    weight = rest.astype(np.float32) / np.float32(span)
    # An exact hit takes half of one sample twice: a zero weight would turn infinity into NaN.
    weight[rest == 0] = 0.5
    return Taps(low, low + (rest > 0), 1 - weight, weight)


class Span(NamedTuple):
    """Maps a picture to a model's input along one axis.

    The `length` pixels from `start` become `content` pixels from `offset`, in an input of `whole`
    pixels.
    """

    start: int
    length: int
    offset: int = 0
    content: int = 1
    whole: int = 1

    @property
    def pixels(self) -> slice:
        return slice(self.start, self.start + self.length)

    def cells(self, count: int) -> slice:
        """Returns the slice of a layer's `count` cells that are not entirely padding."""
        end = -(-(self.offset + self.content) * count // self.whole)
        return slice(self.offset * count // self.whole, end)

    def taps(self, count: int, nearest: bool = False) -> Taps:
        """Returns each pixel's taps into a layer of `count` cells that covers the whole input."""
        span = 2 * self.length * self.whole
        centre = (2 * np.arange(self.length) + 1) * self.content + 2 * self.offset * self.length
        centre *= count
        return _taps_at(centre // span * span if nearest else centre - span // 2, span, count)


class Placement(NamedTuple):
    """Describes where a layer lies on its picture."""

    x: Span
    y: Span

    @classmethod
    def over(cls, size: tuple[int, int]) -> "Placement":
        return cls(Span(0, size[0]), Span(0, size[1]))

    def covers(self, point_xy_px: tuple[int, int]) -> bool:
        return all(0 <= at - s.start < s.length for at, s in zip(point_xy_px, self, strict=True))


def taps(source_size: int, target_size: int) -> Taps:
    """Returns the two source samples for each target sample, and their weights."""
    return Span(0, target_size).taps(source_size)
