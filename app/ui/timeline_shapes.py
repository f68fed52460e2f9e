"""Draws the tracking marks on the seek bar. They differ in position and shape as well as colour."""

from typing import NamedTuple

import numpy as np
from imgui_bundle import ImVec2, imgui

from maskscope.app.ui import theme
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.passes import true_runs
from maskscope.models.tracking.prompts import TrackedObject

_Rectangle = tuple[ImVec2, ImVec2, int]
_Triangle = tuple[ImVec2, ImVec2, ImVec2, int]


class Bar(NamedTuple):
    left: float
    middle: float
    width: float
    half_height: float


class TimelineShapes:
    """Keeps the shapes between redraws, since a long clip has many."""

    def __init__(self) -> None:
        self._layout: tuple[Bar, int] | None = None
        self._marks: HostArray | None = None
        self._columns = b""
        self._objects: tuple[TrackedObject, ...] | None = None
        self._rectangles: list[_Rectangle] = []
        self._triangles: list[_Triangle] = []

    def draw(self, marks: HostArray, objects: tuple[TrackedObject, ...], bar: Bar) -> None:
        if self._layout != (layout := (bar, len(marks))):
            self._layout, self._marks, self._columns, self._objects = layout, None, b"", None
        if marks is not self._marks:
            count = min(len(marks), int(bar.width))
            columns = np.bitwise_or.reduceat(marks, np.arange(count) * len(marks) // count)
            if columns.tobytes() != self._columns:
                self._rectangles = _rectangles(columns, bar)
            self._marks, self._columns = marks, columns.tobytes()
        if objects is not self._objects:
            self._objects, self._triangles = objects, _triangles(objects, len(marks) - 1, bar)
        draw_list = imgui.get_window_draw_list()
        for rectangle in self._rectangles:
            draw_list.add_rect_filled(*rectangle)
        for triangle in self._triangles:
            draw_list.add_triangle_filled(*triangle)


def _rectangles(columns: HostArray, bar: Bar) -> list[_Rectangle]:
    step, half, shapes = bar.width / len(columns), bar.half_height, []
    for mark, colour, top, bottom in (
        (Mark.TRACKED, theme.BRIGHT, -half, half),
        (Mark.OUTDATED, theme.DIM, -half, half),
        (Mark.DOUBTFUL, theme.WARNING, 1.8 * half, 4 * half),
    ):
        ink = imgui.get_color_u32(colour)
        for run in true_runs(columns & mark.value > 0):
            left = bar.left + run.start * step
            right = max(bar.left + run.stop * step, left + 2)
            shapes.append((ImVec2(left, bar.middle + top), ImVec2(right, bar.middle + bottom), ink))
    return shapes


def _triangles(objects: tuple[TrackedObject, ...], last: int, bar: Bar) -> list[_Triangle]:
    """Returns a triangle for each prompt. Of those on one pixel, only the topmost is kept."""
    by_pixel = {}
    for tracked in objects:
        ink = imgui.get_color_u32(theme.of_rgb(tracked.colour))
        for frame in tracked.prompts:
            x = bar.left + bar.width * frame / max(last, 1)
            by_pixel[int(x)] = x, ink
    half = bar.half_height
    tip, top, wing = bar.middle - 2.6 * half, bar.middle - 5 * half, 1.8 * half
    return [
        (ImVec2(x, tip), ImVec2(x - wing, top), ImVec2(x + wing, top), ink)
        for x, ink in by_pixel.values()
    ]
