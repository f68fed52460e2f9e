"""The menu of changes to the selected object's mask and track."""

from collections.abc import Callable
from functools import partial

from imgui_bundle import imgui

from maskscope.app.projects import drawing, range_edits, track_edits
from maskscope.app.projects.edit import Edit
from maskscope.app.session.player import Player
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import names, widgets
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import Spans, describe_frames

_NAME = "edit menu"


def _item(label: str, hint: str, why_not: str = "", key: str = "") -> bool:
    is_chosen = imgui.menu_item(label, key, False, not why_not)[0]
    widgets.tooltip(why_not or hint)
    return is_chosen


def draw(player: Player, tracking: Tracking, picture: Picture, width: float) -> None:
    editor, hint = tracking.editor, "Tidy the mask, end, split, swap or merge the track, or lock it"
    if widgets.button("Edit", hint, width, why_not="" if editor.objects else "There is no object."):
        tracking.pause()
        imgui.open_popup(_NAME)
    if not widgets.begin_menu(_NAME):
        return
    if tracked := editor.selected:
        _mask_items(tracking, picture)
        imgui.separator()
        _absence_items(player, tracking, tracked, picture.index)
        if player.length > 1:
            imgui.separator()
            _track_items(tracking, tracked, picture.index)
    else:
        _item("Select an object for more", "", "Click its row, or press Tab.")
    if player.length:
        imgui.separator()
        _lock_items(player.frames, tracking)
    imgui.end_popup()


def _mask_items(tracking: Tracking, picture: Picture) -> None:
    if _item("Fill holes", "On this frame. The mask becomes a drawn one."):
        tracking.draw(picture, drawing.fill_holes)
    hint = f"On this frame: the parts smaller than {drawing.SPECK_SHARE:.0%} of the largest"
    if _item("Remove specks", hint):
        tracking.draw(picture, drawing.remove_specks)


def _absence_items(player: Player, tracking: Tracking, tracked: TrackedObject, frame: int) -> None:
    hint, bounds = "It is not tracked there, and its prompts there go.", player.pipeline.bounds
    if frame in tracked.absent:
        label, toggle_hint = "Present from here on", "Ends the absence on this frame"
    else:
        label, toggle_hint = "Absent from here on", hint
    if _item(label, toggle_hint, key="A"):
        tracking.toggle_absence(frame)
    if _item("Absent on this frame", hint, "It is absent here." * (frame in tracked.absent)):
        tracking.apply(lambda: range_edits.mark_absent(tracked, range(frame, frame + 1)))
    why_not = "" if bounds else "Set the in and out points first (I, Shift I)."
    if _item("Absent from in to out", hint, why_not, "Shift A") and bounds:
        tracking.apply(partial(range_edits.mark_absent, tracked, bounds))
    if _item("Present from in to out", "It is tracked there again.", why_not) and bounds:
        tracking.apply(partial(range_edits.mark_present, tracked, bounds))


def _track_items(tracking: Tracking, tracked: TrackedObject, frame: int) -> None:
    editor, why_not = tracking.editor, "" if frame else "This is the first frame."
    if _item("Split here", "From this frame on, the track becomes a new object.", why_not):
        tracking.submit("Splitting", partial(track_edits.split, editor, tracked, frame))
    swap = partial(track_edits.swap, editor, tracked, frame=frame)
    _with_another("Swap from here with", "Swapping", tracking, swap)
    _with_another("Merge with", "Merging", tracking, partial(track_edits.merge, editor, tracked))


def _with_another(
    label: str, doing: str, tracking: Tracking, make: Callable[[TrackedObject], Edit]
) -> None:
    editor = tracking.editor
    others = [other for other in editor.objects if other is not editor.selected]
    if imgui.begin_menu(label, bool(others)):
        for other in others:
            if imgui.selectable(f"##other {other.id}", False)[0]:
                tracking.submit(doing, partial(make, other))
            imgui.same_line(widgets.em(0.8))
            widgets.text(names.with_category(other))
        imgui.end_menu()
    elif not others:
        widgets.tooltip("There is no other object.")


def _lock_items(frames: range, tracking: Tracking) -> None:
    editor = tracking.editor
    objects = [editor.selected] if editor.selected else editor.objects
    what = f"{'' if editor.selected else 'all on '}{describe_frames(frames)}"
    hint = "No tracking or edit changes them. The in and out points (I, Shift I) set the frames."
    if _item(f"Lock {what}###Lock", hint):
        tracking.apply(partial(range_edits.lock, editor.annotations, objects, frames))
    is_locked = any(tracked.locked & Spans.of(frames) for tracked in objects)
    if _item(f"Unlock {what}###Unlock", "", "" if is_locked else "None of them is locked."):
        tracking.apply(partial(range_edits.unlock, objects, frames))
