"""Draws the tracking marks on the seek bar. They differ in position and shape as well as colour."""

from typing import NamedTuple

import numpy as np
from imgui_bundle import ImVec2, imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.ui import theme
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.passes import true_runs
from maskscope.models.tracking.prompts import TrackedObject

# A mark's colour, and its top and bottom in half heights of the bar.
_LOOKS = {
    Mark.TRACKED: (theme.BRIGHT, -1.0, 1.0),
    Mark.OUTDATED: (theme.DIM, -1.0, 1.0),
    Mark.DOUBTFUL: (theme.WARNING, 1.8, 4.0),
}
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
        self._by_mark: dict[Mark, tuple[bytes, list[_Rectangle]]] = {}  # with the columns shown
        self._by_object: dict[TrackedObject, dict[int, _Triangle]] = {}  # by pixel
        self._triangles: dict[int, _Triangle] = {}  # the topmost on each pixel

    def draw(self, marks: HostArray, editor: Editor, bar: Bar) -> None:
        selected = editor.selected  # its prompts lie on top
        objects = tuple(sorted(editor.objects, key=lambda tracked: tracked is selected))
        if self._layout != (layout := (bar, len(marks))):
            self._layout, self._marks = layout, None
            self._by_mark, self._by_object, self._triangles = {}, {}, {}
        if marks is not self._marks:
            self._update_rectangles(marks, bar)
        if objects != tuple(self._by_object):
            self._update_triangles(objects, len(marks) - 1, bar)
        draw_list = imgui.get_window_draw_list()
        for _, rectangles in self._by_mark.values():
            for rectangle in rectangles:
                draw_list.add_rect_filled(*rectangle)
        for triangle in self._triangles.values():
            draw_list.add_triangle_filled(*triangle)

    def _update_rectangles(self, marks: HostArray, bar: Bar) -> None:
        self._marks, count = marks, min(len(marks), int(bar.width))
        columns = np.bitwise_or.reduceat(marks, np.arange(count) * len(marks) // count)
        for mark in _LOOKS:
            shown = columns & mark.value > 0
            if mark not in self._by_mark or self._by_mark[mark][0] != shown.tobytes():
                self._by_mark[mark] = shown.tobytes(), _rectangles(shown, mark, bar)

    def _update_triangles(self, objects: tuple[TrackedObject, ...], last: int, bar: Bar) -> None:
        known, self._triangles = self._by_object, {}
        self._by_object = {o: known.get(o) or _triangles(o, last, bar) for o in objects}
        for own in self._by_object.values():
            for pixel, triangle in own.items():
                self._triangles.pop(pixel, None)  # so that it is drawn after its neighbours too
                self._triangles[pixel] = triangle


def _rectangles(shown: HostArray, mark: Mark, bar: Bar) -> list[_Rectangle]:
    colour, *edges = _LOOKS[mark]
    top, bottom = (bar.middle + edge * bar.half_height for edge in edges)
    ink, step, shapes = imgui.get_color_u32(colour), bar.width / len(shown), []
    for run in true_runs(shown):
        left = bar.left + run.start * step
        right = max(bar.left + run.stop * step, left + 2)
        shapes.append((ImVec2(left, top), ImVec2(right, bottom), ink))
    return shapes


def _triangles(tracked: TrackedObject, last: int, bar: Bar) -> dict[int, _Triangle]:
    ink, half = imgui.get_color_u32(theme.of_rgb(tracked.colour)), bar.half_height
    tip, top, wing = bar.middle - 2.6 * half, bar.middle - 5 * half, 1.8 * half
    places = (bar.left + bar.width * frame / max(last, 1) for frame in tracked.prompts)
    return {
        int(x): (ImVec2(x, tip), ImVec2(x - wing, top), ImVec2(x + wing, top), ink) for x in places
    }
