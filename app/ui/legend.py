"""Each class with its colour, its share of the picture and a switch."""

from dataclasses import replace

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.render.palette import colour_of

_ALL_LISTED_UP_TO = 8
_LINGER_S = 3.0  # a row that flickered in and out could not be clicked


class Legend:
    def __init__(self) -> None:
        self._list_absent = False
        self._last_seen: dict[int, float] = {}

    def draw(self, session: Session) -> None:
        classes, counts = session.display.classes, session.display.counts
        if not classes or session.has_sam:
            return
        widgets.heading(f"{classes} classes")
        if counts is None:
            return
        if counts.non_finite:
            warning = f"{counts.non_finite:,} scores are NaN or infinite (striped)."
            widgets.text(f"{icons.ICON_FA_TRIANGLE_EXCLAMATION} {warning}", theme.WARNING, 0)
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
                _row(session, label, counts.pixels[label] / total)


def _row(session: Session, label: int, share: float) -> None:
    shown = label not in session.style.hidden
    name = names.class_name(label, session.display.names)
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
    colour = imgui.get_color_u32(theme.of_rgb(colour_of(label)))
    (draw.add_rect_filled if shown else draw.add_rect)(*swatch, colour, line / 5)
    draw.add_text(ImVec2(at.x + line * 3.1, top), ink, widgets.fitted(name, width - line * 7))
    percent = names.percent(share)
    draw.add_text(ImVec2(at.x + width - imgui.calc_text_size(percent).x, top), ink, percent)
