"""Links the instances of labels that have no track ids, from one labelled frame to the next."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maskscope.app.imports.labels import TrackCollector
from maskscope.interop.frames.bitmap import Bitmap

_LONGEST_GAP = 25  # frames for which a hidden object is looked for where it was
_BOX_WEIGHT = 0.01  # thin objects that move may share no pixel


@dataclass(eq=False)
class _Track:
    mask: Bitmap  # its latest
    frame: int


def _overlaps(ours: list[Bitmap], theirs: list[Bitmap]) -> "np.ndarray":
    """Returns the IoU of each pair of masks, plus a little for that of their boxes."""
    a, b = np.array([m.box for m in ours])[:, None], np.array([m.box for m in theirs])[None]
    low, high = np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])
    shared = (high - low).clip(0).prod(axis=2)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=2) for boxes in (a, b))
    scores: np.ndarray = _BOX_WEIGHT * shared / (areas - shared)
    for i, j in np.argwhere(shared):
        (left, top), (right, bottom), pixels, parts = low[i, j], high[i, j], 0, []
        for mask in (ours[i], theirs[j]):
            inside, (x, y, _, _) = mask.cropped(), mask.box
            pixels += int(np.count_nonzero(inside))
            parts.append(inside[top - y : bottom - y, left - x : right - x])
        both = np.count_nonzero(parts[0] & parts[1])
        scores[i, j] += both / (pixels - both)
    return scores


def _pairs(tracks: list[_Track], masks: dict[int, Bitmap]) -> dict[int, _Track]:
    """Gives masks the tracks that they overlap, so that the sum of the overlaps is largest."""
    if not (tracks and masks):
        return {}
    from scipy.optimize import linear_sum_assignment

    places, scores = list(masks), _overlaps([t.mask for t in tracks], list(masks.values()))
    chosen = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {places[column]: tracks[row] for row, column in chosen if scores[row, column]}


class Linker:
    """Takes the labelled frames in order, and adds their instances to the collector's tracks."""

    def __init__(self, collector: TrackCollector) -> None:
        self._collector = collector
        self._tracks: dict[str, list[_Track]] = {}  # by category
        self._frame_before: int | None = None

    def _continued(self, tracks: list[_Track], masks: list[Bitmap], frame: int) -> list[_Track]:
        if len(tracks) == len(masks) == 1:  # the only one of its kind, however far it has moved
            return tracks
        found = _pairs([t for t in tracks if t.frame == self._frame_before], dict(enumerate(masks)))
        hidden = [
            t for t in tracks if t.frame != self._frame_before and frame - t.frame <= _LONGEST_GAP
        ]
        found |= _pairs(hidden, {n: mask for n, mask in enumerate(masks) if n not in found})
        return [found.get(n) or _Track(mask, frame) for n, mask in enumerate(masks)]

    def add(self, frame: int, instances: list[tuple[str, Bitmap]], file: Path) -> None:
        """Takes the category and the mask of each instance on the frame."""
        by_category = dict[str, list[Bitmap]]()
        for category, mask in instances:
            if not mask.is_empty:
                by_category.setdefault(category, []).append(mask)
        for category, masks in by_category.items():
            tracks = self._tracks.setdefault(category, [])
            continued = self._continued(tracks, masks, frame)
            for track, mask in zip(continued, masks, strict=True):
                track.mask, track.frame = mask, frame
                self._collector.add(track, frame, mask, file, category=category)
            tracks += [track for track in continued if track not in tracks]
        if by_category and self._frame_before is not None:
            self._collector.note(
                f"{self._collector.path.name} has instances without track ids, so they are linked "
                "from one labelled frame to the next by category and overlap."
            )
        self._frame_before = frame
