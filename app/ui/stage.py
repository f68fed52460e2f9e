"""The picture's area: the mouse zooms, pans and inspects. The picture is drawn beneath it."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.legend import class_colour
from maskscope.app.ui.viewport import Viewport
from maskscope.render.display import Rect

_ZOOM_PER_NOTCH = 1.2


def draw(session: Session, viewport: Viewport, area: Rect) -> None:
    display, io = session.display, imgui.get_io()
    pixel = None
    if display.picture:
        viewport.update(area, display.picture.size)
        imgui.set_cursor_screen_pos(ImVec2(area[0], area[1]))
        buttons = imgui.ButtonFlags_.mouse_button_left | imgui.ButtonFlags_.mouse_button_middle
        imgui.invisible_button("picture", imgui.get_window_size(), buttons)
        mouse = io.mouse_pos.x, io.mouse_pos.y
        if imgui.is_item_active() and not imgui.is_item_activated():
            viewport.pan(io.mouse_delta.x, io.mouse_delta.y)
        elif imgui.is_item_hovered():
            if io.mouse_wheel:
                viewport.zoom_by(_ZOOM_PER_NOTCH**io.mouse_wheel, mouse)
            if imgui.is_mouse_double_clicked(imgui.MouseButton_.left):
                viewport.fit()
            pixel = viewport.pixel_at(*mouse)

    sample = display.sample(pixel)
    if sample and imgui.begin_tooltip():
        side = ImVec2(widgets.em(), widgets.em())
        imgui.color_button("##colour", class_colour(sample.label, display.classes), size=side)
        imgui.same_line()
        widgets.text(names.class_name(sample.label, display.names))
        imgui.same_line()
        if sample.non_finite:
            widgets.text("NaN or infinite scores", theme.WARNING)
        else:
            widgets.text(f"{sample.confidence:.0%}", theme.BRIGHT)
        widgets.text("x {}, y {}".format(*sample.point_xy_px), theme.DIM)
        imgui.end_tooltip()
