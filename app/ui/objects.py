"""The Objects tab: each object's name, colour and state on this frame, and what can be done."""

from dataclasses import replace

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.find_all import FindAll
from maskscope.app.session.session import Session
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import edit_menu, model_panel, names, theme, widgets
from maskscope.app.ui.category_list import CategoryList
from maskscope.app.ui.object_row import EYE_EM, EYES, RowPainter
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import MAX_OBJECTS, TrackedObject

_FEWEST_ROWS = 3  # in a window too low for them, the whole tab scrolls
_FIRST_STEPS = (
    "Click an object in the picture, or drag a box around it. Press N before the next one, "
    "and T to track them all."
)


class ObjectList:
    def __init__(self) -> None:
        self._categories = CategoryList()
        self._renaming: int | None = None
        self._renamed_at = -1  # the last redraw that had the field for a name
        self._revealed: int | None = None
        self._pointed: float | None = None  # the row
        self._height, self._focus = 0.0, False

    @property
    def is_renaming(self) -> bool:
        """True from the double click on, though the field takes two redraws to get the keyboard."""
        return self._renaming is not None and imgui.get_frame_count() <= self._renamed_at + 1

    def rename(self, tracked: TrackedObject) -> None:
        self._renaming, self._focus, self._renamed_at = tracked.key, True, imgui.get_frame_count()

    def draw(self, session: Session) -> None:
        tracking, picture = session.player.tracking, session.player.display.picture
        if tracking is None or picture is None:
            return
        editor, selected = tracking.editor, tracking.editor.selected
        if not (self.is_renaming and selected and selected.key == self._renaming):
            self._renaming = None
        count, here = len(editor.objects), len(editor.annotations.scene.present(picture.index))
        has_tracks = session.player.detects or count > MAX_OBJECTS
        widgets.heading(
            f"Objects, {count}; here {here}" if has_tracks else f"Objects, {count} of {MAX_OBJECTS}"
        )
        if not _finding(session.player.find_all):
            _toolbar(session, tracking, selected, picture)
        # No size here depends on the selection, or a row would move during a double click.
        pitch = imgui.get_frame_height() + round(widgets.em(0.1))
        room = imgui.get_content_region_avail().y - self._categories.height(session)
        height = max(room - imgui.get_style().item_spacing.y, _FEWEST_ROWS * pitch)
        # A colour picker would be left open, but unseen, if its row scrolled away.
        is_held = imgui.is_popup_open("", imgui.PopupFlags_.any_popup)
        flags = imgui.WindowFlags_.no_scroll_with_mouse if is_held else 0
        is_visible = imgui.begin_child("objects", ImVec2(0, height), window_flags=flags)
        if selected and (selected.key != self._revealed or self._focus or height != self._height):
            top = editor.objects.index(selected) * pitch
            imgui.set_scroll_y(min(max(imgui.get_scroll_y(), top + pitch - height), top))
        self._revealed, self._height = selected.key if selected else None, height
        if is_visible and editor.objects:
            self._rows(session, tracking, picture.index, pitch)
        elif is_visible:
            widgets.text(_FIRST_STEPS, theme.DIM, 0)
            model_panel.draw_advice(session)
        imgui.end_child()
        self._categories.draw(session, selected)

    def _rows(self, session: Session, tracking: Tracking, frame: int, pitch: float) -> None:
        """Lays out only the rows that are in view."""
        editor, clipper = tracking.editor, imgui.ListClipper()
        objects, selected, hidden = editor.objects, editor.selected, session.look.hidden
        doubtful = tracking.doubtful_objects(frame)
        is_hovered = imgui.is_window_hovered(imgui.HoveredFlags_.allow_when_blocked_by_active_item)
        pointed = (imgui.get_mouse_pos().y - imgui.get_cursor_screen_pos().y) // pitch
        imgui.push_style_color(imgui.Col_.button, theme.CLEAR)
        clipper.begin(len(objects), pitch)
        if selected:  # its name may be being typed
            clipper.include_item_by_index(objects.index(selected))
        origin, side, gap = (
            imgui.get_cursor_screen_pos(),
            imgui.get_frame_height(),
            widgets.em(0.25),
        )
        indent = widgets.em(EYE_EM) + side + gap
        width = max(imgui.get_content_region_avail().x - indent - side - gap, 1)
        if not imgui.is_popup_open("", imgui.PopupFlags_.any_popup):  # such as its colour picker
            self._pointed = pointed if is_hovered else None
        painter = RowPainter(indent, width)
        while clipper.step():
            for n in range(clipper.display_start, clipper.display_end):
                tracked, at = objects[n], ImVec2(origin.x, origin.y + n * pitch)
                is_selected, is_shown = tracked is selected, tracked.id not in hidden
                imgui.push_id(tracked.key)
                if n == self._pointed:
                    imgui.set_cursor_screen_pos(at)
                    _eye_and_colour(session, editor, tracked, is_shown)
                else:  # widgets would cost several times as much
                    painter.eye_and_colour(at, tracked, is_shown)
                imgui.set_cursor_screen_pos((at.x + indent, at.y))
                if self._renaming == tracked.key:
                    self._name_field(editor, tracked, width)
                else:
                    widgets.button("##name", "", width, is_selected)
                    state = _state(session, editor, tracked, frame)
                    if frame in tracked.locked:
                        state = f"{icons.ICON_FA_LOCK} {state}"
                    painter.caption(at, tracked, state, is_selected, tracked in doubtful)
                    if n == self._pointed:
                        self._answer_mouse(editor, tracked)
                if is_selected or n == self._pointed:
                    _remove_button(tracking, tracked, gap)
                imgui.pop_id()
        imgui.pop_style_color()

    def _answer_mouse(self, editor: Editor, tracked: TrackedObject) -> None:
        widgets.tooltip(
            f"{names.with_category(tracked)}, id {tracked.id} in exported masks. "
            "Click to select it, twice to rename it (F2)."
        )
        if imgui.is_item_activated():
            editor.select(tracked)
            self._revealed = tracked.key
        # On release, since the field gives up the keyboard while a button is down elsewhere.
        elif imgui.is_item_deactivated() and imgui.get_io().mouse_clicked_last_count[0] == 2:
            self.rename(tracked)

    def _name_field(self, editor: Editor, tracked: TrackedObject, width: float) -> None:
        if self._focus:
            imgui.set_keyboard_focus_here()
            self._focus, self._renamed_at = False, imgui.get_frame_count() + 1
        imgui.set_next_item_width(width)
        changed, name = imgui.input_text(
            "##rename", tracked.name, imgui.InputTextFlags_.auto_select_all
        )
        if changed and name.strip():
            editor.rename(tracked, name.strip())
        if imgui.is_item_active():
            self._renamed_at = imgui.get_frame_count()
        elif imgui.is_item_deactivated():
            self._renaming = None


def _finding(find_all: FindAll) -> bool:
    """Draws the row that stands in the toolbar's place during Find all, and returns if it did."""
    if search := find_all.search:
        size = ImVec2(widgets.share_of_row(3, 2), 0)
        imgui.progress_bar(search.done / search.total, size, "Finding objects")
        imgui.same_line()
        if widgets.button("Cancel", "", -1):
            find_all.cancel()
    elif proposed := find_all.is_chosen:
        chosen, hint = sum(proposed.values()), "Removes those that are still grey"
        if widgets.button(f"Keep {chosen}###keep", hint, widgets.share_of_row(2), on=chosen > 0):
            find_all.finish()
        imgui.same_line()
        if widgets.button(f"Keep all {len(proposed)}###keep all", "", -1):
            find_all.finish(keeps_all=True)
    return bool(search or find_all.is_chosen)


def _remove_button(tracking: Tracking, tracked: TrackedObject, gap: float) -> None:
    imgui.same_line(0, gap)
    if widgets.button(icons.ICON_FA_XMARK, "Remove it (Delete)", imgui.get_frame_height()):
        tracking.edit(lambda editor: editor.remove(tracked))


def _eye_and_colour(
    session: Session, editor: Editor, tracked: TrackedObject, is_shown: bool
) -> None:
    hint = "Hide it" if is_shown else "Show it"
    if widgets.button(f"{EYES[is_shown]}###eye", hint, widgets.em(EYE_EM) - 2):
        hidden = session.style.hidden - {tracked.id}
        session.style = replace(session.style, hidden=hidden | {tracked.id} if is_shown else hidden)
        session.look.is_solo = False
    imgui.same_line(0, 2)
    flags = imgui.ColorEditFlags_.no_inputs | imgui.ColorEditFlags_.no_tooltip
    changed, rgb = imgui.color_edit3("##colour", [c / 255 for c in tracked.colour], flags)
    if changed:
        editor.recolour(tracked, (round(rgb[0] * 255), round(rgb[1] * 255), round(rgb[2] * 255)))


def _state(session: Session, editor: Editor, tracked: TrackedObject, frame: int) -> str:
    mask, ids, counts = (
        editor.cached_mask(tracked, frame),
        session.player.display.content.ids,
        session.player.display.counts,
    )
    drawn = tracked.drawn_on(frame)
    if frame in tracked.absent:
        return "absent"
    if not (mask or drawn) or counts is None or tracked.id not in ids:
        return "…"
    scene = editor.annotations.scene  # most masks are newer than any edit, which is quick to see
    newest = max(scene.min_serial, scene.edit_index(tracked).latest)
    if mask and mask.origin.serial < newest and mask.is_outdated(scene, tracked, frame):
        return "outdated"
    if mask and not mask.in_sight:
        return "out of sight"
    share = names.percent(counts.pixels[ids.index(tracked.id)] / sum(counts.pixels))
    return f"drawn, {share}" if drawn else share


def _toolbar(
    session: Session, tracking: Tracking, selected: TrackedObject | None, picture: Picture
) -> None:
    editor, spacing = tracking.editor, imgui.get_style().item_spacing.x
    small, frame = widgets.em(1.9), picture.index
    wide = (imgui.get_content_region_avail().x - 3 * small - 5 * spacing) / 3
    hint = f"The next click starts a new object (N). {CTRL} click selects one in the picture."
    if widgets.button(f"{icons.ICON_FA_PLUS}  New", hint, wide, on=selected is None):
        editor.select(None)
    imgui.same_line()
    nothing = "" if editor.objects else "There is no object yet."
    hint = "Shows only the selected object (H)"
    session.look.is_solo ^= widgets.button("Solo", hint, wide, session.look.is_solo, nothing)
    imgui.same_line()
    edit_menu.draw(session.player, tracking, picture, wide)
    imgui.same_line()
    hint = "Find all: SAM 2.1 proposes the objects on this frame, and you keep those that matter"
    if widgets.button(
        f"{icons.ICON_FA_SHAPES}###Find all", hint, small, why_not=session.busy or ""
    ):
        session.player.start_finding()
    imgui.same_line()
    is_prompted = selected and frame in selected.prompts and not selected.drawn_on(frame)
    why_not = "" if is_prompted else "Candidate masks need a click or a box on this frame."
    if widgets.button(icons.ICON_FA_LAYER_GROUP, "Next candidate mask (C)", small, why_not=why_not):
        tracking.edit(lambda editor: editor.cycle_candidate(frame))
    imgui.same_line()
    hint = "Mark every mask that is not reviewed as outdated, so that it is tracked again"
    if widgets.button(icons.ICON_FA_ARROWS_ROTATE, hint, small, why_not=nothing):
        tracking.edit(Editor.outdate_masks)
