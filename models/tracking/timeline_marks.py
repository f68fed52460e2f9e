"""Keeps each frame's marks for the timeline, and computes only those that have changed."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.mask_table import Mark, ask_by_runs, spanning
from maskscope.models.tracking.prompts import Scene, TrackedObject
from maskscope.models.tracking.spans import overlap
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
    return (
        tracked.anchors,
        tracked.absent,
        tracked.given,
        tracked.kept,
        scene.edits.get(tracked.key),
    )


def _combine(marks: HostArray, own: HostArray) -> None:
    """A frame is tracked if every object is, and doubtful or outdated if any is."""
    marks[:] = marks & own & _TRACKED | (marks | own) & ~_TRACKED


def marks_of(history: MaskHistory, scene: Scene, frames: range) -> HostArray:
    """Returns the frames' marks, and waits for the archive if it must."""
    marks = np.full(len(frames), _TRACKED * bool(scene.objects), np.uint8)
    for tracked in scene.objects:
        if own := overlap(frames, tracked.extent):
            part = marks[own.start - frames.start : own.stop - frames.start]
            _combine(part, _object_marks(scene, tracked, own, history.rows(tracked.key, own)))
    return marks


class _Lane(NamedTuple):
    """One object's marks within its extent. Outside that it is absent, which counts as tracked."""

    frames: range
    marks: HostArray

    def within(self, frames: range) -> HostArray:
        return self.marks[frames.start - self.frames.start : frames.stop - self.frames.start]


class TimelineMarks:
    """The marks of the masks that a history has listed so far. A history has at most one."""

    def __init__(self, history: MaskHistory) -> None:
        self._history, self._scene = history, Scene()
        self._lanes, self._marks = dict[int, _Lane](), np.zeros(0, np.uint8)  # the lanes by key
        self._changes: dict[int | None, range] = {}  # by key

    def update(self, scene: Scene, length: int) -> HostArray:
        """Returns the marks. It is the same array as before for as long as none has changed."""
        outdated, changed = self._adopt(scene, length)
        spans = self._history.take_changes(scene.keys) | outdated
        for tracked in (o for o in scene.objects if o.key in spans) if spans else ():
            lane = self._lanes[tracked.key]
            if frames := overlap(spans[tracked.key], lane.frames):
                rows = self._history.listed_rows(tracked.key, frames)
                lane.within(frames)[:] = _object_marks(scene, tracked, frames, rows)
                changed = spanning(changed, frames)
                self._note_change(tracked.key, frames)
        if changed or self._marks.size != length:
            self._marks = np.resize(self._marks, length)  # a copy
            self._marks[changed.start : changed.stop] = _TRACKED * bool(scene.objects)
            for lane in self._lanes.values():
                if lane.frames.stop > changed.start and (part := overlap(changed, lane.frames)):
                    _combine(self._marks[part.start : part.stop], lane.within(part))
        self._note_change(None, changed)
        return self._marks

    def _note_change(self, key: int | None, frames: range) -> None:
        self._changes[key] = spanning(self._changes.get(key, range(0)), frames)

    def take_lane(self, row: int | None) -> tuple[HostArray, range]:
        """Returns the marks of the scene's object in that row, or with None those of all.

        With them comes a range that holds every frame that has changed since they were last taken.
        """
        key = None if row is None else self._scene.objects[row].key
        marks = self._marks
        if key is not None:
            frames, marks = self._lanes[key]
            if len(frames) < len(self._marks):
                own, marks = marks, np.full_like(self._marks, _TRACKED)
                marks[frames.start : frames.stop] = own
        return marks, self._changes.pop(key, range(0))

    @property
    def scene(self) -> Scene:
        """The scene of the last `update`, whose rows the lanes have."""
        return self._scene

    def doubtful_objects(self, frame: int) -> list[TrackedObject]:
        """Returns the objects that were marked as doubtful on the frame at the last `update`."""
        lanes = ((tracked, self._lanes[tracked.key]) for tracked in self._scene.present(frame))
        return [
            tracked
            for tracked, (frames, marks) in lanes
            if frame in frames and marks[frame - frames.start] & Mark.DOUBTFUL.value
        ]

    def stretches(self) -> list[Stretch]:
        """Returns every object's doubtful stretches, as they were at the last `update`."""
        found: list[Stretch] = []
        for tracked in self._scene.objects:
            extent, marks = self._lanes[tracked.key]
            if len(frames := extent.start + np.flatnonzero(marks & Mark.DOUBTFUL.value)):
                rows = self._history.listed_rows(tracked.key, range(frames[0], frames[-1] + 1))
                found += stretches_of(tracked.key, frames, rows["doubts"][frames - frames[0]])
        return found

    def _adopt(self, scene: Scene, length: int) -> tuple[dict[int, range], range]:
        """Arranges the lanes for a new scene.

        Returns the frames of each that lacks its marks, and those that a lane has left.
        """
        before, self._scene, whole = self._scene, scene, range(length)
        is_resized = length != self._marks.size
        if scene is before and not is_resized:
            return {}, range(0)
        is_kept = not is_resized and scene.min_serial == before.min_serial
        known = {tracked.key: _inputs(before, tracked) for tracked in before.objects if is_kept}
        old, self._lanes, outdated = self._lanes, {}, {}
        for tracked in scene.objects:
            if known.get(tracked.key) == _inputs(scene, tracked):
                self._lanes[tracked.key] = old.pop(tracked.key)
            else:
                frames = outdated[tracked.key] = overlap(whole, tracked.extent)
                self._lanes[tracked.key] = _Lane(frames, np.zeros(len(frames), np.uint8))
                self._note_change(tracked.key, whole)
        for key in old.keys() - scene.keys:
            self._changes.pop(key, None)
        is_anew = is_resized or not (before.objects and scene.objects)
        return outdated, whole if is_anew else reduce(
            spanning, (x.frames for x in old.values()), range(0)
        )
