"""Turns the mouse over the picture into prompts, and draws those of the frame."""

import math

from imgui_bundle import ImVec2, imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import Box, Point

_DRAG_EM = 0.4
_QUIET_EM = 1.0  # around the last click, where a preview would hide its result


def hint_for(editor: Editor) -> str:
    if tracked := editor.selected:
        return f"{tracked.name}: click to add, right click to exclude. N: new object. T: track all."
    which = "another" if editor.objects else "an"
    return f"Click {which} object, or drag a box around it. T tracks them all."


class Prompting:
    """The click and box tool. Call `draw` right after the item that covers the picture."""

    def __init__(self) -> None:
        self._pressed_at: tuple[float, float] | None = None
        self._includes = True
        self._clicked_at = (-math.inf, -math.inf)

    def draw(
        self, tracking: Tracking, picture: Picture, viewport: Viewport, panning: bool, playing: bool
    ) -> None:
        io = imgui.get_io()
        mouse = io.mouse_pos.x, io.mouse_pos.y
        if imgui.is_item_activated() and not panning:
            self._pressed_at = mouse
            self._includes = imgui.is_mouse_down(imgui.MouseButton_.left)
        shape: Point | Box | None = None
        if self._pressed_at:
            shape = self._gesture(self._pressed_at, mouse, viewport)
            if imgui.is_key_pressed(imgui.Key.escape):
                self._pressed_at = shape = None
            elif not imgui.is_item_active():
                if shape:
                    tracking.add(picture, shape, as_new_object=io.key_shift and self._includes)
                self._pressed_at, self._clicked_at, shape = None, mouse, None
            elif isinstance(shape, tuple):
                _draw_box(shape, viewport, imgui.get_color_u32(theme.TEXT))
        elif math.dist(mouse, self._clicked_at) > widgets.em(_QUIET_EM):
            self._clicked_at = (-math.inf, -math.inf)
            if imgui.is_item_hovered() and not (imgui.is_item_active() or io.key_shift):
                shape = _point(mouse, viewport, include=True)
        tracking.hover(picture, None if playing else shape)
        _draw_prompts(tracking.editor, picture.index, viewport)

    def _gesture(
        self, start: tuple[float, float], end: tuple[float, float], viewport: Viewport
    ) -> Point | Box | None:
        if not self._includes or math.dist(start, end) < widgets.em(_DRAG_EM):
            return _point(start, viewport, self._includes)
        (left, right), (top, bottom) = (
            sorted(min(max(value, 0), most) for value in values)
            for *values, most in zip(
                viewport.to_picture(*start), viewport.to_picture(*end), viewport.size, strict=True
            )
        )
        return left, top, right, bottom


def _point(at: tuple[float, float], viewport: Viewport, include: bool) -> Point | None:
    pixel = viewport.pixel_at(*at)
    return Point(*pixel, include) if pixel else None


def _draw_box(box: Box, viewport: Viewport, ink: int) -> None:
    start, end = (ImVec2(*viewport.to_window(x, y)) for x, y in (box[:2], box[2:]))
    imgui.get_window_draw_list().add_rect(start, end, ink, thickness=widgets.em(0.1))


def _draw_prompts(editor: Editor, frame: int, viewport: Viewport) -> None:
    draw, radius = imgui.get_window_draw_list(), widgets.em(0.5)
    light, dark = imgui.get_color_u32(theme.TEXT), imgui.get_color_u32(theme.STAGE)
    arms = ImVec2(0.6, 0.14) * radius, ImVec2(0.14, 0.6) * radius
    (left, top), zoom = viewport.to_window(0.5, 0.5), viewport.zoom
    for tracked in editor.objects:
        if not (prompt := tracked.prompts.get(frame)):
            continue
        ink = imgui.get_color_u32(theme.of_rgb(tracked.colour))
        if prompt.box:
            _draw_box(prompt.box, viewport, ink)
        for point in prompt.points:
            at = ImVec2(left + point.x * zoom, top + point.y * zoom)
            draw.add_circle_filled(at, radius * 1.2, light)
            draw.add_circle_filled(at, radius, ink if point.include else dark)
            for arm in arms[: 2 if point.include else 1]:
                draw.add_rect_filled(at - arm, at + arm, dark if point.include else light)
