"""Draws each object's name above its mask, or each detection's above its box."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from imgui_bundle import ImVec2, imgui

from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.viewport import Viewport
from maskscope.models.tracking.prompts import Box, TrackedObject
from maskscope.render.style import Rgb

_WIDEST_EM = 14
_MOST_LEFT_OUT = 0.2  # of the names; past that, ids take their place
_Places = Mapping[int, tuple[float, float]]


class NamedDetection(NamedTuple):
    words: str
    colour: Rgb
    box: Box


class _Caption(NamedTuple):
    tracked: TrackedObject | None
    words: str
    colour: Rgb
    place: tuple[float, float]  # in the picture
    before: float = 0.5  # the share of its width that lies to the left of that


class _Tag(NamedTuple):
    tracked: TrackedObject | None
    words: str
    low: ImVec2
    high: ImVec2
    text_at: ImVec2
    fill: int
    ink: int


class NameTags:
    """Keeps the layout between redraws. A name that would cover another is left out."""

    def __init__(self) -> None:
        self._tags: list[_Tag] = []
        self._laid_out_for: object = None
        self._captions: dict[tuple[str, float], tuple[str, float]] = {}

    def at(self, x: float, y: float) -> TrackedObject | None:
        hits = (t for t in self._tags if t.low.x <= x < t.high.x and t.low.y <= y < t.high.y)
        return next((tag.tracked for tag in hits), None)

    def draw(
        self,
        objects: Sequence[TrackedObject],
        selected: TrackedObject | None,
        places: _Places,
        viewport: Viewport,
    ) -> None:
        with widgets.small_font():
            state = objects, selected, places, viewport.rect, viewport.area, widgets.em()
            if state != self._laid_out_for:
                self._laid_out_for = state
                found = sorted(
                    (o for o in objects if o.id in places), key=lambda o: o is not selected
                )
                full = [_Caption(o, names.with_category(o), o.colour, places[o.id]) for o in found]
                self._tags = self._lay_out(full, viewport)
                if len(found) - len(self._tags) > max(_MOST_LEFT_OUT * len(found), 2):
                    ids = [
                        each if o is selected else each._replace(words=str(o.id))
                        for o, each in zip(found, full, strict=True)
                    ]
                    self._tags = self._lay_out(ids, viewport)
            self._draw(selected)

    def draw_detections(self, found: Sequence[NamedDetection], viewport: Viewport) -> None:
        with widgets.small_font():
            if (state := (found, viewport.rect, viewport.area, widgets.em())) != self._laid_out_for:
                self._laid_out_for, seen = state, viewport.visible or (0, 0, 0, 0)
                captions = [
                    _Caption(None, words, colour, box[:2], 0)
                    for words, colour, box in found
                    if box[0] < seen[2]
                    and box[1] < seen[3]
                    and box[2] > seen[0]
                    and box[3] > seen[1]
                ]
                self._tags = self._lay_out(captions, viewport)
            self._draw(None)

    def _draw(self, selected: TrackedObject | None) -> None:
        draw, rounding = imgui.get_window_draw_list(), widgets.em(0.25)
        for _, words, low, high, text_at, fill, ink in self._tags:
            draw.add_rect_filled(low, high, fill, rounding)
            draw.add_text(text_at, ink, words)
        if selected and self._tags and (first := self._tags[0]).tracked is selected:
            ink = imgui.get_color_u32(theme.TEXT)
            draw.add_rect(first.low, first.high, ink, rounding, widgets.em(0.12))

    def _caption(self, words: str, em: float) -> tuple[str, float]:
        """Returns the words as they fit, and their width."""
        if (words, em) not in self._captions:
            if len(self._captions) > 1000:
                self._captions.clear()
            shown = widgets.fitted(words, _WIDEST_EM * em)
            self._captions[words, em] = shown, imgui.calc_text_size(shown).x
        return self._captions[words, em]

    def _lay_out(self, captions: Sequence[_Caption], viewport: Viewport) -> list[_Tag]:
        em, zoom, (x0, y0, _, _) = widgets.em(), viewport.zoom, viewport.rect
        area_left, area_top, area_right, _ = viewport.area
        height, margin, lift = round(1.25 * em), round(0.35 * em), round(0.2 * em)
        dark, light = imgui.get_color_u32(theme.STAGE), imgui.get_color_u32(theme.TEXT)
        # For each band of half a tag's height, a bit for each unit across that a tag covers.
        tags, taken, band = [], dict[int, int](), max(height // 2, 1)
        for tracked, whole, colour, (x, y), before in captions:
            words, width = self._caption(whole, em)
            width = round(width) + 2 * margin
            left = round(max(min(x0 + x * zoom - width * before, area_right - width), area_left))
            top = round(max(y0 + y * zoom - height - lift, area_top))
            bits = ((1 << width + lift) - 1) << left
            bands = range(top // band, (top + height - 1) // band + 1)
            if any(taken.get(n, 0) & bits for n in bands):
                continue
            for n in bands:
                taken[n] = taken.get(n, 0) | bits
            red, green, blue = colour
            fill = theme.packed(colour)
            ink = dark if 0.299 * red + 0.587 * green + 0.114 * blue > 135 else light
            corners = ImVec2(left, top), ImVec2(left + width, top + height)
            text_at = ImVec2(left + margin, top + (height - em) // 2)
            tags.append(_Tag(tracked, words, *corners, text_at, fill, ink))
        return tags
