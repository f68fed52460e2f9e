"""Zooms and pans the timeline, and maps between its frames and the window."""

from typing import NamedTuple

_FEWEST_FRAMES = 12


class Axis(NamedTuple):
    """The frames in view and where they lie. Each frame has a cell of the same width."""

    frames: range
    left: float
    width: float

    def x_of(self, frame: float) -> float:
        """Returns the left edge of a frame's cell."""
        return self.left + (frame - self.frames.start) * self.width / len(self.frames)

    def position_at(self, x: float) -> float:
        return self.frames.start + (x - self.left) * len(self.frames) / self.width

    def frame_at(self, x: float) -> int:
        """Returns the nearest frame in view. The first and last units give the ends themselves."""
        share = min(max((x - self.left - 1) / max(self.width - 3, 1), 0), 1)
        return self.frames[min(int(share * len(self.frames)), len(self.frames) - 1)]


class TimeWindow:
    """The part of a clip that the timeline shows."""

    def __init__(self, length: int = 1) -> None:
        self.length = length
        self.fit()

    def fit(self) -> None:
        self._start, self._span = 0.0, float(self.length)

    def set_length(self, length: int) -> None:
        """Takes a corrected length, since a source's first may be an estimate."""
        if length != self.length:
            was_zoomed, self.length = self.is_zoomed, length
            self.zoom_by(1, self._start) if was_zoomed else self.fit()

    @property
    def frames(self) -> range:
        count = round(self._span)
        start = min(round(self._start), self.length - count)
        return range(start, start + count)

    @property
    def is_zoomed(self) -> bool:
        return len(self.frames) < self.length

    @property
    def can_zoom_in(self) -> bool:
        return len(self.frames) > _FEWEST_FRAMES

    def zoom_by(self, factor: float, around: float) -> None:
        before, self._span = self._span, min(max(self._span / factor, _FEWEST_FRAMES), self.length)
        self.pan((around - self._start) * (1 - self._span / before))

    def pan(self, frames: float) -> None:
        self._start = min(max(self._start + frames, 0), self.length - self._span)

    def reveal(self, frame: int) -> None:
        """Turns the page if the frame is out of view, with most of the room ahead of it."""
        if frame not in self.frames:
            share = 0.1 if frame > self._start else 0.9
            self.pan(frame - share * self._span - self._start)
