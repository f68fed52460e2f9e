"""Draws the legend: each class's colour, share of the picture and visibility, or a colour bar."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from imgui_bundle import ImVec2, ImVec4, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.detection_panel import DetectionPanel
from maskscope.interop.frames.result import Form
from maskscope.render.palette import RAMP, colour_of
from maskscope.render.style import Rgb

_ALL_LISTED_UP_TO = 8
_GREYS = (0, 0, 0), (1, 1, 1)
_LINGER_S = 3.0  # a row that flickered in and out could not be clicked


class Legend:
    def __init__(self) -> None:
        self._list_absent, self._detections = False, DetectionPanel()
        self._last_seen: dict[int, float] = {}

    def draw(self, session: Session) -> None:
        if session.runtime.traits.takes_prompts:
            return
        self._main(session)
        for name, layer in session.player.display.further.items():
            widgets.heading(name)
            counts, ids = layer.counts, layer.content.ids
            if counts and counts.limits:
                colour_bar(RAMP if layer.content.form == Form.SCALAR else _GREYS, counts.limits)
            elif counts and counts.found:
                widgets.text(f"Detections: {len(counts.found.detections)}", theme.DIM)
            elif counts:
                for label, pixels in enumerate(counts.pixels):
                    if label and (pixels or len(ids) <= _ALL_LISTED_UP_TO):
                        named = name if len(ids) == 2 else f"Class {label}", colour_of(ids[label])
                        _row(session, ids[label], pixels / sum(counts.pixels), named)

    def _main(self, session: Session) -> None:
        classes, counts = session.player.display.classes, session.player.display.counts
        form, model = session.player.display.content.form, session.runtime.onnx_editor.model
        if form is None:
            return
        if model and model.selection:
            self._detections.draw(session, model, counts.found if counts else None)
            return
        is_counted = classes and (form != Form.LABELS or (model and model.output.id_limit))
        widgets.heading(f"{classes} classes" if is_counted else "Classes" if classes else "Values")
        if counts is None:
            return
        if counts.non_finite:
            what = f"no ids below {classes}" if form == Form.LABELS else "NaN or infinite"
            warning = f"{counts.non_finite:,} values are {what} (striped)."
            widgets.text(f"{icons.ICON_FA_TRIANGLE_EXCLAMATION} {warning}", theme.WARNING, 0)
        if counts.limits:
            colour_bar(RAMP if form == Form.SCALAR else _GREYS, counts.limits)
            return
        now, listed = session.meter.now(), list(range(classes))
        if classes > _ALL_LISTED_UP_TO:
            self._last_seen.update((n, now) for n, pixels in enumerate(counts.pixels) if pixels)
            _, self._list_absent = imgui.checkbox("List absent classes too", self._list_absent)
            if not self._list_absent:
                recent = (n for n, seen in self._last_seen.items() if now - seen < _LINGER_S)
                listed = sorted(n for n in recent if n < classes)
        total = sum(counts.pixels)
        clipper = imgui.ListClipper()
        clipper.begin(len(listed))
        while clipper.step():
            for label in listed[clipper.display_start : clipper.display_end]:
                _row(session, label, counts.pixels[label] / total, names.of_id(session, label))


def colour_bar(stops: Sequence[tuple[float, ...]], limits: tuple[float, float]) -> None:
    at, size = (
        imgui.get_cursor_screen_pos(),
        ImVec2(imgui.get_content_region_avail().x, widgets.em()),
    )
    inks, step = (
        [imgui.get_color_u32(ImVec4(r, g, b, 1)) for r, g, b in stops],
        size.x / (len(stops) - 1),
    )
    for n, (left, right) in enumerate(pairwise(inks)):
        corners = at + ImVec2(n * step, 0), at + ImVec2((n + 1) * step, size.y)
        imgui.get_window_draw_list().add_rect_filled_multi_color(*corners, left, right, right, left)
    imgui.dummy(size)
    widgets.text(f"{limits[0]:.4g}")
    imgui.same_line()
    widgets.text_right(f"{limits[1]:.4g}")


def _row(session: Session, label: int, share: float, named: tuple[str, Rgb]) -> None:
    shown = label not in session.style.hidden
    name, rgb = named
    at, width, line = (
        imgui.get_cursor_screen_pos(),
        imgui.get_content_region_avail().x,
        widgets.em(),
    )
    if imgui.selectable(f"##class{label}", False, size=ImVec2(0, line * 1.2))[0]:
        session.style = replace(session.style, hidden=session.style.hidden ^ {label})
    widgets.tooltip(f"{name} (id {label}). Click to {'hide' if shown else 'show'} it.")

    draw, top = imgui.get_window_draw_list(), at.y + line * 0.1
    ink = imgui.get_color_u32(theme.TEXT if shown else theme.DIM)
    draw.add_text(ImVec2(at.x, top), ink, icons.ICON_FA_EYE if shown else icons.ICON_FA_EYE_SLASH)
    swatch = ImVec2(at.x + line * 1.6, top), ImVec2(at.x + line * 2.6, top + line)
    colour = imgui.get_color_u32(theme.of_rgb(rgb))
    (draw.add_rect_filled if shown else draw.add_rect)(*swatch, colour, line / 5)
    draw.add_text(ImVec2(at.x + line * 3.1, top), ink, widgets.fitted(name, width - line * 7))
    percent = names.percent(share)
    draw.add_text(ImVec2(at.x + width - imgui.calc_text_size(percent).x, top), ink, percent)
