"""The brush and the eraser, which change a mask to the pixel."""

import math
from typing import ClassVar

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.projects.drawing import Stroke, Xy
from maskscope.app.projects.editor import Editor
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.tools.tool import Canvas, Tool, ink_for

SIZES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512  # in pixels


class BrushTool(Tool):
    name, icon, key = "Brush", icons.ICON_FA_PAINTBRUSH, imgui.Key.k
    purpose = "Paint the object's mask. The right button erases"
    adds: ClassVar[bool] = True

    def __init__(self) -> None:
        self.size = 16
        self._stroke: Stroke | None = None
        self._path: list[Xy] = []
        self._frame = -1
        self._sent: list[Stroke] = []  # they are drawn until the mask shows them

    def resize(self, steps: int) -> None:
        self.size = SIZES[min(max(SIZES.index(self.size) + steps, 0), len(SIZES) - 1)]

    def hint(self, editor: Editor) -> str:
        doing, other = ("paint", "erases") if self.adds else ("erase", "paints")
        if tracked := editor.selected:
            return f"{tracked.name}: drag to {doing}; the right button {other}. [ and ]: size."
        return "Paint a new object, or select one." if self.adds else "Select the object to erase."

    def cancel(self) -> bool:
        had_stroke, self._stroke = self._stroke is not None, None
        return had_stroke

    def draw(self, canvas: Canvas) -> None:
        tracking, at = canvas.tracking, self._centre(canvas)
        if canvas.picture.index != self._frame or not tracking.is_editing:
            self._frame, self._sent = canvas.picture.index, []
        if canvas.is_pressed:
            tracking.pause()
            self._path = [at]
            adds = imgui.is_mouse_down(imgui.MouseButton_.left) == self.adds
            self._stroke = Stroke(self._path, self.size, adds)
        elif self._stroke and at != self._path[-1]:
            self._path.append(at)
        if self._stroke and not canvas.is_held:
            tracking.draw(canvas.picture, self._stroke)
            self._sent.append(self._stroke)
            self._stroke = None
        for stroke in filter(None, (*self._sent, self._stroke)):
            _draw_stroke(stroke, canvas)
        if canvas.is_hovered or canvas.is_held:
            _draw_cursor(ImVec2(*canvas.viewport.to_window(*at)), self.size * canvas.viewport.zoom)

    def _centre(self, canvas: Canvas) -> Xy:
        """Keeps to the pixel grid, so that the brush has the same shape everywhere."""
        x, y = canvas.viewport.to_picture(*canvas.mouse)
        if self.size % 2:
            return math.floor(x) + 0.5, math.floor(y) + 0.5
        return round(x), round(y)


class EraserTool(BrushTool):
    name, icon, key = "Eraser", icons.ICON_FA_ERASER, imgui.Key.r
    purpose = "Erase from the object's mask. The right button paints"
    adds = False


def _draw_stroke(stroke: Stroke, canvas: Canvas) -> None:
    draw, ink = imgui.get_window_draw_list(), ink_for(canvas.tracking.editor, stroke.adds)
    (left, top), zoom = canvas.viewport.to_window(0, 0), canvas.viewport.zoom
    width, before = max(stroke.diameter * zoom, 1), None
    for x, y in stroke.path:
        at = ImVec2(left + x * zoom, top + y * zoom)
        draw.add_circle_filled(at, width / 2, ink)
        if before is not None:
            draw.add_line(before, at, ink, width)
        before = at


def _draw_cursor(at: ImVec2, diameter: float) -> None:
    draw, radius = imgui.get_window_draw_list(), max(diameter / 2, widgets.em(0.1))
    for shift, colour in ((1, theme.STAGE), (0, theme.TEXT)):
        draw.add_circle(at, radius + shift, imgui.get_color_u32(colour))
