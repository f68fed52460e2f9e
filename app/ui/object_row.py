"""Paints the rows of the list of objects."""

from functools import lru_cache

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.ui import theme, widgets
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY, TrackedObject

EYE_EM = 2.1
EYES = icons.ICON_FA_EYE_SLASH, icons.ICON_FA_EYE  # by whether the object is shown


@lru_cache(256)
def _fitted(name: str, category: str, room: int, em: float) -> tuple[str, str, float]:
    """Returns the name and the category as they fit, and where the category begins."""
    name = widgets.fitted(name, room - 0.5 * em)
    used = imgui.calc_text_size(name).x + 0.25 * em
    if category == DEFAULT_CATEGORY or room - used < 3 * em:
        return name, "", used
    return name, f"· {widgets.fitted(category, room - used - 1.2 * em)}", used


class RowPainter:
    """Holds what the rows of one redraw share. The name's button lies at `indent`."""

    def __init__(self, indent: float, width: float) -> None:
        style, self._draw, self._em = imgui.get_style(), imgui.get_window_draw_list(), widgets.em()
        (padding, down), side = style.frame_padding, imgui.get_frame_height()
        self._rounding, self._room = style.frame_rounding, width - 2 * padding
        eye = self._em * EYE_EM
        self._eyes = [ImVec2((eye - 2 - imgui.calc_text_size(icon).x) / 2, down) for icon in EYES]
        self._swatch = ImVec2(eye, 0), ImVec2(eye + side, side)
        self._text = ImVec2(indent + padding, down)
        self._light, self._dim, self._stale, self._warning = (
            imgui.get_color_u32(c) for c in (theme.TEXT, theme.DIM, theme.STALE, theme.WARNING)
        )

    def eye_and_colour(self, at: ImVec2, tracked: TrackedObject, is_shown: bool) -> None:
        ink, (low, high) = self._dim if is_shown else self._stale, self._swatch
        self._draw.add_text(at + self._eyes[is_shown], ink, EYES[is_shown])
        self._draw.add_rect_filled(
            at + low, at + high, theme.packed(tracked.colour), self._rounding
        )

    def caption(
        self, at: ImVec2, tracked: TrackedObject, state: str, is_selected: bool, is_doubtful: bool
    ) -> None:
        draw, faint = self._draw, self._light if is_selected else self._dim
        at, room = at + self._text, self._room - imgui.calc_text_size(state).x
        draw.add_text((at.x + room, at.y), faint, state)
        if is_doubtful:
            room -= 1.2 * self._em
            draw.add_text((at.x + room, at.y), self._warning, icons.ICON_FA_TRIANGLE_EXCLAMATION)
        name, category, used = _fitted(tracked.name, tracked.category, int(room), self._em)
        draw.add_text(at, self._light, name)
        if category:
            draw.add_text((at.x + used, at.y), faint, category)
