"""Draws the points and boxes of a frame on the picture."""

from collections.abc import Iterable

from imgui_bundle import ImVec2, imgui

from maskscope.app.ui import theme, widgets
from maskscope.app.ui.viewport import Viewport
from maskscope.models.tracking.prompts import Box, Point, TrackedObject

POINT_EM = 0.5  # the radius


def draw_box(box: Box, viewport: Viewport, ink: int) -> None:
    start, end = (ImVec2(*viewport.to_window(x, y)) for x, y in (box[:2], box[2:]))
    imgui.get_window_draw_list().add_rect(start, end, ink, thickness=widgets.em(0.1))


def draw_points(points: Iterable[Point], tracked: TrackedObject, viewport: Viewport) -> None:
    draw, radius = imgui.get_window_draw_list(), widgets.em(POINT_EM)
    light, dark = imgui.get_color_u32(theme.TEXT), imgui.get_color_u32(theme.STAGE)
    ink = theme.packed(tracked.colour)
    arms = ImVec2(0.6, 0.14) * radius, ImVec2(0.14, 0.6) * radius
    for point in points:
        at = ImVec2(*viewport.to_window(point.x + 0.5, point.y + 0.5))
        draw.add_circle_filled(at, radius * 1.2, light)
        draw.add_circle_filled(at, radius, ink if point.include else dark)
        for arm in arms[: 2 if point.include else 1]:
            draw.add_rect_filled(at - arm, at + arm, dark if point.include else light)


def draw_prompts(objects: Iterable[TrackedObject], frame: int, viewport: Viewport) -> None:
    for tracked in objects:
        prompt = tracked.prompts.get(frame)
        if prompt and prompt.box:
            draw_box(prompt.box, viewport, theme.packed(tracked.colour))
        if prompt and prompt.points:
            draw_points(prompt.points, tracked, viewport)
