"""Draws errors and confirmations in the status line. Long or many, they grow upwards from it."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets

_NOTICE_S, _ERROR_S = 4.0, 20.0
NARROWEST_EM = 26


def draw(session: Session, left: float, right: float, bottom: float, working: str = "") -> None:
    """`working` is for a status line that has no room to say what the program is busy with."""
    width = min(max(right - left, widgets.em(NARROWEST_EM)), right)
    imgui.push_style_var_y(imgui.StyleVar_.window_padding, widgets.em(0.35))
    if working:
        with widgets.floating(
            "working", ImVec2(right - width, bottom), ImVec2(0, 1), fill=theme.RAISED
        ):
            widgets.text(working, theme.WARNING, max(width - widgets.em(), 1))
            bottom -= imgui.get_window_height() + widgets.em(0.2)
    for n, message in reversed(list(enumerate(session.messages))):
        fill = theme.ERROR_BOX if message.is_error else theme.RAISED
        with widgets.floating(
            f"message{n}", ImVec2(right - width, bottom), ImVec2(0, 1), fill=fill
        ):
            if message.is_error:
                widgets.text(icons.ICON_FA_TRIANGLE_EXCLAMATION, theme.WARNING)
            else:
                widgets.text(icons.ICON_FA_CHECK, theme.BRIGHT)
            imgui.same_line()
            repeats = f" ({message.repeats} times)" if message.repeats > 1 else ""
            widgets.text(message.text + repeats, wrap_at=max(width - widgets.em(), 1))
            bottom -= imgui.get_window_height() + widgets.em(0.2)
            hovered = imgui.is_window_hovered()
        age = session.meter.now() - message.time
        expired = age > (_ERROR_S if message.is_error else _NOTICE_S)
        if imgui.is_mouse_clicked(imgui.MouseButton_.left) if hovered else expired:
            del session.messages[n]
    imgui.pop_style_var()
