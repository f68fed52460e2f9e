"""The usual tool: a click adds to an object, a right click excludes, and a drag draws a box."""

import math

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.prompt_marks import POINT_EM, draw_box, draw_points
from maskscope.app.ui.tools.box import box_between
from maskscope.app.ui.tools.tool import DRAG_EM, Canvas, Tool
from maskscope.models.tracking.prompts import Box, Point, TrackedObject

_QUIET_EM = 1.0  # around the last click, where a preview would hide its result
_NOWHERE = -math.inf, -math.inf


class PointTool(Tool):
    name, icon, key = "Point", icons.ICON_FA_WAND_MAGIC_SPARKLES, imgui.Key.escape
    purpose = "Click to add to the object, right click to exclude, or drag a box"

    def __init__(self) -> None:
        self._pressed_at: tuple[float, float] | None = None
        self._includes = True
        self._clicked_at = _NOWHERE
        self._grabbed: tuple[TrackedObject, int, int] | None = None  # the frame, then the point
        self._is_on_point = self._is_double_click = False

    def hint(self, editor: Editor) -> str:
        if self._is_on_point:
            return "Click to remove the point, or drag to move it."
        if tracked := editor.selected:
            return f"{tracked.name}: click to add, right click to exclude. N: new object."
        which = "another" if editor.objects else "an"
        return f"Click {which} object, or drag a box around it. T tracks them all."

    def cancel(self) -> bool:
        was_pressed, self._pressed_at = self._pressed_at is not None, None
        return was_pressed

    def draw(self, canvas: Canvas) -> Point | Box | None:
        mouse, is_new = canvas.mouse, imgui.get_io().key_shift
        found = _point_at(canvas) if canvas.is_hovered and not is_new else None
        self._is_on_point = found is not None
        if canvas.is_pressed:
            self._pressed_at, self._grabbed = mouse, found
            self._is_double_click = max(imgui.get_io().mouse_clicked_count) > 1
            self._includes = imgui.is_mouse_down(imgui.MouseButton_.left)
        if self._pressed_at and self._grabbed:
            self._drag_point(canvas, self._pressed_at, *self._grabbed)
        elif self._pressed_at:
            shape = self._gesture(canvas, self._pressed_at)
            if canvas.is_held:
                if isinstance(shape, tuple):
                    draw_box(shape, canvas.viewport, imgui.get_color_u32(theme.TEXT))
                return shape
            if shape:
                canvas.tracking.add(canvas.picture, shape, is_new and self._includes)
            self._pressed_at, self._clicked_at = None, mouse
        elif math.dist(mouse, self._clicked_at) > widgets.em(_QUIET_EM):
            self._clicked_at = _NOWHERE
            if canvas.is_hovered and not (canvas.is_held or is_new or found):
                return _point(canvas, mouse, include=True)
        return None

    def _drag_point(
        self,
        canvas: Canvas,
        start: tuple[float, float],
        tracked: TrackedObject,
        frame: int,
        number: int,
    ) -> None:
        has_moved = math.dist(start, canvas.mouse) >= widgets.em(DRAG_EM)
        to = _point(canvas, canvas.mouse, tracked.prompts[frame].points[number].include)
        if not canvas.is_held:
            if has_moved or not self._is_double_click:  # which would remove the point it just made
                canvas.tracking.move_point(tracked, frame, number, to if has_moved else None)
            self._pressed_at, self._clicked_at = None, canvas.mouse
        elif has_moved and to:
            draw_points([to], tracked, canvas.viewport)

    def _gesture(self, canvas: Canvas, start: tuple[float, float]) -> Point | Box | None:
        if not self._includes or math.dist(start, canvas.mouse) < widgets.em(DRAG_EM):
            return _point(canvas, start, self._includes)
        return box_between(canvas.viewport.to_picture(*start), canvas)


def _point_at(canvas: Canvas) -> tuple[TrackedObject, int, int] | None:
    """Returns the selected object's point under the mouse, with its frame and number."""
    tracked, frame = canvas.tracking.editor.selected, canvas.picture.index
    if tracked and frame in tracked.prompts:
        for number, point in reversed(list(enumerate(tracked.prompts[frame].points))):
            at = canvas.viewport.to_window(point.x + 0.5, point.y + 0.5)
            if math.dist(at, canvas.mouse) <= widgets.em(POINT_EM):
                return tracked, frame, number
    return None


def _point(canvas: Canvas, at: tuple[float, float], include: bool) -> Point | None:
    pixel = canvas.viewport.pixel_at(*at)
    return Point(*pixel, include) if pixel else None
