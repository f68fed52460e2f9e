"""Keeps each frame's marks for the timeline, and computes only those that have changed."""

from functools import partial

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.mask_table import Mark, ask_by_runs, spanning
from maskscope.models.tracking.prompts import Scene, TrackedObject
from maskscope.models.tracking.stretches import Stretch, stretches_of

_TRACKED, _OUTDATED = np.uint8(Mark.TRACKED), np.uint8(Mark.OUTDATED)


def _object_marks(
    scene: Scene, tracked: TrackedObject, frames: range, rows: HostArray
) -> HostArray:
    edits = scene.edit_index(tracked)
    marks: HostArray = rows["mark"].copy()
    if ((marks > 0) & (rows["serial"] < max(scene.min_serial, edits.latest))).any():
        bounds = scene.bounds(tracked)
        is_outdated = ask_by_runs(partial(scene.outdates, tracked), frames, rows, bounds)
        marks[is_outdated & (marks > 0)] = _TRACKED | _OUTDATED
    if tracked.reviewed:
        marks[tracked.reviewed.flags(frames)] &= _TRACKED
    if tracked.given:
        marks[tracked.given.flags(frames)] = _TRACKED
    return marks


def _inputs(scene: Scene, tracked: TrackedObject) -> object:
    """Returns what an object's marks depend on, besides its masks."""
    return tracked.anchors, tracked.given, tracked.kept, scene.edits.get(tracked.key)


def _combined(by_object: HostArray) -> HostArray:
    """Marks a frame as tracked if every object is, and as doubtful or outdated if any is."""
    every, some = np.bitwise_and.reduce(by_object), np.bitwise_or.reduce(by_object)
    marks: HostArray = every & _TRACKED | some & ~_TRACKED
    return marks if len(by_object) else some


def marks_of(history: MaskHistory, scene: Scene, frames: range) -> HostArray:
    """Returns the frames' marks, and waits for the archive if it must."""
    by_object = np.zeros((len(scene.objects), len(frames)), np.uint8)
    for own, tracked in zip(by_object, scene.objects, strict=True):
        own[:] = _object_marks(scene, tracked, frames, history.rows(tracked.key, frames))
    return _combined(by_object)


class TimelineMarks:
    """The marks of the masks that a history has listed so far. A history has at most one."""

    def __init__(self, history: MaskHistory) -> None:
        self._history, self._scene = history, Scene()
        self._by_object, self._marks = np.zeros((0, 0), np.uint8), np.zeros(0, np.uint8)
        self._changes: dict[int | None, range] = {}  # by key

    def update(self, scene: Scene, length: int) -> HostArray:
        """Returns the marks. It is the same array as before for as long as none has changed."""
        whole, changed = range(length), range(0)
        outdated = self._adopt(scene, length)
        for row, tracked in enumerate(scene.objects):
            span = self._history.take_changes(tracked.key)
            frames = whole if tracked.key in outdated else span and whole[span.start : span.stop]
            if frames:
                rows = self._history.listed_rows(tracked.key, frames)
                marks = _object_marks(scene, tracked, frames, rows)
                self._by_object[row, frames.start : frames.stop] = marks
                changed = spanning(changed, frames)
                self._note_change(tracked.key, frames)
        if self._marks.size != length:
            self._marks, changed = _combined(self._by_object), whole
        elif changed:
            part = slice(changed.start, changed.stop)
            self._marks = self._marks.copy()
            self._marks[part] = _combined(self._by_object[:, part])
        self._note_change(None, changed)
        return self._marks

    def _note_change(self, key: int | None, frames: range) -> None:
        self._changes[key] = spanning(self._changes.get(key, range(0)), frames)

    def take_lane(self, row: int | None) -> tuple[HostArray, range]:
        """Returns the marks of the scene's object in that row, or with None those of all.

        With them comes a range that holds every frame that has changed since they were last taken.
        """
        key = None if row is None else self._scene.objects[row].key
        marks = self._marks if row is None else self._by_object[row]
        return marks, self._changes.pop(key, range(0))

    def doubtful_objects(self, frame: int) -> list[TrackedObject]:
        """Returns the objects that were marked as doubtful on the frame at the last `update`."""
        marks = self._by_object[:, frame : frame + 1]
        return [self._scene.objects[n] for n in np.flatnonzero(marks & Mark.DOUBTFUL.value)]

    def stretches(self) -> list[Stretch]:
        """Returns every object's doubtful stretches, as they were at the last `update`."""
        found: list[Stretch] = []
        for tracked, marks in zip(self._scene.objects, self._by_object, strict=True):
            if len(frames := np.flatnonzero(marks & Mark.DOUBTFUL.value)):
                rows = self._history.listed_rows(tracked.key, range(frames[0], frames[-1] + 1))
                found += stretches_of(tracked.key, frames, rows["doubts"][frames - frames[0]])
        return found

    def _adopt(self, scene: Scene, length: int) -> set[int]:
        """Arranges the marks for a new scene, and returns the keys of the objects that lack any."""
        before, self._scene = self._scene, scene
        is_resized = length != self._by_object.shape[1]
        if scene is before and not is_resized:
            return set()
        old, old_keys = self._by_object, [tracked.key for tracked in before.objects]
        is_kept = not is_resized and scene.min_serial == before.min_serial
        known = {tracked.key: _inputs(before, tracked) for tracked in before.objects if is_kept}
        if is_resized or old_keys != [tracked.key for tracked in scene.objects]:
            self._by_object = np.zeros((len(scene.objects), length), np.uint8)
            self._marks = np.zeros(0, np.uint8)
            for own, tracked in zip(self._by_object, scene.objects, strict=True):
                if tracked.key in known:
                    own[:] = old[old_keys.index(tracked.key)]
        return {o.key for o in scene.objects if known.get(o.key) != _inputs(scene, o)}
