"""The picture's area, where the mouse zooms, pans, selects and uses a tool."""

import math
from dataclasses import replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.styling import ALL_HIDDEN
from maskscope.app.session.object_places import ObjectPlaces
from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import widgets
from maskscope.app.ui.beside_captions import BesideCaptions, drag_wipe
from maskscope.app.ui.comparison_view import ComparisonView
from maskscope.app.ui.cropping import Cropping
from maskscope.app.ui.cursor_tooltip import describe
from maskscope.app.ui.detection_tags import first_model_width, named_detections
from maskscope.app.ui.name_tags import NameTags
from maskscope.app.ui.prompt_marks import draw_prompts
from maskscope.app.ui.tools.tool import DRAG_EM, Canvas
from maskscope.app.ui.tools.toolbox import Toolbox
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.frames.picture import Picture
from maskscope.render.display import Rect
from maskscope.render.probe import Sample
from maskscope.render.style import BesideView

_ZOOM_PER_NOTCH = 1.2


class PictureArea:
    """The picture itself is drawn beneath it."""

    def __init__(self, session: Session, comparison: ComparisonView, places: ObjectPlaces) -> None:
        self._session, self.comparison, self._places = session, comparison, places
        self.cropping, self.toolbox, self._tags = Cropping(), Toolbox(), NameTags()
        self.shows_names = SavedFlag(session.documents.preferences, "names", True)
        self._captions, self._panning = BesideCaptions(), False
        self._selects_at: tuple[float, float] | None = None  # until the press becomes a drag
        self._picked: tuple[int, int] | None = None  # the pixel whose object is being looked up

    @property
    def _tracking(self) -> Tracking | None:
        is_taken = self.comparison.is_on or self.cropping.is_on
        return None if is_taken else self._session.player.tracking

    @property
    def hint(self) -> str:
        """What a click or a drag would do, or why the selected object is doubtful."""
        if self.cropping.is_on:
            return "Drag a box around what the model is to see. Esc cancels."
        if self._session.player.display.hides_all:
            return ALL_HIDDEN
        if self._tracking is None:
            return ""
        if self._session.player.find_all.is_chosen:
            return "Click the objects that matter, then Keep."
        tool = self.toolbox.current
        doubt = self._session.player.review.hint if self.toolbox.is_usual else ""
        return doubt or tool.hint(self._tracking.editor)

    def draw(self, viewport: Viewport, area: Rect) -> None:
        session, display, pixel = self._session, self._session.player.display, None
        tracking, picture = self._tracking, display.picture
        if picture:
            viewport.update(area, display.size_in(session.style))
            imgui.set_cursor_screen_pos(ImVec2(area[0], area[1]))
            imgui.invisible_button(
                "picture", imgui.get_window_size(), imgui.ButtonFlags_.mouse_button_mask_
            )
            pixel = self._navigate(viewport)
        # At full speed the widgets are older than the picture, so names would trail their objects.
        position = session.player.position
        may_name = self.shows_names.is_on and not position.is_skipping
        is_single = picture and viewport.size == picture.size
        if pixel and picture and pixel[0] >= first_model_width(session, picture):
            pixel = None  # the cursor reads the first model only
        self._places.update(
            viewport.visible if tracking and may_name and is_single else None, position.playing
        )
        if picture and self.comparison.is_on:
            self.comparison.draw_wipe(viewport, self._panning)
            pixel = None
        elif picture and self.cropping.is_on:
            self.cropping.draw(session.runtime.onnx_editor, viewport, self._panning)
        elif picture and tracking:
            self._use_tool(tracking, picture, viewport)
        elif picture:
            wipe = drag_wipe(session, viewport) if display.beside and not self._panning else None
            session.style = session.style if wipe is None else replace(session.style, wipe=wipe)
            detections = named_detections(session, picture) if may_name else []
            self._tags.draw_detections(detections, viewport)
        if display.beside and not self.comparison.is_on:
            self._captions.draw(session, viewport)
        sample = display.sample(self._picked or pixel)
        if self._picked:
            self._select_picked(sample)
        elif sample:
            describe(session, sample)

    def _navigate(self, viewport: Viewport) -> tuple[int, int] | None:
        """Zooms, pans and selects, and returns the pixel that the mouse rests on."""
        io, tracking = imgui.get_io(), self._tracking
        mouse = io.mouse_pos.x, io.mouse_pos.y
        if imgui.is_item_activated():
            player, style = self._session.player, self._session.style
            is_selecting = io.key_ctrl or self.toolbox.current.selects or player.find_all.is_chosen
            selects = bool(tracking and is_selecting)
            has_wipe = player.display.beside and style.beside == BesideView.WIPE
            has_use = tracking or self.cropping.is_on or self.comparison.is_on or has_wipe
            is_middle = imgui.is_mouse_down(imgui.MouseButton_.middle)
            self._panning = is_middle or io.key_ctrl or selects or not has_use
            is_left = imgui.is_mouse_down(imgui.MouseButton_.left)
            self._selects_at = mouse if selects and is_left else None
            return None
        if self._selects_at and math.dist(self._selects_at, mouse) >= widgets.em(DRAG_EM):
            self._selects_at = None
        if self._selects_at:
            if not imgui.is_item_active():
                self._selects_at = None
                self._pick(mouse, viewport)
        elif imgui.is_item_active() and self._panning:
            viewport.pan(io.mouse_delta.x, io.mouse_delta.y)
        elif imgui.is_item_hovered() and not imgui.is_item_active():
            if io.mouse_wheel:
                viewport.zoom_by(_ZOOM_PER_NOTCH**io.mouse_wheel, mouse)
            return viewport.pixel_at(*mouse)
        return None

    def _pick(self, mouse: tuple[float, float], viewport: Viewport) -> None:
        if tracking := self._tracking:
            named = self._tags.at(*mouse)
            self._picked = None if named else viewport.pixel_at(*mouse)
            if not self._picked:
                tracking.editor.select(named)

    def _select_picked(self, sample: Sample | None) -> None:
        """The GPU answers a redraw or two after the click."""
        display, tracking = self._session.player.display, self._tracking
        if sample and sample.point_xy_px == self._picked and tracking:
            number = display.content.ids[sample.label]
            tracking.editor.select(
                next((o for o in tracking.editor.objects if o.id == number), None)
            )
            self._picked = None
        elif display.settled:
            self._picked = None

    def _use_tool(self, tracking: Tracking, picture: Picture, viewport: Viewport) -> None:
        io, editor, hidden = imgui.get_io(), tracking.editor, self._session.look.hidden
        is_active = imgui.is_item_active()
        canvas = Canvas(
            tracking,
            picture,
            viewport,
            (io.mouse_pos.x, io.mouse_pos.y),
            is_hovered=imgui.is_item_hovered()
            and not (io.key_ctrl or (is_active and self._panning)),
            is_pressed=imgui.is_item_activated() and not self._panning,
            is_held=is_active and not self._panning,
        )
        is_finding = (find_all := self._session.player.find_all).search or find_all.is_chosen
        shape = None if is_finding else self.toolbox.current.draw(canvas)
        tracking.hover(picture, None if self._session.player.position.playing else shape)
        hidden = hidden.union(tracked.id for tracked in find_all.not_chosen)
        shown = [o for o in editor.annotations.scene.present(picture.index) if o.id not in hidden]
        draw_prompts(shown, picture.index, viewport)
        self._tags.draw(shown, editor.selected, self._places.by_id, viewport)
