"""Keeps each frame's marks for the timeline, and computes only those that have changed."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.mask_table import Mark, origins_of, spanning
from maskscope.models.tracking.prompts import Scene, TrackedObject

_TRACKED, _OUTDATED = np.uint8(Mark.TRACKED), np.uint8(Mark.OUTDATED)


def _object_marks(
    scene: Scene, tracked: TrackedObject, frames: range, rows: HostArray
) -> HostArray:
    marks: HostArray = rows["mark"]
    is_there = marks > 0
    if not (is_there & (rows["serial"] < scene.latest_edit(tracked))).any():
        return marks
    outdated = scene.outdates(tracked, np.arange(frames.start, frames.stop), *origins_of(rows))
    return np.where(outdated & is_there, _TRACKED | _OUTDATED, marks)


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

    def update(self, scene: Scene, length: int) -> HostArray:
        """Returns the marks. It is the same array as before for as long as none has changed."""
        whole, changed = range(length), range(0)
        outdated = self._adopt(scene, length)
        for own, tracked in zip(self._by_object, scene.objects, strict=True):
            span = self._history.take_changes(tracked.key)
            frames = whole if tracked.key in outdated else whole[span.start : span.stop]
            if frames:
                rows = self._history.listed_rows(tracked.key, frames)
                own[frames.start : frames.stop] = _object_marks(scene, tracked, frames, rows)
                changed = spanning(changed, frames)
        if self._marks.size != length:
            self._marks = _combined(self._by_object)
        elif changed:
            part = slice(changed.start, changed.stop)
            self._marks = self._marks.copy()
            self._marks[part] = _combined(self._by_object[:, part])
        return self._marks

    def _adopt(self, scene: Scene, length: int) -> set[int]:
        """Arranges the marks for a new scene, and returns the keys of the objects that lack any."""
        before, self._scene = self._scene, scene
        is_resized = length != self._by_object.shape[1]
        if scene is before and not is_resized:
            return set()
        kept = {}
        if not is_resized and scene.min_serial == before.min_serial:
            kept = {o.key: (o.anchors, n) for n, o in enumerate(before.objects)}
        old, self._by_object = self._by_object, np.zeros((len(scene.objects), length), np.uint8)
        self._marks, outdated = np.zeros(0, np.uint8), set()
        for own, tracked in zip(self._by_object, scene.objects, strict=True):
            key = tracked.key
            anchors, number = kept.get(key, (None, 0))
            if anchors == tracked.anchors and scene.edits.get(key) == before.edits.get(key):
                own[:] = old[number]
            else:
                outdated.add(key)
        return outdated
