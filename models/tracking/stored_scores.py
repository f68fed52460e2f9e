"""Gathers the masks that a frame has already into a layer, with no model."""

from collections.abc import Collection, Iterable

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.result import Scores
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import BACKGROUND_LOGIT, Mask, resized
from maskscope.models.tracking.prompts import Scene, TrackedObject


def scores_of(channels: Array, objects: Collection[TrackedObject], frame: int) -> Scores:
    """Makes a layer of the background's channel and one for each object, with their drawn masks."""
    drawn = ((label, tracked.drawn_on(frame)) for label, tracked in enumerate(objects, 1))
    return Scores(
        channels,
        ids=(0, *(tracked.id for tracked in objects)),
        drawn={label: bitmap for label, bitmap in drawn if bitmap},
    )


def current_mask(
    annotations: Annotations, scene: Scene, tracked: TrackedObject, frame: int
) -> Mask | None:
    """Returns the tracked mask, unless its own frame has been edited since. It may read a disk."""
    mask = annotations.history.get(tracked.key, frame)
    if mask is None or frame in tracked.kept:
        return mask
    return None if mask.origin.serial < scene.last_edit(tracked, frame, 0) else mask


def stored_scores(
    annotations: Annotations, frame: int, objects: Iterable[TrackedObject] | None = None
) -> Scores | None:
    """Returns a channel for each object that has a drawn or a tracked mask on the frame."""
    scene, shown = annotations.scene, dict[TrackedObject, Mask | None]()
    for tracked in scene.present(frame) if objects is None else objects:
        if tracked.drawn_on(frame):
            shown[tracked] = None
        elif frame not in tracked.absent and (
            mask := current_mask(annotations, scene, tracked, frame)
        ):
            shown[tracked] = mask
    if not shown:
        return None
    logits = {label: mask.logits() for label, mask in enumerate(shown.values(), 1) if mask}
    side = max(map(len, logits.values()), default=1)
    channels = np.full((len(shown) + 1, side, side), BACKGROUND_LOGIT, np.float16)
    channels[0] = 0
    for label, values in logits.items():
        channels[label] = resized(values, side)
    return scores_of(channels, shown, frame)


def object_cells(
    annotations: Annotations, tracked: TrackedObject, frame: int, side: int
) -> HostArray:
    """Returns where the object is, on the tracker's grid."""
    if drawn := tracked.drawn_on(frame):
        columns, rows = ((np.arange(side) * 2 + 1) * n // (2 * side) for n in drawn.size)
        return drawn.pixels()[np.ix_(rows, columns)]
    mask = annotations.history.get(tracked.key, frame)
    if mask is None or not mask.in_sight:
        return np.zeros((side, side), bool)
    return mask.cells(side)
