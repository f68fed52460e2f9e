"""Shows a comparison in place of the live picture: as a wipe, or as a map of the difference."""

from dataclasses import replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.comparing import Outcome
from maskscope.app.ui import legend, names, theme, widgets
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display
from maskscope.render.palette import RAMP
from maskscope.render.route_check import COPY
from maskscope.render.style import Style

_HINTS = "One backend on each side; drag the line", "The largest difference at each place"


class ComparisonView:
    """Draws the two backends' outputs and their difference. It belongs to the GL thread."""

    def __init__(self, context: GlContext) -> None:
        self._context = context
        self._outcome: Outcome | None = None
        self._displays: list[Display] = []  # left, right and the difference
        self._shows_difference = False
        self._wipe = 0.5  # of the picture's width

    @property
    def is_on(self) -> bool:
        return bool(self._displays)

    def set_outcome(self, outcome: Outcome | None) -> None:
        if outcome is not self._outcome:
            self.close()
            self._outcome = outcome
            for result in outcome.results() if outcome else ():
                self._displays.append(Display(self._context, None, Meter(), COPY))
                self._displays[-1].present(result)
                self._displays[-1].poll()
            self._shows_difference &= len(self._displays) > 2

    def draw_controls(self) -> None:
        if not self.is_on:
            return
        why_not = {} if len(self._displays) > 2 else {1: "Their shapes differ."}
        chosen = widgets.switch(
            ("Wipe", "Difference"), int(self._shows_difference), _HINTS, why_not
        )
        self._shows_difference = self._shows_difference if chosen is None else bool(chosen)
        if self._shows_difference and (counts := self._displays[2].counts) and counts.limits:
            legend.colour_bar(RAMP, counts.limits)

    def draw_wipe(self, viewport: Viewport, panning: bool) -> None:
        """Draws and drags the wipe's line. Call right after the item that covers the picture."""
        if self._shows_difference or self._outcome is None:
            return
        left, top, right, bottom = viewport.rect
        if (imgui.is_item_active() or imgui.is_item_deactivated()) and not panning:
            self._wipe = min(max((imgui.get_io().mouse_pos.x - left) / (right - left), 0), 1)
        x, draw, gap = self._wipe_x(viewport), imgui.get_window_draw_list(), widgets.em(0.4)
        ink, y = imgui.get_color_u32(theme.TEXT), min(bottom, viewport.area[3]) - widgets.em(2)
        draw.add_line(ImVec2(x, top), ImVec2(x, bottom), ink, 2)
        for side, backend in enumerate(self._outcome.comparison.backends):
            size = imgui.calc_text_size(label := names.of_choice(backend))
            at, margin = (
                ImVec2(x + 2 * gap if side else x - 2 * gap - size.x, y),
                ImVec2(gap, gap / 2),
            )
            draw.add_rect_filled(
                at - margin, at + size + margin, imgui.get_color_u32(theme.FLOATING), gap
            )
            draw.add_text(at, ink, label)

    def _wipe_x(self, viewport: Viewport) -> float:
        left, _, right, _ = viewport.rect
        return min(max(left + self._wipe * (right - left), viewport.area[0]), viewport.area[2])

    def style(self, style: Style) -> None:
        """Draws the styled pictures. Call before the window's framebuffer is bound."""
        for n, display in enumerate(self._displays):
            display.draw(replace(style, preview=None) if n < 2 else Style())

    def place(self, viewport: Viewport, pixels_per_unit: float, framebuffer_height: int) -> None:
        (left, top, right, bottom), x = viewport.area, self._wipe_x(viewport)
        clips = {0: (left, top, x, bottom), 1: (x, top, right, bottom)}
        for n, clip in ({2: viewport.area} if self._shows_difference else clips).items():
            self._displays[n].place(viewport.rect, clip, pixels_per_unit, framebuffer_height)

    def close(self) -> None:
        while self._displays:
            self._displays.pop().close()
