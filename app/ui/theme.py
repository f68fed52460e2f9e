"""Fonts, colours and spacing."""

from collections.abc import Iterable
from pathlib import Path

import imgui_bundle
from imgui_bundle import ImVec2, ImVec4, imgui

_FONTS = Path(imgui_bundle.__file__).parent / "assets" / "fonts"
_FONT_SIZE = 15.0


def of_rgb(rgb: Iterable[int], alpha: float = 1.0) -> ImVec4:
    red, green, blue = rgb
    return ImVec4(red / 255, green / 255, blue / 255, alpha)


def packed(rgb: tuple[int, int, int]) -> int:
    """Returns an opaque colour as a draw list takes it."""
    return 0xFF000000 | rgb[2] << 16 | rgb[1] << 8 | rgb[0]


def _colour(code: str, alpha: float = 1.0) -> ImVec4:
    return of_rgb(bytes.fromhex(code), alpha)


STAGE = _colour("0d0f13")
PANEL = _colour("191c22")
RAISED = _colour("282d36")
HOVERED = _colour("363d49")
FLOATING = _colour("12141a", 0.92)
CLEAR = _colour("000000", 0.0)
TEXT = _colour("e6e9ef")
DIM = _colour("949cab")
ACCENT = _colour("2f74c0")
BRIGHT = _colour("6cb8f0")
WARNING = _colour("f2b84b")
FINE = _colour("4fc08d")
ERROR_BOX = _colour("45351a")
STALE = _colour("596170")
ALARM = _colour("f0605d")


def load_fonts() -> None:
    fonts = imgui.get_io().fonts
    fonts.add_font_from_file_ttf(str(_FONTS / "Roboto" / "Roboto-Regular.ttf"), _FONT_SIZE)
    icons = imgui.ImFontConfig()
    icons.merge_mode = True
    fonts.add_font_from_file_ttf(
        str(_FONTS / "Font_Awesome_6_Free-Solid-900.otf"), _FONT_SIZE - 2, icons
    )


def apply(scale: float) -> None:
    """Sets every size outright, so that it can run again when the window changes monitor."""
    style = imgui.get_style()
    style.font_size_base, style.font_scale_dpi = _FONT_SIZE, scale
    style.window_padding = ImVec2(12 * scale, 10 * scale)
    style.frame_padding = ImVec2(8 * scale, 5 * scale)
    style.item_spacing = ImVec2(6 * scale, 6 * scale)
    style.item_inner_spacing = ImVec2(6 * scale, 4 * scale)
    style.cell_padding = ImVec2(4 * scale, 1 * scale)
    style.frame_rounding = style.grab_rounding = 4 * scale
    style.popup_rounding = style.window_rounding = style.child_rounding = 6 * scale
    style.scrollbar_size = style.grab_min_size = 11 * scale
    style.window_min_size = ImVec2(1, 1)
    style.window_border_size = 0
    style.disabled_alpha = 0.4
    col = imgui.Col_
    for colour, names in (
        (TEXT, [col.text]),
        (DIM, [col.text_disabled]),
        (PANEL, [col.window_bg, col.popup_bg]),
        (RAISED, [col.frame_bg, col.button, col.title_bg, col.title_bg_active, col.separator]),
        (HOVERED, [col.frame_bg_hovered, col.frame_bg_active, col.button_hovered, col.border]),
        (HOVERED, [col.header_hovered, col.scrollbar_grab]),
        (ACCENT, [col.button_active, col.header, col.header_active, col.slider_grab]),
        (ACCENT, [col.plot_histogram]),
        (BRIGHT, [col.check_mark, col.slider_grab_active]),
        (CLEAR, [col.scrollbar_bg]),
        (_colour("000000", 0.55), [col.modal_window_dim_bg]),
    ):
        for name in names:
            style.set_color_(name, colour)
