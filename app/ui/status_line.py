"""The status line: backend, route, decoder, frame time, where the work is saved, and a hint."""

from collections.abc import Callable
from functools import lru_cache

from imgui_bundle import ImVec2, ImVec2Like, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.open_documents import LIVE
from maskscope.app.session.session import Session
from maskscope.app.ui import names, speed_panel, theme, widgets
from maskscope.app.ui.messages import NARROWEST_EM
from maskscope.app.ui.pages import SPEED, Pages
from maskscope.app.ui.profiler import Profiler, frame_time
from maskscope.app.ui.speed_panel import Choice

HEIGHT_EM = 1.9
_ROOMY_EM = 80  # a narrower line leaves out the decoder, the graph and the labels
_GRAPH_EM, _FRAME_TIME_EM = 3.4, 9.0
_TWO_LINE_SCALE = 0.78
_NOTICEABLE_S, _LONG_S = 0.3, 60


def working_on(session: Session) -> str:
    """Says what the program is busy with, if the user would notice."""
    since, source = session.player.position.busy_since, session.player.position.source
    working = session.busy or (source.stall_reason if source else None)
    if not working and since and (seconds := session.meter.now() - since) > _NOTICEABLE_S:
        working = f"Working on this frame: {seconds:.0f} s"
        working += ". If it hangs, close the window; the work is saved" * (seconds > _LONG_S)
    return f"{icons.ICON_FA_HOURGLASS_HALF}  {working}…" if working else ""


def draw(
    session: Session, pages: Pages, profiler: Profiler, hint: str, toggle_keys: Callable[[], None]
) -> tuple[float, float]:
    """Returns the left and right of the room for messages, which take the hint's place."""
    is_roomy = imgui.get_content_region_avail().x > widgets.em(_ROOMY_EM)
    backend, route = session.runtime.runs_on, session.player.display.route
    where = names.of_choice(backend.name) if backend else "starting"
    device = f"The model runs on {backend.device}. " if backend else ""
    _menu(
        session,
        "Backend",
        where,
        device + _why_not(session, "cuda"),
        speed_panel.backends,
        is_roomy,
    )
    why_not = _why_not(session, "zero-copy")
    _menu(session, "Route", names.of_choice(route), why_not, speed_panel.routes, is_roomy)
    if is_roomy:
        _menu(session, "Decoder", session.runtime.decoder.upper(), "", speed_panel.decoders, True)
    _frame_time(pages, profiler, is_roomy)
    _where_saved(session)

    left, width = imgui.get_cursor_screen_pos().x, widgets.em(4.2)
    warnings = list(dict.fromkeys([*(session.runtime.warnings or ()), *session.warnings]))
    right = left + imgui.get_content_region_avail().x - width * (1 + bool(warnings))
    if working := working_on(session):
        if right - left >= widgets.em(NARROWEST_EM):
            _hint(working, right - left, is_warning=True)
    elif not session.messages:
        _hint(hint, right - left, is_warning=False)
    imgui.same_line(max(right, left))
    if warnings:
        _warnings(session, warnings, width)
    if widgets.button("? Keys###keys", "List the keys (? or F1)", width, is_flat=True):
        toggle_keys()
    return left, right


def _menu(
    session: Session,
    name: str,
    value: str,
    hint: str,
    choice: Callable[[Session], Choice],
    has_label: bool,
) -> None:
    """Draws a setting's value, as a button that opens its options."""
    padding, label = imgui.get_style().frame_padding, f"{name}  " * has_label
    at, indent = imgui.get_cursor_screen_pos() + padding, imgui.calc_text_size(label).x
    width = indent + imgui.calc_text_size(value).x + 2 * padding.x
    hint = f"{hint.strip()}\nClick to choose the {name.lower()}.".strip()
    if widgets.button(f"##{name} menu", hint, width, is_flat=True):
        imgui.open_popup(f"{name.lower()}s")
    draw_list = imgui.get_window_draw_list()
    draw_list.add_text(at, imgui.get_color_u32(theme.DIM), label)
    draw_list.add_text(at + ImVec2(indent, 0), imgui.get_color_u32(theme.TEXT), value)
    if widgets.begin_menu_above(f"{name.lower()}s"):
        if speed_panel.switch(choice(session), columns=1):
            imgui.close_current_popup()
        imgui.end_popup()
    imgui.same_line(0, 0)


def _frame_time(pages: Pages, profiler: Profiler, has_graph: bool) -> None:
    """Its width is fixed, so that what follows does not shake with the figures."""
    padding, graph = imgui.get_style().frame_padding, widgets.em(_GRAPH_EM) * has_graph
    at = imgui.get_cursor_screen_pos() + padding
    hint = "The mean time that the last frames took, shown or not. Click for the profiler."
    if widgets.button(
        "##frame time", hint, widgets.em(_FRAME_TIME_EM) + graph + padding.x, is_flat=True
    ):
        pages.open_tab(SPEED)
    draw_list, times = imgui.get_window_draw_list(), profiler.graph
    if has_graph:
        size = ImVec2(graph - widgets.em(0.5), widgets.em())
        draw_list.add_rect_filled(at, at + size, imgui.get_color_u32(theme.RAISED))
        draw_list.add_polyline(_curve(times, *at, *size), imgui.get_color_u32(theme.BRIGHT), 1, 0)
    ink = imgui.get_color_u32(theme.TEXT if times else theme.DIM)
    draw_list.add_text(at + ImVec2(graph, 0), ink, frame_time(profiler.report))
    imgui.same_line(0, widgets.em(0.4))


@lru_cache(1)
def _curve(
    times: tuple[float, ...], x: float, y: float, width: float, height: float
) -> list[ImVec2Like]:
    """The newest time is on the right, and the longest near the top."""
    step, scale = width / max(len(times) - 1, 10), 0.85 * height / max(*times, 0, 1e-3)
    return [
        ImVec2(x + width - n * step, y + height - ms * scale) for n, ms in enumerate(times[::-1])
    ]


def _where_saved(session: Session) -> None:
    documents, document = session.documents, session.documents.current
    words, hint = "Saved as a draft", f"It is offered at the next start. {CTRL} S names it."
    if document.save_error or documents.is_live:
        words, hint = "Not saved", document.save_error or LIVE
    elif document.path is None:
        words, hint = "No project", f"{CTRL} S saves one."
    elif documents.is_named(document):
        words = f"Saved in {widgets.fitted(document.path.stem, widgets.em(7))}"
        hint = f"Saved as it goes: {document.path}"
    widgets.text(words, theme.ALARM if document.save_error else theme.DIM)
    widgets.tooltip(hint)
    imgui.same_line(0, widgets.em(1.5))


def _hint(words: str, room: float, is_warning: bool) -> None:
    """What does not fit in one line gets two smaller ones."""
    if room <= widgets.em(4):
        return
    shown = words = widgets.printable(words)
    colour = theme.WARNING if is_warning else theme.TEXT
    if imgui.calc_text_size(words).x <= room:
        widgets.text(words, colour)
        return
    at, height = imgui.get_cursor_screen_pos(), imgui.get_frame_height()
    imgui.push_font(None, imgui.get_style().font_size_base * _TWO_LINE_SCALE)
    while (size := imgui.calc_text_size(shown, wrap_width=room)).y > widgets.em(2.5):
        shown = f"{shown[: len(shown) * 9 // 10 - 1]}…"
    top, ink = at + ImVec2(0, (height - size.y) / 2), imgui.get_color_u32(colour)
    imgui.get_window_draw_list().add_text(imgui.get_font(), widgets.em(), top, ink, shown, room)
    imgui.pop_font()
    imgui.dummy(ImVec2(size.x, height))
    widgets.tooltip(words)


def _warnings(session: Session, warnings: list[str], width: float) -> None:
    """Fallbacks alone are drawn quietly, since a machine without a GPU always has one."""
    is_quiet = warnings == session.runtime.fallbacks
    icon = icons.ICON_FA_CIRCLE_INFO if is_quiet else icons.ICON_FA_TRIANGLE_EXCLAMATION
    label = f"{icon} {len(warnings)}###warnings"
    colour = theme.ALARM if session.runtime.warnings else theme.WARNING
    imgui.push_style_color(imgui.Col_.text, theme.DIM if is_quiet else colour)
    if widgets.button(label, "", width, is_flat=True):
        imgui.open_popup("warning list")
    imgui.pop_style_color()
    widgets.tooltip("What runs slower than it could, or was only assumed")
    if widgets.begin_menu_above("warning list"):
        for warning in warnings:
            widgets.text(warning, wrap_at=widgets.em(34))
        imgui.end_popup()
    imgui.same_line(0, 0)


def _why_not(session: Session, name: str) -> str:
    outcome = session.runtime.machine.checked.get(name)
    return (
        f"No {names.of_choice(name)}: {outcome.reason}" if outcome and not outcome.available else ""
    )
