"""The changes that drawing makes to a mask, and the edit that keeps the result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from maskscope.app.projects.edit import Edit, with_absence, with_prompt
from maskscope.app.projects.editor import Editor
from maskscope.app.projects.frame_ids import pixels_of
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap, box_of
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import Prompt, TrackedObject
from maskscope.models.tracking.spans import Spans
from maskscope.models.tracking.stored_scores import current_mask

Xy = tuple[float, float]  # in pixels, from the picture's corner; a pixel's centre is at a half
Change = Callable[[HostArray], None]  # changes a picture's boolean array in place

SPECK_SHARE = 0.05  # of the largest part's area
_PIECE = 64  # pixels of a stroke at a time, so that a long diagonal costs no more than its length


@dataclass(frozen=True)
class Stroke:
    """Sets the pixels that the path crosses, and those whose centres a round brush covers."""

    path: Sequence[Xy]
    diameter: float
    adds: bool = True

    def __call__(self, inside: HostArray) -> None:
        for start, end in pairwise([self.path[0], *self.path]):
            pieces = math.ceil(math.dist(start, end) / max(_PIECE, self.diameter)) or 1
            for a, b in pairwise(np.linspace(start, end, pieces + 1)):
                self._paint(inside, a, b)

    def _paint(self, inside: HostArray, a: HostArray, b: HostArray) -> None:
        radius, size, along = self.diameter / 2, inside.shape[::-1], b - a
        left, top = np.clip(np.minimum(a, b) - radius, 0, size).astype(int)
        right, bottom = np.clip(np.maximum(a, b) + radius + 1, 0, size).astype(int)
        rows, columns = np.ogrid[top:bottom, left:right]
        x, y = columns + (0.5 - a[0]), rows + (0.5 - a[1])
        share = np.clip((x * along[0] + y * along[1]) / (along @ along or 1), 0, 1)
        is_covered = (x - share * along[0]) ** 2 + (y - share * along[1]) ** 2 <= radius**2
        inside[top:bottom, left:right][is_covered] = self.adds
        crossed = np.floor(np.linspace(a, b, math.ceil(abs(along).max()) + 1)).astype(int)
        crossed = crossed[((crossed >= 0) & (crossed < size)).all(axis=1)]
        inside[crossed[:, 1], crossed[:, 0]] = self.adds


@dataclass(frozen=True)
class Polygon:
    """Sets the pixels whose centres lie inside it."""

    corners: Sequence[Xy]
    adds: bool = True

    def __call__(self, inside: HostArray) -> None:
        height, width = inside.shape
        crossings = np.zeros((height, width + 1), bool)
        for a, b in pairwise([*self.corners, self.corners[0]]):
            (x0, y0), (x1, y1) = sorted((a, b), key=lambda corner: corner[1])
            rows = np.arange(max(math.ceil(y0 - 0.5), 0), min(math.ceil(y1 - 0.5), height))
            columns = np.ceil(np.interp(rows + 0.5, (y0, y1), (x0, x1)) - 0.5)
            crossings[rows, columns.clip(0, width).astype(int)] ^= True
        inside[np.logical_xor.accumulate(crossings, axis=1)[:, :-1]] = self.adds


def _within_box(inside: HostArray) -> HostArray:
    left, top, right, bottom = box_of(inside)
    return inside[top:bottom, left:right]


def fill_holes(inside: HostArray) -> None:
    from scipy import ndimage  # slow to import

    part = _within_box(inside)
    background, _ = ndimage.label(np.pad(~part, 1, constant_values=True))
    part[...] = background[1:-1, 1:-1] != background[0, 0]


def remove_specks(inside: HostArray) -> None:
    from scipy import ndimage

    if (part := _within_box(inside)).size:
        parts, _ = ndimage.label(part, np.ones((3, 3)))
        areas = np.bincount(parts.ravel())
        part &= (areas >= SPECK_SHARE * areas[1:].max())[parts]


def with_drawn(
    editor: Editor, tracked: TrackedObject, picture: Picture, inside: HostArray
) -> TrackedObject:
    """Sets the object's drawn mask on the picture. With an empty one it is absent there."""
    if (mask := Bitmap.of(inside)).is_empty:
        return with_absence(tracked, Spans.of_frames([picture.index]))
    return with_prompt(tracked, Prompt(editor.link_to(picture), mask=mask))


def draw(editor: Editor, tracked: TrackedObject | None, picture: Picture, change: Change) -> Edit:
    """Changes the mask that the object shows on the picture, or starts an object.

    Other objects' drawn masks give up the pixels that it gains. It may wait for the database.
    """
    frame, shown = picture.index, np.zeros(picture.size[::-1], bool)
    if tracked:
        annotations = editor.annotations
        if not (
            frame in tracked.given or current_mask(annotations, annotations.scene, tracked, frame)
        ):
            raise InputError(f"The mask of {tracked.name} is still on its way; draw once it shows.")
        shown = pixels_of(annotations, tracked, frame, picture.size)
    change(inside := shown.copy())
    if np.array_equal(inside, shown):
        if tracked is None:
            raise InputError("Select the object whose mask is to change.")
        return Edit([], [])
    before, gained = [tracked] if tracked else [], inside > shown
    if tracked is None:
        tracked = editor.new_object(Prompt(picture, mask=Bitmap.of(inside)))
    after = [with_drawn(editor, tracked, picture, inside)]
    for other in editor.objects:
        mask = None if other.key == tracked.key or frame in other.locked else other.drawn_on(frame)
        if mask and (gained[mask.place] & mask.cropped()).any():
            before.append(other)
            after.append(with_drawn(editor, other, picture, mask.pixels() > gained))
    return Edit(before, [each for each in after if each.anchors])
