"""Applies edits to a scene and takes them back, along with the masks that they led to."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from maskscope.app.projects.edit import (
    Edit,
    changed_frames,
    edited_frames,
    without_outdated_reviews,
    without_review,
)
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.journal import Journal
from maskscope.models.tracking.mask import MaskRecord
from maskscope.models.tracking.prompts import MAX_OBJECTS, Scene, TrackedObject, most_at_once
from maskscope.models.tracking.spans import NO_FRAMES, Spans, true_runs

_STEPS = 200


@dataclass(frozen=True)
class _Step:
    edit: Edit
    scene: Scene  # before the edit
    journal: Journal
    frame: int | None  # one that it changed


def _require_unlocked(tracked: TrackedObject, frames: Spans) -> None:
    if locked := frames & tracked.locked:
        raise InputError(f"{tracked.name} is locked on frame {locked.bounds[0]}; unlock it first.")


def _objects_after(scene: Scene, edit: Edit, after: Iterable[TrackedObject]) -> list[TrackedObject]:
    replaced = set(edit.before)
    objects = [*(o for o in scene.objects if o not in replaced), *after]
    if edit.is_stale(scene.objects) or len(objects) > len({tracked.id for tracked in objects}):
        raise InputError("The objects have changed meanwhile; do that again.")
    if len(objects) > MAX_OBJECTS and most_at_once([o.absent for o in objects]) > MAX_OBJECTS:
        raise InputError(f"At most {MAX_OBJECTS} objects can be tracked; remove one first.")
    return sorted(objects, key=lambda tracked: tracked.id)


def _difference(before: Scene, after: Scene) -> Edit:
    old, new = set(before.objects), set(after.objects)
    return Edit(
        [o for o in before.objects if o not in new], [o for o in after.objects if o not in old]
    )


class UndoStack:
    """An edit that is refused raises, and changes nothing. Hold `lock` to change anything."""

    def __init__(self, annotations: Annotations) -> None:
        self._annotations, self._history = annotations, annotations.history
        self._steps: deque[_Step] = deque(maxlen=_STEPS)
        self._undone: list[Edit] = []
        self._last_change: object = None
        self.lock = threading.RLock()

    @property
    def can_undo(self) -> bool:
        return bool(self._steps)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def clear(self) -> None:
        self._steps.clear()
        self._history.journals = ()

    def apply(self, edit: Edit, merges_with: object = None) -> None:
        """Consecutive edits with the same `merges_with` are one step, such as typing a name."""
        step = self._do(edit)
        if merges_with is not None and merges_with == self._last_change and self._steps:
            first = self._steps.pop()
            step = replace(first, edit=_difference(first.scene, self._annotations.scene))
        self._undone.clear()
        self._push(step)
        self._last_change = merges_with
        self._forget_removed_objects()

    def apply_throughout(self, edit: Edit) -> None:
        """Applies an edit that no undo takes back. The steps for the objects that it changes go."""
        self._do(edit)
        keys = {tracked.key for tracked in edit.before}

        def is_apart(other: Edit) -> bool:
            return keys.isdisjoint(tracked.key for tracked in (*other.before, *other.after))

        def with_edit(scene: Scene) -> Scene:
            objects = (*(o for o in scene.objects if o.key not in keys), *edit.after)
            return replace(scene, objects=tuple(sorted(objects, key=lambda tracked: tracked.id)))

        while not all(is_apart(step.edit) for step in self._steps):
            self._steps.popleft()
        self._steps = deque((replace(s, scene=with_edit(s.scene)) for s in self._steps), _STEPS)
        self._undone = self._undone if all(map(is_apart, self._undone)) else []
        self._note_journals()
        self._forget_removed_objects()

    def redo(self) -> int | None:
        """Returns a frame that it changed, if any."""
        if not self._undone:
            return None
        edit, now = self._undone.pop(), {o.key: o for o in self._annotations.scene.objects}
        before = [now[tracked.key] for tracked in edit.before]
        after = [self._as_redone(o, now[o.key], edit) if o.key in now else o for o in edit.after]
        self._push(step := self._do(replace(edit, before=before, after=after)))
        return step.frame

    def _as_redone(self, tracked: TrackedObject, now: TrackedObject, edit: Edit) -> TrackedObject:
        """Redo does not bring back what was tracked after an edit, so it cannot review that."""
        brought = (record.frame for record in edit.masks or () if record.key == tracked.key)
        gained = tracked.kept - now.kept - tracked.given - Spans.of_frames(brought)
        if not gained:
            return tracked
        frames = range(gained.bounds[-1])
        is_sound = self._history.up_to_date(self._annotations.scene, now, frames)
        return without_review(tracked, gained - Spans.of(*true_runs(is_sound)))

    def _as_undone(self, tracked: TrackedObject, serial: int) -> TrackedObject:
        """Takes the review off the frames whose masks could not be brought back."""
        if not ((kept := tracked.kept - tracked.given) and self._history.is_listed):
            return tracked
        rows = self._history.listed_rows(tracked.key, range(kept.bounds[-1]))
        is_lost = (rows["mark"] == 0) | (rows["serial"] > serial)
        return without_review(tracked, kept & Spans.of(*true_runs(is_lost)))

    def undo(self) -> int | None:
        """Returns a frame that it changed, if any."""
        if not self._steps:
            return None
        step, scene = self._steps.pop(), self._annotations.scene
        self._note_journals()
        self._undone.append(step.edit)
        serial, keys = scene.serial + 1, step.journal.objects.keys()
        self._history.refuse_older(keys, serial)
        self._history.exchange(step.journal.replaced.values())
        objects = tuple(
            self._as_undone(o, step.scene.serial) if o.key in keys else o
            for o in step.scene.objects
        )
        resets = {**scene.resets, **dict.fromkeys(keys, serial)}
        self._annotations.scene = Scene(objects, serial, step.scene.edits, scene.min_serial, resets)
        return step.frame

    def outdate_masks(self) -> None:
        """Has every mask tracked again, unless it is reviewed. This cannot be undone."""
        scene = self._annotations.scene
        serial = scene.serial + 1
        self._annotations.scene = replace(scene, serial=serial, min_serial=serial)

    def _push(self, step: _Step) -> None:
        self._steps.append(step)
        self._note_journals()

    def _note_journals(self) -> None:
        self._history.journals = tuple(s.journal for s in self._steps if s.journal.objects)
        self._last_change = None

    def _do(self, edit: Edit) -> _Step:
        scene, old = self._annotations.scene, {tracked.key: tracked for tracked in edit.before}
        serial, edits = scene.serial + 1, dict(scene.edits)
        after, keys, frame, released = [], set[int](), None, dict(edit.cleared)
        for key in old.keys() - {tracked.key for tracked in edit.after}:
            _require_unlocked(old[key], old[key].locked)
        for tracked in edit.after:
            if before := old.get(tracked.key):
                changed = changed_frames(before, tracked)
                _require_unlocked(before, changed | edit.cleared.get(tracked.key, NO_FRAMES))
                if changed:
                    keys, frame = keys | {tracked.key}, changed.bounds[0]
                if changed and edit.masks is None:
                    frames = dict.fromkeys(edited_frames(tracked, changed), serial)
                    edits[tracked.key] = {**edits.get(tracked.key, {}), **frames}
                    tracked = without_outdated_reviews(tracked, changed)
                if before.kept and (lost := before.kept - tracked.kept):
                    released[tracked.key] = lost | released.get(tracked.key, NO_FRAMES)
            after.append(tracked)
        objects, resets = tuple(_objects_after(scene, edit, after)), scene.resets
        if edit.cleared:
            resets = {**resets, **dict.fromkeys(edit.cleared, serial)}
        new = Scene(objects, serial, edits, scene.min_serial, resets)
        journal = Journal(new, keys | released.keys(), released)
        self._exchange_masks(edit, journal)
        self._history.journals += (journal,)  # before the tracker can see the scene
        self._annotations.scene = new
        return _Step(edit, scene, journal, frame)

    def _exchange_masks(self, edit: Edit, journal: Journal) -> None:
        serial = journal.scene.serial
        self._history.refuse_older(edit.cleared, serial)
        records = list(self._taken_out(edit.cleared))
        for record in edit.masks or ():
            assert record.mask is not None
            origin = replace(record.mask.origin, serial=serial)
            records.append(record._replace(mask=replace(record.mask, origin=origin)))
        journal.note(edit.replaced)
        journal.note(MaskRecord(r.key, r.frame, None) for r in records if r.key in edit.cleared)
        self._history.exchange(records)

    def _taken_out(self, cleared: Mapping[int, Spans]) -> Iterable[MaskRecord]:
        frames = range(self._history.length if cleared else 0)
        for key, spans in cleared.items():
            has_mask = self._history.listed_rows(key, frames)["mark"] > 0
            for frame in np.flatnonzero(has_mask & spans.flags(frames)).tolist():
                yield MaskRecord(key, frame, None)

    def _forget_removed_objects(self) -> None:
        """Drops the masks and edits of objects that undo can no longer bring back."""
        scene = self._annotations.scene
        keys = scene.keys.union(o.key for step in self._steps for o in step.edit.before)
        self._history.keep_only(keys)
        if scene.edits.keys() - keys:
            edits = {key: own for key, own in scene.edits.items() if key in keys}
            self._annotations.scene = replace(scene, edits=edits)
