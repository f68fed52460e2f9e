"""Writes each of two models' name, time and score on its side of the picture."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.profiling.meter import Report
from maskscope.models.model import Role
from maskscope.render.style import BesideView

_REFRESH_S = 0.5


class BesideCaptions:
    def __init__(self) -> None:
        self._report: tuple[float, Report] | None = None

    def draw(self, session: Session, viewport: Viewport) -> None:
        models = session.runtime.model, session.runtime.companions.get(Role.BESIDE)
        now, scored = session.meter.now(), session.player.scoring.evaluation
        if not self._report or session.is_idle or now - self._report[0] > _REFRESH_S:
            self._report = now, session.meter.report()
        (left, _, right, bottom), area, gap = viewport.rect, viewport.area, widgets.em(0.4)
        left, right = max(left, area[0]) + 2 * gap, min(right, area[2]) - 2 * gap
        draw, y = imgui.get_window_draw_list(), min(bottom, area[3]) - widgets.em(2)
        for side, model in enumerate(models):
            time = self._report[1].model_ms(is_beside=bool(side))
            figures = f"{time:.1f} ms" if time else "", scored.headline(side) if scored else ""
            rest = "".join(f"  ·  {figure}" for figure in figures if figure)
            room = (right - left) / 2 - 3 * gap - imgui.calc_text_size(rest).x
            size = imgui.calc_text_size(
                words := widgets.fitted(model.name if model else "", room) + rest
            )
            at, margin = ImVec2(right - size.x if side else left, y), ImVec2(gap, gap / 2)
            fill = imgui.get_color_u32(theme.FLOATING)
            draw.add_rect_filled(at - margin, at + size + margin, fill, gap)
            imgui.set_cursor_screen_pos(at)
            widgets.text(words)


def drag_wipe(session: Session, viewport: Viewport) -> float | None:
    """Returns the line's new place, if the item that was drawn last is being dragged."""
    # The last move of a quick drag comes together with its release.
    is_dragged = imgui.is_item_active() or imgui.is_item_deactivated()
    if session.style.beside != BesideView.WIPE or not is_dragged:
        return None
    left, _, right, _ = viewport.rect
    return min(max((imgui.get_io().mouse_pos.x - left) / (right - left), 0), 1)
