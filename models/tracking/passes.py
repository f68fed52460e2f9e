"""Plans the passes through a clip that give every object an up-to-date mask on every frame.

An object is tracked backwards from its first anchor, and forwards from there. All objects share
the passes, and frames that need no work are left out.
"""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import NO_END, overlap, true_runs


@dataclass(frozen=True, eq=False)
class Pass:
    """A range of frames to run in order. With `fills_gaps`, up-to-date masks are left alone."""

    frames: range
    fills_gaps: bool = False

    @property
    def direction(self) -> int:
        return 1 if self.frames.step > 0 else -1

    def frame_count(self, length: int) -> int:
        frames = self.frames
        is_open = frames.stop == NO_END
        return len(range(frames.start, length, frames.step) if is_open else frames)


def covers(direction: int, tracked: TrackedObject, frame: int) -> bool:
    """Returns whether a pass in that direction is the one to track the object on that frame."""
    return (frame - tracked.anchors[0]) * direction >= 0


def _gaps(annotations: Annotations, frames: range, direction: int) -> HostArray:
    """Flags those of the frames on which the passes in that direction have work."""
    scene, gaps = annotations.scene, np.zeros(frames.stop, bool)
    for tracked in scene.objects:
        first = tracked.anchors[0]
        own = range(first, frames.stop) if direction > 0 else range(frames.start, first)
        if own := overlap(own, tracked.extent):
            gaps[own.start : own.stop] |= ~annotations.history.up_to_date(scene, tracked, own)
    return gaps


def _anchors_end(annotations: Annotations) -> int:
    return max((tracked.anchors[-1] + 1 for tracked in annotations.scene.objects), default=0)


def backward_passes(annotations: Annotations, start: int = 0) -> list[Pass]:
    """Returns the passes for the frames from `start` on that lie before a first anchor.

    Each begins one frame early, since the tracker starts from the mask of the frame before.
    """
    gaps = _gaps(annotations, range(start, _anchors_end(annotations)), -1)
    gaps[1:] |= gaps[:-1].copy()
    return [Pass(frames[::-1], fills_gaps=True) for frames in true_runs(gaps)[::-1]]


def forward_passes(annotations: Annotations, length: int, detects: bool = False) -> list[Pass]:
    """Returns the passes for the frames from each first anchor on. They too begin one early.

    If the model `detects`, they also cover the frames that it has not examined.
    """
    length = max(length, _anchors_end(annotations))
    gaps = _gaps(annotations, range(length), 1)
    if detects:
        gaps |= ~annotations.examined.flags(range(length))
    gaps[:-1] |= gaps[1:].copy()
    return [
        Pass(range(frames.start, NO_END) if frames.stop == length else frames, fills_gaps=True)
        for frames in true_runs(gaps)
    ]
