"""Provides black frames as a placeholder source for a model that takes no picture."""

import numpy as np

from maskscope.app.media.source import Source
from maskscope.interop.frames.picture import Picture

_RATE = 25.0


class BlankSource(Source):
    def __init__(self, size: tuple[int, int], frames: int = 1) -> None:
        super().__init__("No source", _RATE)
        self.size, self._frames = size, frames
        self._black = np.full((*size[::-1], 4), (0, 0, 0, 255), np.uint8)

    @property
    def length(self) -> int:
        return self._frames

    def frame(self, index: int) -> Picture:
        return Picture((self._black,), timestamp=index / _RATE, index=index)

    def picture(self, index: int) -> Picture | None:
        return self.frame(index) if index < self._frames else None
