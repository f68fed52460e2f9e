"""The tool that draws only boxes, with guide lines: by a drag, or by a click at two corners."""

import math

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.projects.editor import Editor
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.prompt_marks import draw_box
from maskscope.app.ui.tools.tool import DRAG_EM, Canvas, Tool
from maskscope.models.tracking.prompts import Box


def box_between(corner: tuple[float, float], canvas: Canvas) -> Box | None:
    """Returns the box from a corner, in the picture's pixels, to the mouse, if any is inside."""
    other = canvas.viewport.to_picture(*canvas.mouse)
    (left, right), (top, bottom) = (
        sorted(min(max(value, 0), most) for value in values)
        for *values, most in zip(corner, other, canvas.viewport.size, strict=True)
    )
    return (left, top, right, bottom) if left < right and top < bottom else None


class BoxTool(Tool):
    name, icon, key = "Box", icons.ICON_FA_VECTOR_SQUARE, imgui.Key.u
    purpose = "Drag a box around the object, or click two of its corners"

    def __init__(self) -> None:
        self._corner: tuple[float, float] | None = None  # in the picture, which may be zoomed
        self._is_held = False

    def hint(self, editor: Editor) -> str:
        if self._corner and not self._is_held:
            return "Click the opposite corner. Esc cancels."
        if tracked := editor.selected:
            return f"{tracked.name}: drag a box, or click two corners. With Shift: a new object."
        return "Drag a box around a new object, or click two of its corners."

    def cancel(self) -> bool:
        had_corner, self._corner, self._is_held = self._corner is not None, None, False
        return had_corner

    def draw(self, canvas: Canvas) -> Box | None:
        viewport = canvas.viewport
        if canvas.is_hovered or canvas.is_held:
            _draw_guides(canvas)
        if canvas.is_pressed and imgui.is_mouse_down(imgui.MouseButton_.left):
            self._corner, self._is_held = self._corner or viewport.to_picture(*canvas.mouse), True
        elif canvas.is_pressed:
            self.cancel()
        if self._corner is None:
            return None
        is_released, self._is_held = self._is_held and not canvas.is_held, canvas.is_held
        if math.dist(viewport.to_window(*self._corner), canvas.mouse) < widgets.em(DRAG_EM):
            return None
        box = box_between(self._corner, canvas)
        if is_released:
            self._corner = None
            if box:
                canvas.tracking.add(canvas.picture, box, imgui.get_io().key_shift)
            return None
        if box:
            draw_box(box, viewport, imgui.get_color_u32(theme.TEXT))
        return box


def _draw_guides(canvas: Canvas) -> None:
    """Draws a light line beside a dark one, so that they show on any picture."""
    draw, (x, y) = imgui.get_window_draw_list(), canvas.mouse
    left, top, right, bottom = canvas.viewport.rect
    for shift, colour in ((1, theme.STAGE), (0, theme.TEXT)):
        ink = imgui.get_color_u32(imgui.get_color_u32(colour), 0.6)
        draw.add_line(ImVec2(left, y + shift), ImVec2(right, y + shift), ink)
        draw.add_line(ImVec2(x + shift, top), ImVec2(x + shift, bottom), ink)
