"""The tracked objects: name, colour, state on this frame, and what can be done to them."""

from dataclasses import replace

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.session import Session
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import names, theme, widgets
from maskscope.models.tracking.prompts import MAX_OBJECTS, TrackedObject

_FEWEST_ROWS = 3  # in a window too low for them, the whole panel scrolls


class ObjectList:
    def __init__(self) -> None:
        self.is_expanded = False  # it takes the place of the panel's settings
        self._renaming: int | None = None
        self._revealed: object = None
        self._focus = False

    def draw(self, session: Session) -> None:
        tracking, picture = session.player.tracking, session.player.display.picture
        if tracking is None or picture is None:
            self.is_expanded = False
            return
        editor, pitch = tracking.editor, imgui.get_frame_height_with_spacing()
        widgets.heading(f"Objects, {len(editor.objects)} of {MAX_OBJECTS}")
        _toolbar(tracking, picture.index)
        imgui.same_line()
        icon = icons.ICON_FA_ANGLES_DOWN if self.is_expanded else icons.ICON_FA_ANGLES_UP
        hint = "Show the settings again" if self.is_expanded else "Give the list the whole panel"
        self.is_expanded ^= widgets.button(f"{icon}###expand", hint, -1, self.is_expanded)
        if not editor.objects:
            return
        room = (imgui.get_content_region_avail().y - imgui.get_frame_height()) // pitch
        rows = min(len(editor.objects), max(room, _FEWEST_ROWS))
        # A colour picker would be left open, but unseen, if its row scrolled away.
        is_held = imgui.is_popup_open("", imgui.PopupFlags_.any_popup)
        flags = imgui.WindowFlags_.no_scroll_with_mouse if is_held else 0
        size = ImVec2(0, rows * pitch - imgui.get_style().item_spacing.y)
        selected, before = editor.selected, self._revealed
        self._revealed = selected and (selected.key, rows)
        is_visible = imgui.begin_child("objects", size, window_flags=flags)
        if selected and self._revealed != before:
            top = editor.objects.index(selected) * pitch
            imgui.set_scroll_y(min(max(imgui.get_scroll_y(), top - (rows - 1) * pitch), top))
        if is_visible:
            self._rows(session, tracking, picture.index)
        imgui.end_child()
        if selected:
            _category(editor, selected)
            if self._revealed != before and not imgui.is_item_visible():
                imgui.set_scroll_here_y(1)

    def _rows(self, session: Session, tracking: Tracking, frame: int) -> None:
        """Lays out only the rows that are in view."""
        objects, clipper = tracking.editor.objects, imgui.ListClipper()
        clipper.begin(len(objects), imgui.get_frame_height_with_spacing())
        if selected := tracking.editor.selected:  # its name may be being typed
            clipper.include_item_by_index(objects.index(selected))
        doubtful = tracking.doubtful_objects(frame)
        while clipper.step():
            for tracked in objects[clipper.display_start : clipper.display_end]:
                state = _state(session, tracking.editor, tracked, frame)
                if tracked in doubtful:
                    state = f"{icons.ICON_FA_TRIANGLE_EXCLAMATION} {state}"
                imgui.push_id(tracked.key)
                self._row(session, tracking, tracked, state)
                imgui.pop_id()

    def _row(
        self, session: Session, tracking: Tracking, tracked: TrackedObject, state: str
    ) -> None:
        editor, side, gap = tracking.editor, imgui.get_frame_height(), widgets.em(0.25)
        shown = tracked.id not in session.style.hidden
        eye = icons.ICON_FA_EYE if shown else icons.ICON_FA_EYE_SLASH
        if widgets.button(f"{eye}###eye", "Hide it" if shown else "Show it", side * 1.2):
            session.style = replace(session.style, hidden=session.style.hidden ^ {tracked.id})
        imgui.same_line(0, gap)
        flags = imgui.ColorEditFlags_.no_inputs | imgui.ColorEditFlags_.no_tooltip
        changed, rgb = imgui.color_edit3("##colour", [c / 255 for c in tracked.colour], flags)
        if changed:
            editor.recolour(
                tracked, (round(rgb[0] * 255), round(rgb[1] * 255), round(rgb[2] * 255))
            )
        imgui.same_line(0, gap)
        width = imgui.get_content_region_avail().x - side - gap
        if self._renaming == tracked.key:
            self._name_field(editor, tracked, width)
        else:
            self._name(editor, tracked, state, width)
        imgui.same_line(0, gap)
        if widgets.button(icons.ICON_FA_XMARK, "Remove it (Delete)", side):
            tracking.edit(lambda editor: editor.remove(tracked))

    def _name(self, editor: Editor, tracked: TrackedObject, state: str, width: float) -> None:
        at = imgui.get_cursor_screen_pos() + imgui.get_style().frame_padding
        hint = f"Id {tracked.id} in exported masks. Click to select it, twice to rename it."
        if widgets.button("##name", hint, width, on=editor.selected is tracked):
            editor.select(tracked)
        if imgui.is_item_hovered() and imgui.is_mouse_double_clicked(imgui.MouseButton_.left):
            self._renaming, self._focus = tracked.key, True
        draw, ink = imgui.get_window_draw_list(), imgui.get_color_u32(theme.TEXT)
        room = width - 2 * imgui.get_style().frame_padding.x - imgui.calc_text_size(state).x
        draw.add_text(at, ink, widgets.fitted(tracked.name, room - widgets.em(0.4)))
        draw.add_text(at + ImVec2(room, 0), ink, state)

    def _name_field(self, editor: Editor, tracked: TrackedObject, width: float) -> None:
        if self._focus:
            imgui.set_keyboard_focus_here()
            self._focus = False
        imgui.set_next_item_width(width)
        changed, name = imgui.input_text(
            "##rename", tracked.name, imgui.InputTextFlags_.auto_select_all
        )
        if changed and name.strip():
            editor.rename(tracked, name.strip())
        if imgui.is_item_deactivated():
            self._renaming = None


def _category(editor: Editor, tracked: TrackedObject) -> None:
    imgui.push_id(tracked.key)
    hint = f"What {tracked.name} is called in an exported COCO file"
    imgui.push_item_flag(imgui.ItemFlags_.no_tab_stop, True)  # Tab selects the next object
    typed = widgets.field("Category", tracked.category, hint)
    imgui.pop_item_flag()
    imgui.pop_id()
    if typed and typed.strip():
        editor.categorise(tracked, typed.strip())


def _state(session: Session, editor: Editor, tracked: TrackedObject, frame: int) -> str:
    mask, ids, counts = (
        editor.cached_mask(tracked, frame),
        session.player.display.content.ids,
        session.player.display.counts,
    )
    if mask is None or counts is None or tracked.id not in ids:
        return "…"
    if mask.is_outdated(editor.annotations.scene, tracked, frame):
        return "outdated"
    if not mask.in_sight:
        return "out of sight"
    return names.percent(counts.pixels[ids.index(tracked.id)] / sum(counts.pixels))


def _toolbar(tracking: Tracking, frame: int) -> None:
    editor, spacing = tracking.editor, imgui.get_style().item_spacing.x
    width = widgets.em(2)
    new_width = imgui.get_content_region_avail().x - 5 * (width + spacing)
    hint = "The next click starts a new object (N)"
    if widgets.button(f"{icons.ICON_FA_PLUS}  New", hint, new_width, on=editor.selected is None):
        editor.select(None)
    prompted = editor.selected is not None and frame in editor.selected.prompts
    for icon, hint, possible, why_not, change in (
        (
            icons.ICON_FA_ROTATE_LEFT,
            f"Undo ({CTRL} Z)",
            editor.can_undo,
            "There is nothing to undo.",
            Editor.undo,
        ),
        (
            icons.ICON_FA_ROTATE_RIGHT,
            f"Redo ({CTRL} Y)",
            editor.can_redo,
            "There is nothing to redo.",
            Editor.redo,
        ),
        (
            icons.ICON_FA_LAYER_GROUP,
            "Next candidate mask (C)",
            prompted,
            "Candidate masks need a click or a box on this frame.",
            lambda editor: editor.cycle_candidate(frame),
        ),
        (
            icons.ICON_FA_ARROWS_ROTATE,
            "Mark every frame as outdated, so that it is tracked again",
            bool(editor.objects),
            "There is nothing to track again.",
            Editor.outdate_masks,
        ),
    ):
        imgui.same_line()
        if widgets.button(icon, hint, width, why_not="" if possible else why_not):
            tracking.edit(change)
