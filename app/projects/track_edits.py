"""Makes the edits that split, merge and swap tracks. They read masks, so they may take a while."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maskscope.app.projects.drawing import with_drawn
from maskscope.app.projects.edit import Edit, with_absence
from maskscope.app.projects.editor import Editor
from maskscope.app.projects.frame_ids import pixels_of
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.mask import Mask, MaskRecord
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import NO_END, Spans

_ALL = range(NO_END)


def _records(editor: Editor, tracked: TrackedObject, frames: range) -> dict[int, MaskRecord]:
    """Returns the object's masks on the frames, the outdated ones too."""
    history = editor.annotations.history
    for unlisted in history.unlisted_frames():
        history.list_frames(unlisted)
    frames = range(frames.start, min(frames.stop, history.length))
    marked = np.flatnonzero(history.rows(tracked.key, frames)["mark"]) + frames.start
    return {frame: history.record(tracked.key, frame) for frame in marked.tolist()}


def _sound(
    editor: Editor, tracked: TrackedObject, records: dict[int, MaskRecord]
) -> dict[int, MaskRecord]:
    """Keeps those that are shown and up to date."""
    scene, frames = editor.annotations.scene, range(max(records, default=0) + 1)
    flags = editor.annotations.history.up_to_date(scene, tracked, frames)
    flags &= ~tracked.given.flags(frames)
    return {frame: record for frame, record in records.items() if record.mask and flags[frame]}


def _given_to(tracked: TrackedObject, records: dict[int, MaskRecord]) -> list[MaskRecord]:
    return [record._replace(key=tracked.key) for record in records.values()]


def _spliced(head: TrackedObject, tail: TrackedObject, frame: int) -> TrackedObject:
    """Returns `head` with the prompts and ranges that `tail` has from the frame on."""
    later = Spans.of(range(frame, NO_END))
    return replace(
        head,
        prompts={
            **{at: prompt for at, prompt in head.prompts.items() if at < frame},
            **{at: prompt for at, prompt in tail.prompts.items() if at >= frame},
        },
        absent=(head.absent - later) | (tail.absent & later),
        locked=(head.locked - later) | (tail.locked & later),
        reviewed=(head.reviewed - later) | (tail.reviewed & later),
    )


def _anchored(editor: Editor, new: TrackedObject, old: TrackedObject, frame: int) -> TrackedObject:
    """Gives `new` what `old` shows on the frame as a drawn mask, if it shows anything."""
    picture = editor.read_picture(frame)
    inside = pixels_of(editor.annotations, old, frame, picture.size)
    return with_drawn(editor, new, picture, inside) if inside.any() else new


def _with_some_anchor(
    editor: Editor, new: TrackedObject, old: TrackedObject, frames: range, side: str
) -> TrackedObject:
    """Anchors it on the first of the frames where `old` is in sight, unless it has an anchor."""
    for frame in frames:
        if new.anchors:
            break
        if (mask := editor.mask(old, frame)) and mask.in_sight:
            new = _anchored(editor, new, old, frame)
    if not new.anchors:
        raise InputError(f"{old.name} has no mask {side} this frame; track it first.")
    return new


def split(editor: Editor, tracked: TrackedObject, frame: int) -> Edit:
    """Makes the track from the frame on an object of its own."""
    earlier, later = range(frame), range(frame, NO_END)
    records = _records(editor, tracked, later)
    new = editor.new_object(tracked.prompts[tracked.anchors[0]])
    new = _spliced(
        replace(new, category=tracked.category, absent=Spans.of(earlier)), tracked, frame
    )
    new = _with_some_anchor(editor, new, tracked, range(frame, max(records, default=0) + 1), "from")
    old = with_absence(tracked, Spans.of(later))
    old = _with_some_anchor(editor, old, tracked, earlier[::-1], "before")
    return Edit([tracked], [old, new], masks=_given_to(new, _sound(editor, tracked, records)))


def swap(editor: Editor, first: TrackedObject, second: TrackedObject, frame: int) -> Edit:
    """Exchanges two tracks from the frame on.

    Their masks there become drawn ones, so that tracking does not confuse the two again.
    """
    later, after, masks, replaced = range(frame, NO_END), [], [], list[MaskRecord]()
    for own, other in ((first, second), (second, first)):
        records, new = _records(editor, other, later), _spliced(own, other, frame)
        if not new.has_anchor_on(frame):
            new = _anchored(editor, new, other, frame)
        after.append(_with_some_anchor(editor, new, own, range(frame)[::-1], "before"))
        masks += _given_to(own, _sound(editor, other, records))
        replaced += records.values()
    cleared = dict.fromkeys((first.key, second.key), Spans.of(later))
    return Edit([first, second], after, cleared, replaced, masks)


def _joined(one: Mask, other: Mask) -> Mask:
    if not (one.in_sight and other.in_sight):
        return one if one.in_sight else other
    side = max(one.side, other.side)
    logits = np.maximum(one.logits(side), other.logits(side))
    return Mask.of(logits, one.stats, one.origin).deflated()


def _merged_masks(
    sound: dict[TrackedObject, dict[int, MaskRecord]], key: int
) -> Iterator[MaskRecord]:
    """Yields a mask for each frame on which every track has one or is absent."""
    for frame in set[int]().union(*sound.values()):
        present = [own.get(frame) for tracked, own in sound.items() if frame not in tracked.absent]
        masks = [record.mask for record in present if record and record.mask]
        if len(masks) == len(present):
            doubts = min((record.doubts for record in present if record), default=0)
            yield MaskRecord(key, frame, _joined(*masks) if masks[1:] else masks[0], doubts)


def merge(editor: Editor, kept: TrackedObject, other: TrackedObject) -> Edit:
    """Makes one object of two. Where one is prompted and both are seen, the union is drawn."""
    both, absent = (kept, other), kept.absent & other.absent
    records = {tracked: _records(editor, tracked, _ALL) for tracked in both}
    sound = {tracked: _sound(editor, tracked, records[tracked]) for tracked in both}
    reviewed = (kept.reviewed | kept.absent) & (other.reviewed | other.absent)
    reviewed &= kept.reviewed | other.reviewed
    new = replace(kept, prompts={**other.prompts, **kept.prompts}, absent=absent, reviewed=reviewed)

    def is_seen(tracked: TrackedObject, frame: int) -> bool:
        mask = editor.mask(tracked, frame)
        return frame in tracked.prompts or bool(mask and mask.in_sight)

    for frame in [f for f in new.prompts if is_seen(kept, f) and is_seen(other, f)]:
        picture = new.prompts[frame].fetch_picture()
        one, two = (pixels_of(editor.annotations, o, frame, picture.size) for o in both)
        if (one.any() and two.any()) or any(tracked.drawn_on(frame) for tracked in both):
            new = with_drawn(editor, new, picture, one | two)
    cleared, masks = {kept.key: Spans.of(_ALL)}, list(_merged_masks(sound, kept.key))
    done = Spans.of_frames(record.frame for record in masks) | new.given
    for tracked, partner in (both, both[::-1]):
        if at_risk := tracked.reviewed - done:
            raise InputError(
                f"{partner.name} is not tracked on frame {at_risk.bounds[0]}, where "
                f"{tracked.name} is reviewed; press T first, or mark it absent there."
            )
    return Edit(both, [new], cleared, list(records[kept].values()), masks)
