"""Draws errors and confirmations over the bottom of the picture."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.render.display import Rect

_NOTICE_S, _ERROR_S = 4.0, 20.0


def draw(session: Session, area: Rect) -> None:
    left, _, right, bottom = area
    for n, message in reversed(list(enumerate(session.messages))):
        at = ImVec2((left + right) / 2, bottom - widgets.em(0.7))
        with widgets.floating(f"message{n}", at, ImVec2(0.5, 1)):
            if message.is_error:
                widgets.text(icons.ICON_FA_TRIANGLE_EXCLAMATION, theme.WARNING)
            else:
                widgets.text(icons.ICON_FA_CHECK, theme.BRIGHT)
            imgui.same_line()
            repeats = f" ({message.repeats} times)" if message.repeats > 1 else ""
            widgets.text(message.text + repeats, wrap_at=min(widgets.em(44), 0.85 * (right - left)))
            bottom -= imgui.get_window_height() + widgets.em(0.4)
            hovered = imgui.is_window_hovered()
        age = session.meter.now() - message.time
        expired = age > (_ERROR_S if message.is_error else _NOTICE_S)
        if imgui.is_mouse_clicked(imgui.MouseButton_.left) if hovered else expired:
            del session.messages[n]
