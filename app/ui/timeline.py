"""The timeline: a ruler that seeks and zooms, and under it a lane for each object."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.media.source import Source
from maskscope.app.session.session import Session
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import lane, names, ruler, theme, transport, widgets
from maskscope.app.ui.lane import Lane
from maskscope.app.ui.timeline_axis import Axis, TimeWindow
from maskscope.models.tracking.prompts import TrackedObject

PADDING_EM = 0.45
_NAMES_EM, _RULER_EM, _LANE_EM, _SCROLLBAR_EM = 10.0, 1.9, 1.2, 0.6
_USUAL_LANES, _MOST_OF_WINDOW = 5, 0.6
_ZOOM_PER_NOTCH = 1.4
_DOUBTFUL_NAMED = 6
_BUTTONS = imgui.ButtonFlags_.mouse_button_left | imgui.ButtonFlags_.mouse_button_middle


class Timeline:
    """Its height does not follow the objects, so that a new one does not move the picture."""

    def __init__(self, session: Session) -> None:
        self._session, self.view = session, TimeWindow()
        self._wanted_lanes = session.documents.preferences.count("lanes", _USUAL_LANES)
        self._source: Source | None = None
        self._tracking: Tracking | None = None
        self._lanes: dict[int, Lane] = {}  # those in view, by key
        self._summary = Lane()
        self._followed: int | None = None  # the frame
        self._revealed: int | None = None  # the key
        self._is_panning = False
        self._pitch = self._bare_height = self._list_height = 1.0
        self._lane_count = 0

    def measure(self, window_height: float) -> float:
        """Returns the height that it needs. Call before `draw`."""
        session, padding = self._session, round(widgets.em(PADDING_EM))
        height = imgui.get_frame_height() + 2 * padding
        if session.player.length > 1:
            height += round(widgets.em(_RULER_EM)) + round(widgets.em(_SCROLLBAR_EM))
        self._pitch, self._bare_height = round(widgets.em(_LANE_EM)), height
        share = _MOST_OF_WINDOW if self._wanted_lanes > _USUAL_LANES else _MOST_OF_WINDOW / 2
        most = max(int((share * window_height - height) / self._pitch), 0)
        self._lane_count = min(self._wanted_lanes, most) if self._has_lanes else 0
        return height + self._lane_count * self._pitch

    @property
    def _has_lanes(self) -> bool:
        return self._session.tracks and self._session.player.length > 1

    def zoom_by(self, factor: float) -> None:
        self._follow_playback()
        transport.zoom_around(self.view, self._session.player.position.index, factor)

    def draw(self) -> None:
        session, player, em = self._session, self._session.player, widgets.em()
        self._follow_playback()
        at, room = imgui.get_cursor_screen_pos(), imgui.get_content_region_avail().x
        top = at.y + imgui.get_frame_height() + round(em * PADDING_EM)
        transport.draw(session, self.view)
        if player.length < 2:
            return
        names_width = round(min(em * _NAMES_EM, room / 3))
        width = max(room - names_width - imgui.get_style().scrollbar_size, 4)
        axis = Axis(self.view.frames, at.x + names_width, width)
        lanes_top = top + round(em * _RULER_EM)
        bottom = lanes_top + self._lane_count * self._pitch
        if self._tracking:
            self._tracking.marks(player.length)
        with widgets.small_font():
            ruler.draw_position(
                player, ImVec2(at.x, top + round(0.35 * em)), names_width - 0.8 * em
            )
            self._ruler(axis, top, lanes_top)
            if self._lane_count:
                imgui.set_cursor_screen_pos(ImVec2(at.x, lanes_top))
                size, flags = ImVec2(0, bottom - lanes_top), imgui.WindowFlags_.no_scroll_with_mouse
                if imgui.begin_child("lane list", size, window_flags=flags):
                    self._lane_list(axis, at.x, lanes_top, bottom)
                imgui.end_child()
        self._scrollbar(axis, bottom, round(em * _SCROLLBAR_EM))
        if self._has_lanes:
            self._upper_edge()

    def _follow_playback(self) -> None:
        player = self._session.player
        if player.position.source is not self._source:
            self._source, self.view = player.position.source, TimeWindow()
        if player.tracking is not self._tracking:
            self._tracking, self._lanes, self._summary = player.tracking, {}, Lane()
        self.view.set_length(max(player.length, 1))
        if player.position.index != self._followed:
            self._followed = player.position.index
            self.view.reveal(self._followed)

    def _ruler(self, axis: Axis, top: float, bottom: float) -> None:
        player, tracking = self._session.player, self._tracking
        bar_top = bottom - round(0.36 * (bottom - top))
        corners = ImVec2(axis.left, bar_top + 1), ImVec2(axis.left + axis.width, bottom - 3)
        imgui.get_window_draw_list().add_rect_filled(*corners, imgui.get_color_u32(theme.HOVERED))
        ruler.draw_ticks(axis, top)
        if tracking:
            scene, marks = (
                tracking.editor.annotations.scene,
                tracking.timeline_marks.take_lane(None),
            )
            self._summary.draw(scene, None, marks, axis, bar_top - 1, bottom - bar_top + 1)
        ruler.draw_over(player, axis, top, bottom, has_heads=True)
        ruler.drag_bounds(player, axis, top, bottom - top)
        imgui.set_cursor_screen_pos(ImVec2(axis.left, top))
        imgui.invisible_button("timeline", ImVec2(axis.width, bottom - top), _BUTTONS)
        self._answer_mouse(axis, None)

    def _lane_list(self, axis: Axis, left: float, top: float, bottom: float) -> None:
        """Draws only the lanes that are in view."""
        draw, tracking, pitch = imgui.get_window_draw_list(), self._tracking, self._pitch
        corners = ImVec2(axis.left, top), ImVec2(axis.left + axis.width, bottom)
        draw.add_rect_filled(*corners, imgui.get_color_u32(theme.STAGE))
        objects = tracking.editor.objects if tracking else ()
        origin, scroll = imgui.get_cursor_screen_pos().y, imgui.get_scroll_y()
        rows = range(len(objects))[int(scroll // pitch) : int(-((top - bottom - scroll) // pitch))]
        known, self._lanes = self._lanes, {}
        if tracking and objects:
            scene, selected = tracking.editor.annotations.scene, tracking.editor.selected
            hidden = self._session.look.hidden
            for row in rows:
                tracked, y = objects[row], origin + row * pitch
                self._name(
                    tracked, tracked is selected, tracked.id in hidden, ImVec2(left, y), axis
                )
                self._lanes[tracked.key] = own = known.get(tracked.key) or Lane()
                own.draw(scene, tracked, tracking.timeline_marks.take_lane(row), axis, y, pitch)
            was_resized, self._list_height = self._list_height != bottom - top, bottom - top
            if selected and (selected.key != self._revealed or was_resized):
                place = objects.index(selected) * pitch
                imgui.set_scroll_y(min(max(scroll, place + pitch - (bottom - top)), place))
            self._revealed = selected.key if selected else None
        else:
            at = corners[0] + ImVec2(
                widgets.em(), (min(bottom - top, 2 * pitch) - widgets.em()) // 2
            )
            draw.add_text(at, imgui.get_color_u32(theme.STALE), "Each object gets a lane here.")
        ruler.draw_over(self._session.player, axis, top, bottom, has_heads=False)
        imgui.set_cursor_screen_pos(ImVec2(axis.left, origin))
        size = ImVec2(axis.width, max(len(objects) * pitch, bottom - top))
        imgui.invisible_button("lanes", size, _BUTTONS)
        io = imgui.get_io()
        row = int((io.mouse_pos.y - origin) // pitch)
        self._answer_mouse(axis, objects[row] if row in rows else None)
        if imgui.is_item_active() and self._is_panning:
            imgui.set_scroll_y(scroll - io.mouse_delta.y)
        elif io.mouse_wheel and io.mouse_pos.x < axis.left and imgui.is_window_hovered():
            imgui.set_scroll_y(scroll - io.mouse_wheel * pitch * max(len(rows) // 2, 1))

    def _name(
        self, tracked: TrackedObject, is_selected: bool, is_hidden: bool, at: ImVec2, axis: Axis
    ) -> None:
        draw, em, pitch = imgui.get_window_draw_list(), widgets.em(), self._pitch
        width = max(axis.left - at.x, 1)
        imgui.set_cursor_screen_pos(at)
        if imgui.invisible_button(f"lane {tracked.id}", ImVec2(width, pitch)):
            self._select(tracked)
        if is_hovered := imgui.is_item_hovered():
            widgets.tooltip(f"{names.with_category(tracked)}\n\n{lane.LEGEND}")
        if is_selected or is_hovered:
            ink = imgui.get_color_u32(theme.ACCENT if is_selected else theme.RAISED)
            draw.add_rect_filled(at, at + ImVec2(width - 0.4 * em, pitch), ink, 0.25 * em)
            corners = at + ImVec2(width, 0), at + ImVec2(width + axis.width, pitch)
            draw.add_rect_filled(*corners, imgui.get_color_u32(ink, 0.3))
        colour = theme.packed(tracked.colour)
        draw.add_circle_filled(at + ImVec2(0.65 * em, pitch / 2), 0.3 * em, colour)
        ink = imgui.get_color_u32(theme.STALE if is_hidden and not is_selected else theme.TEXT)
        words = widgets.fitted(tracked.name, width - 2.1 * em)
        draw.add_text(at + ImVec2(round(1.3 * em), (pitch - em) // 2), ink, words)

    def _select(self, tracked: TrackedObject) -> None:
        if self._tracking:
            self._tracking.editor.select(tracked)
            self._revealed = tracked.key

    def _answer_mouse(self, axis: Axis, tracked: TrackedObject | None) -> None:
        """Seeks, zooms and pans. Call right after the item that covers the ruler or the lanes."""
        io, player, view = imgui.get_io(), self._session.player, self.view
        if imgui.is_item_activated():
            self._is_panning = io.key_ctrl or imgui.is_mouse_down(imgui.MouseButton_.middle)
            if tracked and not self._is_panning:
                self._select(tracked)
        if imgui.is_item_active() or imgui.is_item_deactivated():
            if self._is_panning:
                view.pan(-io.mouse_delta.x * len(axis.frames) / axis.width)
            elif (frame := axis.frame_at(io.mouse_pos.x)) != player.position.index:
                player.pipeline.seek(frame)
        elif imgui.is_item_hovered():
            sideways = io.mouse_wheel_h + io.mouse_wheel * io.key_shift
            if sideways:
                view.pan(-sideways * len(axis.frames) / 10)
            elif io.mouse_wheel:
                view.zoom_by(_ZOOM_PER_NOTCH**io.mouse_wheel, axis.position_at(io.mouse_pos.x))
            widgets.tooltip(self._describe(axis.frame_at(io.mouse_pos.x), tracked))

    def _describe(self, frame: int, tracked: TrackedObject | None) -> str:
        words = f"{names.with_category(tracked)}, frame {frame}" if tracked else f"Frame {frame}"
        if self._tracking is None:
            return words
        doubtful = [o.name for o in self._tracking.doubtful_objects(frame) if tracked in (None, o)]
        if (more := len(doubtful) - _DOUBTFUL_NAMED) > 0:
            doubtful[_DOUBTFUL_NAMED:] = [f"and {more} more"]
        if doubtful:
            words += ": doubtful" if tracked else f". Doubtful: {', '.join(doubtful)}"
        return words

    def _scrollbar(self, axis: Axis, top: float, height: float) -> None:
        """Shows which part of the clip is in view, and pans when it is dragged."""
        view = self.view
        if not view.is_zoomed:
            return
        whole = axis._replace(frames=range(view.length))
        imgui.set_cursor_screen_pos(ImVec2(axis.left, top))
        imgui.invisible_button("part in view", ImVec2(axis.width, height))
        middle, io = (axis.frames.start + axis.frames.stop) / 2, imgui.get_io()
        pointed = whole.position_at(io.mouse_pos.x)
        if imgui.is_item_activated() and int(pointed) not in axis.frames:
            view.pan(pointed - middle)
        elif imgui.is_item_active() and not imgui.is_item_activated():
            view.pan(io.mouse_delta.x * view.length / axis.width)
        half = max(axis.width * len(axis.frames) / view.length, 2 * height) / 2
        x = min(max(whole.x_of(middle), axis.left + half), axis.left + axis.width - half)
        is_lit = imgui.is_item_hovered() or imgui.is_item_active()
        imgui.get_window_draw_list().add_rect_filled(
            ImVec2(x - half, top + height / 3),
            ImVec2(x + half, top + height),
            imgui.get_color_u32(theme.DIM if is_lit else theme.STALE),
            height,
        )

    def _upper_edge(self) -> None:
        """Lets the user drag the edge, for more lanes or fewer."""
        at, size = imgui.get_window_pos(), imgui.get_window_size()
        imgui.set_cursor_screen_pos(at)
        imgui.invisible_button("upper edge", ImVec2(size.x, widgets.em(PADDING_EM - 0.05)))
        if imgui.is_item_hovered() or imgui.is_item_active():
            imgui.set_mouse_cursor(imgui.MouseCursor_.resize_ns)
            corner, ink = at + ImVec2(size.x, widgets.em(0.14)), imgui.get_color_u32(theme.ACCENT)
            imgui.get_window_draw_list().add_rect_filled(at, corner, ink)
            widgets.tooltip("" if imgui.is_item_active() else "Drag for more lanes, or fewer")
        if imgui.is_item_active() or imgui.is_item_deactivated():
            room = at.y + size.y - imgui.get_mouse_pos().y - self._bare_height
            self._wanted_lanes = min(max(round(room / self._pitch), 0), 1000)
        if imgui.is_item_deactivated():
            self._session.documents.preferences.set(lanes=self._wanted_lanes)
