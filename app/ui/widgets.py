"""Small pieces that several panels use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from imgui_bundle import ImVec2, ImVec4, imgui

from maskscope.app.ui import theme
from maskscope.render.display import Rect

_FIXED = (
    imgui.WindowFlags_.no_title_bar
    | imgui.WindowFlags_.no_resize
    | imgui.WindowFlags_.no_move
    | imgui.WindowFlags_.no_saved_settings
    | imgui.WindowFlags_.no_focus_on_appearing
)
_PANEL = _FIXED | imgui.WindowFlags_.no_bring_to_front_on_focus
_BUTTON, _HOVERED_BUTTON = int(imgui.Col_.button), int(imgui.Col_.button_hovered)
_LABEL_EM = 4.6
NO_SCROLLING = imgui.WindowFlags_.no_scrollbar | imgui.WindowFlags_.no_scroll_with_mouse


def em(count: float = 1.0) -> float:
    return count * imgui.get_font_size()


@contextmanager
def panel(name: str, area: Rect, flags: int = 0, padding: ImVec2 | None = None) -> Iterator[None]:
    left, top, right, bottom = area
    imgui.set_next_window_pos(ImVec2(left, top))
    imgui.set_next_window_size(ImVec2(max(right - left, 1), max(bottom - top, 1)))
    imgui.push_style_var(imgui.StyleVar_.window_rounding, 0.0)
    usual = imgui.get_style().window_padding
    imgui.push_style_var(imgui.StyleVar_.window_padding, usual if padding is None else padding)
    imgui.begin(name, None, int(_PANEL) | int(flags))
    imgui.pop_style_var(2)
    try:
        yield
    finally:
        imgui.end()


@contextmanager
def floating(
    name: str, at: ImVec2, pivot: ImVec2, flags: int = 0, fill: ImVec4 = theme.FLOATING
) -> Iterator[None]:
    """Opens a box over the panels, sized to its contents."""
    imgui.set_next_window_pos(at, imgui.Cond_.always, pivot)
    imgui.push_style_color(imgui.Col_.window_bg, fill)
    imgui.begin(name, None, _FIXED | imgui.WindowFlags_.always_auto_resize | NO_SCROLLING | flags)
    imgui.pop_style_color()
    try:
        yield
    finally:
        imgui.end()


@contextmanager
def small_font() -> Iterator[None]:
    imgui.push_font(None, imgui.get_style().font_size_base * 0.9)
    try:
        yield
    finally:
        imgui.pop_font()


def modal(name: str, size: ImVec2, contents: Callable[[], bool], flags: int = 0) -> None:
    """Draws a centred dialog if it is open. Escape closes it, as does `contents` returning True."""
    imgui.set_next_window_size(size)
    imgui.set_next_window_pos(
        imgui.get_io().display_size * 0.5, imgui.Cond_.always, ImVec2(0.5, 0.5)
    )
    flags |= imgui.WindowFlags_.no_resize | imgui.WindowFlags_.no_move
    if imgui.begin_popup_modal(printable(name), None, flags)[0]:
        if contents() or imgui.is_key_pressed(imgui.Key.escape):
            imgui.close_current_popup()
        imgui.end_popup()


def printable(words: str) -> str:
    """Replaces the non-UTF-8 bytes that file names may hold, since ImGui rejects them."""
    return words.encode(errors="replace").decode()


def text(words: str, colour: ImVec4 = theme.TEXT, wrap_at: float = -1.0) -> None:
    """Draws text literally, whatever it holds. `wrap_at` 0 wraps at the window's edge."""
    if wrap_at < 0:
        imgui.text_colored(colour, printable(words))
        return
    imgui.push_text_wrap_pos(wrap_at)
    imgui.text_colored(colour, printable(words))
    imgui.pop_text_wrap_pos()


def text_right(words: str, colour: ImVec4 = theme.TEXT) -> None:
    spare = imgui.get_content_region_avail().x - imgui.calc_text_size(printable(words)).x
    imgui.set_cursor_pos_x(imgui.get_cursor_pos_x() + max(spare, 0))
    text(words, colour)


def fitted(words: str, width: float) -> str:
    """Shortens text to `width` by cutting its middle, where file names differ least."""
    words = printable(words)
    shown, keep = words, min(len(words) // 2, 60)
    while keep > 1 and imgui.calc_text_size(shown).x > width:
        keep -= 1
        shown = f"{words[:keep]}…{words[-keep:]}"
    return shown


def heading(words: str) -> None:
    imgui.dummy(ImVec2(0, em(0.15)))
    imgui.push_font(None, imgui.get_style().font_size_base * 0.85)
    text(words.upper(), theme.DIM)
    imgui.pop_font()


def tooltip(words: str) -> None:
    """Adds a tooltip to the last item, even if that is disabled."""
    if words and imgui.begin_item_tooltip():
        text(words, wrap_at=em(24))
        imgui.end_tooltip()


def button(
    label: str,
    hint: str = "",
    width: float = 0,
    on: bool = False,
    why_not: str = "",
    *,
    height: float = 0,
    is_flat: bool = False,
) -> bool:
    """Draws a button, and returns whether it was pressed. `why_not` disables it with a reason."""
    if why_not:
        imgui.begin_disabled()
    if on:
        imgui.push_style_color(_BUTTON, theme.ACCENT)
        imgui.push_style_color(_HOVERED_BUTTON, theme.ACCENT)
    elif is_flat:
        imgui.push_style_color(_BUTTON, theme.CLEAR)
    pressed = imgui.button(label, ImVec2(width, height))
    if on or is_flat:
        imgui.pop_style_color(2 if on else 1)
    if why_not:
        imgui.end_disabled()
    tooltip(why_not or hint)
    return pressed


def checkbox(label: str, is_on: bool, hint: str = "", why_not: str = "") -> bool:
    imgui.begin_disabled(bool(why_not))
    is_on = imgui.checkbox(label, is_on)[1]
    imgui.end_disabled()
    tooltip(why_not or hint)
    return is_on


def switch(
    labels: Sequence[str],
    current: int | None,
    hints: Sequence[str],
    why_not: Mapping[int, str],
    columns: int = 2,
    share: float = 1.0,
) -> int | None:
    """Draws buttons of which one is on, and returns the index of a newly chosen one."""
    width, chosen = share_of_row(columns, share), None
    for n, label in enumerate(labels):
        if n % columns:
            imgui.same_line()
        if button(label, hints[n], width, n == current, why_not.get(n, "")) and n != current:
            chosen = n
    return chosen


def slider(
    name: str, value: int, limits: tuple[int, int], unit: str, hint: str = "", why_not: str = ""
) -> int | None:
    """Draws a slider behind its name and value, and returns the value if it was moved."""
    imgui.begin_disabled(bool(why_not))
    imgui.align_text_to_frame_padding()
    text(f"{name} {value}{unit}")
    imgui.same_line(em(7.1))
    imgui.set_next_item_width(-1)
    flags = imgui.SliderFlags_.no_input
    is_moved, value = imgui.slider_int(f"##{name.lower()}", value, *limits, "", flags)
    imgui.end_disabled()
    tooltip(why_not or hint)
    return value if is_moved else None


def share_of_row(count: int, share: float = 1.0) -> float:
    """Returns the width of each of `count` items that fill that share of the rest of the row."""
    gaps = (count - 1) * imgui.get_style().item_spacing.x
    return (imgui.get_content_region_avail().x * share - gaps) / count


def label(words: str) -> None:
    """Draws a label in front of the next item."""
    imgui.align_text_to_frame_padding()
    text(fitted(words, em(_LABEL_EM - 0.2)), theme.DIM)
    imgui.same_line(imgui.get_cursor_start_pos().x + em(_LABEL_EM))


def field(name: str, value: str, hint: str, width: float = -1) -> str | None:
    """Draws a text field, and returns its new text once the user leaves it or presses Enter."""
    label(name)
    imgui.set_next_item_width(width)
    _, typed = imgui.input_text(f"##{name}", value, imgui.InputTextFlags_.auto_select_all)
    is_done = imgui.is_item_deactivated_after_edit()
    tooltip(hint)
    return typed if is_done and typed != value else None


def combo(name: str, options: Sequence[str], current: str, hint: str) -> str | None:
    """Draws a drop-down list, and returns the option that was newly chosen, if any.

    Options are drawn as text, because ImGui would cut a label at ##.
    """
    label(name)
    imgui.set_next_item_width(-1)
    at = imgui.get_cursor_screen_pos() + imgui.get_style().frame_padding
    room, draw, chosen = imgui.calc_item_width() - em(2.6), imgui.get_window_draw_list(), None
    if imgui.begin_combo(f"##{name}", ""):
        for n, option in enumerate(options):
            if imgui.selectable(f"##{n}", option == current)[0] and option != current:
                chosen = option
            imgui.same_line(em(0.8))
            text(option)
        imgui.end_combo()
    else:
        tooltip(hint)
    draw.add_text(at, imgui.get_color_u32(theme.TEXT), fitted(current, room))
    return chosen


def begin_menu(name: str) -> bool:
    """Begins a popup below the last item, at the panel's right edge. Returns whether it is open."""
    screen, style = imgui.get_io().display_size, imgui.get_style()
    corner = ImVec2(
        screen.x - style.window_padding.x, imgui.get_item_rect_max().y + style.item_spacing.y
    )
    imgui.set_next_window_pos(corner, imgui.Cond_.always, ImVec2(1, 0))
    imgui.set_next_window_size_constraints(ImVec2(em(14), 0), ImVec2(screen.x, screen.y - corner.y))
    return begin_popup(name)


def begin_menu_above(name: str) -> bool:
    """Begins a popup above the last item, within the window. Returns whether it is open."""
    if not imgui.is_popup_open(name):
        return False
    screen, low, high = (
        imgui.get_io().display_size,
        imgui.get_item_rect_min(),
        imgui.get_item_rect_max(),
    )
    is_right = low.x > screen.x / 2
    corner = ImVec2(high.x if is_right else low.x, low.y - em(0.3))
    imgui.set_next_window_pos(corner, imgui.Cond_.always, ImVec2(is_right, 1))
    imgui.set_next_window_size_constraints(ImVec2(em(9), 0), ImVec2(screen.x, max(corner.y, 1)))
    return begin_popup(name)


def begin_popup(name: str) -> bool:
    """Begins a popup that Escape closes. Returns whether it is open."""
    if not imgui.begin_popup(name):
        return False
    if imgui.is_key_pressed(imgui.Key.escape):
        imgui.close_current_popup()
    return True
