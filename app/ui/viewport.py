"""Zooms and pans the picture within its area."""

import math

from maskscope.render.display import Rect

_MAX_ZOOM = 64.0
_MIN_SHARE_OF_FIT = 0.25


class Viewport:
    """Maps between the picture and the window. The area and mouse points are in window units."""

    def __init__(self) -> None:
        self.area: Rect = (0, 0, 1, 1)
        self.size = (1, 1)
        self.fit()

    def fit(self) -> None:
        self._zoom: float | None = None
        self._centre = (0.5, 0.5)  # the point of the picture that is in the middle of the area

    def update(self, area: Rect, size: tuple[int, int]) -> None:
        if size != self.size:
            self.fit()
        self.area, self.size = area, size

    @property
    def _fitting_zoom(self) -> float:
        left, top, right, bottom = self.area
        return min(max(right - left, 1) / self.size[0], max(bottom - top, 1) / self.size[1])

    @property
    def zoom(self) -> float:
        return self._zoom or self._fitting_zoom

    @property
    def rect(self) -> Rect:
        width, height = self.size[0] * self.zoom, self.size[1] * self.zoom
        left = (self.area[0] + self.area[2]) / 2 - self._centre[0] * width
        top = (self.area[1] + self.area[3]) / 2 - self._centre[1] * height
        return left, top, left + width, top + height

    @property
    def visible(self) -> tuple[int, int, int, int] | None:
        """The left, top, right and bottom of the picture's pixels that are in view, if any are."""
        (left, top), (right, bottom) = (self.to_picture(*self.area[n : n + 2]) for n in (0, 2))
        left, top = max(math.floor(left), 0), max(math.floor(top), 0)
        right, bottom = min(math.ceil(right), self.size[0]), min(math.ceil(bottom), self.size[1])
        return (left, top, right, bottom) if left < right and top < bottom else None

    def to_picture(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.rect[0]) / self.zoom, (y - self.rect[1]) / self.zoom

    def to_window(self, x: float, y: float) -> tuple[float, float]:
        return self.rect[0] + x * self.zoom, self.rect[1] + y * self.zoom

    def pixel_at(self, x: float, y: float) -> tuple[int, int] | None:
        column, row = self.to_picture(x, y)
        inside = 0 <= column < self.size[0] and 0 <= row < self.size[1]
        return (int(column), int(row)) if inside else None

    def pan(self, dx: float, dy: float) -> None:
        """Moves the picture, but keeps part of it in the middle so that it cannot be lost."""
        x = self._centre[0] - dx / (self.size[0] * self.zoom)
        y = self._centre[1] - dy / (self.size[1] * self.zoom)
        self._centre = min(max(x, 0), 1), min(max(y, 0), 1)

    def zoom_by(self, factor: float, around: tuple[float, float] | None = None) -> None:
        before, fitting = self.zoom, self._fitting_zoom
        least, most = min(fitting * _MIN_SHARE_OF_FIT, 0.5), max(fitting, _MAX_ZOOM)
        self._zoom = min(max(before * factor, least), most)
        if around:
            left, top, right, bottom = self.area
            drift = 1 - self._zoom / before
            self.pan(
                (around[0] - (left + right) / 2) * drift, (around[1] - (top + bottom) / 2) * drift
            )
