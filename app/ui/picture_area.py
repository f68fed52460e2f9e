"""The picture's area: the mouse zooms, pans, inspects and prompts. The picture lies beneath it."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.comparison_view import ComparisonView
from maskscope.app.ui.cropping import Cropping
from maskscope.app.ui.prompting import Prompting, hint_for
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.frames.result import Form
from maskscope.render.display import Rect
from maskscope.render.probe import Sample

_ZOOM_PER_NOTCH = 1.2
_NOTICEABLE_S, _LONG_S = 0.3, 60


class PictureArea:
    def __init__(self, comparison: ComparisonView) -> None:
        self._comparison = comparison
        self.cropping = Cropping()
        self._prompting = Prompting()
        self._panning = False

    def draw(self, session: Session, viewport: Viewport, area: Rect) -> None:
        display, io, pixel = session.player.display, imgui.get_io(), None
        if display.picture:
            viewport.update(area, display.picture.size)
            imgui.set_cursor_screen_pos(ImVec2(area[0], area[1]))
            imgui.invisible_button(
                "picture", imgui.get_window_size(), imgui.ButtonFlags_.mouse_button_mask_
            )
            mouse = io.mouse_pos.x, io.mouse_pos.y
            if imgui.is_item_activated():
                middle = imgui.is_mouse_down(imgui.MouseButton_.middle)
                has_use = session.player.tracking or self.cropping.is_on or self._comparison.is_on
                self._panning = middle or io.key_ctrl or not has_use
            elif imgui.is_item_active() and self._panning:
                viewport.pan(io.mouse_delta.x, io.mouse_delta.y)
            elif imgui.is_item_hovered() and not imgui.is_item_active():
                if io.mouse_wheel:
                    viewport.zoom_by(_ZOOM_PER_NOTCH**io.mouse_wheel, mouse)
                pixel = viewport.pixel_at(*mouse)
            if self._comparison.is_on:
                self._comparison.draw_wipe(viewport, self._panning)
                pixel = None
            elif self.cropping.is_on:
                self.cropping.draw(session.runtime.onnx_editor, viewport, self._panning)
            elif session.player.tracking:
                playing = session.player.position.playing
                self._prompting.draw(
                    session.player.tracking, display.picture, viewport, self._panning, playing
                )
        if sample := display.sample(pixel):
            _describe(session, sample)

    def draw_hint(self, session: Session, area: Rect) -> None:
        """Shows what the program is working on, and what a click or a drag would do."""
        since, source = session.player.position.busy_since, session.player.position.source
        working = session.busy or (source.stall_reason if source else None)
        if not working and since and (seconds := session.meter.now() - since) > _NOTICEABLE_S:
            working = f"Working on this frame: {seconds:.0f} s"
            working += ". If it hangs, close the window; the work is saved" * (seconds > _LONG_S)
        tracking = None if self._comparison.is_on else session.player.tracking
        if not (working or tracking or self.cropping.is_on):
            return
        corner = ImVec2(area[2] - widgets.em(0.7), area[1] + widgets.em(0.7))
        with widgets.floating("hint", corner, ImVec2(1, 0), imgui.WindowFlags_.no_inputs):
            if working:
                widgets.text(f"{icons.ICON_FA_HOURGLASS_HALF}  {working}…", theme.WARNING)
            if self.cropping.is_on:
                widgets.text("Drag a box around what the model is to see. Esc cancels.")
            if tracking:
                widgets.text(hint_for(tracking.editor), wrap_at=(area[2] - area[0]) * 0.62)


def _reading(sample: Sample) -> str:
    if sample.non_finite:
        return "No class id" if sample.form == Form.LABELS else "NaN or infinite"
    return {
        Form.SCORES: f"{sample.level:.0%}",
        Form.MATTE: f"alpha {sample.level:.2f}",
        Form.SCALAR: f"{sample.level:.5g}",
        Form.PICTURE: ", ".join(map(str, sample.rgb)),
    }.get(sample.form, "")


def _describe(session: Session, sample: Sample) -> None:
    ids = session.player.display.content.ids
    if session.player.tracking and not (ids and ids[sample.label]):
        return  # over the background it would only hide the preview
    if imgui.begin_tooltip():
        if ids:
            name, colour = names.of_id(session, ids[sample.label])
            square = ImVec2(widgets.em(), widgets.em())
            imgui.color_button("##colour", theme.of_rgb(colour), size=square)
            imgui.same_line()
            widgets.text(name)
            imgui.same_line()
        widgets.text(_reading(sample), theme.WARNING if sample.non_finite else theme.BRIGHT)
        widgets.text("x {}, y {}".format(*sample.point_xy_px), theme.DIM)
        imgui.end_tooltip()
