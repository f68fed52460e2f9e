"""Lets the user drag out the part of the picture that the model sees."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.onnx_editor import OnnxEditor
from maskscope.app.ui import theme
from maskscope.app.ui.viewport import Viewport


class Cropping:
    """The crop tool. Call `draw` right after the item that covers the picture."""

    def __init__(self) -> None:
        self.is_on = False
        self._corner: tuple[float, float] | None = None

    def draw(self, onnx_editor: OnnxEditor, viewport: Viewport, panning: bool) -> None:
        mouse = imgui.get_io().mouse_pos
        here = viewport.to_picture(mouse.x, mouse.y)
        if imgui.is_key_pressed(imgui.Key.escape):
            self.is_on, self._corner = False, None
        elif imgui.is_item_activated() and not panning:
            self._corner = here
        elif self._corner:
            axes = zip(self._corner, here, viewport.size, strict=True)
            (left, right), (top, bottom) = (
                sorted(min(max(round(at), 0), side) for at in (a, b)) for a, b, side in axes
            )
            low, high = (
                ImVec2(*viewport.to_window(left, top)),
                ImVec2(*viewport.to_window(right, bottom)),
            )
            imgui.get_window_draw_list().add_rect(low, high, imgui.get_color_u32(theme.TEXT))
            if not imgui.is_item_active():
                self._corner = None
                if left < right and top < bottom:
                    self.is_on = False
                    onnx_editor.change(crop=(left, top, right, bottom))
