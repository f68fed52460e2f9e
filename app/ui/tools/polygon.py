"""The tool that adds a polygon to a mask, or cuts one out."""

import math

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.projects.drawing import Polygon, Xy
from maskscope.app.projects.editor import Editor
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.tools.tool import Canvas, Tool, ink_for

_CLOSE_EM = 0.5  # around the first corner


class PolygonTool(Tool):
    name, icon, key = "Polygon", icons.ICON_FA_DRAW_POLYGON, imgui.Key.j
    purpose = "Click its corners to add to the mask, or right click them to cut out"

    def __init__(self) -> None:
        self._corners: list[Xy] = []
        self._adds = True

    @property
    def has_keys(self) -> bool:
        return bool(self._corners)

    def hint(self, editor: Editor) -> str:
        if self._corners:
            return "Enter or the first corner closes it. Backspace: one corner back. Esc cancels."
        if tracked := editor.selected:
            return f"{tracked.name}: click corners to add, or right click them to cut out."
        return "Click the corners of a new object."

    def cancel(self) -> bool:
        corners, self._corners = self._corners, []
        return bool(corners)

    def draw(self, canvas: Canvas) -> None:
        viewport, reach = canvas.viewport, widgets.em(_CLOSE_EM)
        is_typing, can_close = imgui.get_io().want_text_input, len(self._corners) > 2
        is_at_start = can_close and (
            math.dist(viewport.to_window(*self._corners[0]), canvas.mouse) < reach
        )
        is_entered = not is_typing and imgui.is_key_pressed(imgui.Key.enter)
        if can_close and (is_entered or (canvas.is_pressed and is_at_start)):
            canvas.tracking.draw(canvas.picture, Polygon(self._corners, self._adds))
            self.cancel()
        elif canvas.is_pressed:
            if not self._corners:
                canvas.tracking.pause()
                self._adds = imgui.is_mouse_down(imgui.MouseButton_.left)
            self._corners.append(viewport.to_picture(*canvas.mouse))
        elif not is_typing and imgui.is_key_pressed(imgui.Key.backspace):
            del self._corners[-1:]
        if self._corners:
            self._draw_outline(canvas, reach if is_at_start else reach / 2)

    def _draw_outline(self, canvas: Canvas, first_radius: float) -> None:
        draw, light = imgui.get_window_draw_list(), imgui.get_color_u32(theme.TEXT)
        ink, thin = ink_for(canvas.tracking.editor, self._adds), widgets.em(0.1)
        corners = [ImVec2(*canvas.viewport.to_window(*corner)) for corner in self._corners]
        path = [*corners, ImVec2(*canvas.mouse)] if canvas.is_hovered else corners
        for colour, width in ((ink, 2.5 * thin), (light, thin)):
            for start, end in zip(path, [*path[1:], path[0]], strict=True):
                draw.add_line(start, end, colour, width)
        for number, corner in enumerate(corners):
            radius = widgets.em(_CLOSE_EM / 2) if number else first_radius
            draw.add_circle_filled(corner, radius, light)
            draw.add_circle_filled(corner, radius - thin, ink)
