"""Measures tracked objects as DAVIS does: J for their regions, and F for their boundaries."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

_REACH = 0.008  # of the picture's diagonal: how far apart two boundaries may lie and still match


class Measures(NamedTuple):
    j: float
    f: float

    @property
    def j_and_f(self) -> float:
        return (self.j + self.f) / 2


def _boundary(inside: HostArray) -> HostArray:
    """Returns the places of the pixels that differ from one to their right or below."""
    differs = np.zeros_like(inside)
    differs[:, :-1] = inside[:, :-1] != inside[:, 1:]
    differs[:-1] |= inside[:-1] != inside[1:]
    differs[:-1, :-1] |= inside[:-1, :-1] != inside[1:, 1:]
    return np.argwhere(differs)


def _share_near(places: HostArray, others: HostArray, reach: int) -> float:
    from scipy.spatial import KDTree

    distances, _ = KDTree(others).query(places, distance_upper_bound=reach + 1)
    return float(np.mean(distances <= reach))


def _measures(true: HostArray, predicted: HostArray, reach: int) -> Measures:
    j = np.count_nonzero(true & predicted) / np.count_nonzero(true | predicted)
    theirs, ours = _boundary(true), _boundary(predicted)
    if not (len(theirs) and len(ours)):
        return Measures(float(j), float(len(theirs) == len(ours)))
    precision, recall = _share_near(ours, theirs, reach), _share_near(theirs, ours, reach)
    return Measures(float(j), 2 * precision * recall / (precision + recall or 1))


class FrameMeasures(NamedTuple):
    true_ids: frozenset[int]
    by_id: Mapping[int, Measures]  # of the ids that are in the truth or in the masks

    @classmethod
    def of(cls, true: HostArray, predicted: HostArray) -> "FrameMeasures":
        """Takes two label maps. Ignored pixels count as background."""
        from scipy.ndimage import find_objects

        true_boxes, predicted_boxes = (
            {id: box for id, box in enumerate(find_objects(ids), 1) if box}
            for ids in (true, predicted)
        )
        reach, by_id = math.ceil(_REACH * math.hypot(*true.shape)), {}
        for id in true_boxes | predicted_boxes:
            boxes = [each[id] for each in (true_boxes, predicted_boxes) if id in each]
            around = tuple(  # with a margin, in which the boundary may lie
                slice(max(min(s.start for s in spans) - 1, 0), max(s.stop for s in spans) + 1)
                for spans in zip(*boxes, strict=True)
            )
            by_id[id] = _measures(true[around] == id, predicted[around] == id, reach)
        return cls(frozenset(true_boxes), by_id)


@dataclass(frozen=True)
class TrackScores:
    frames: int  # those that count
    objects: Mapping[int, Measures]  # by id; empty if there is nothing to measure
    later: tuple[
        int, ...
    ]  # the truth's objects that do not count, since its first frame lacks them

    @property
    def mean(self) -> Measures | None:
        columns = zip(*self.objects.values(), strict=True)
        return Measures(*map(fmean, columns)) if self.objects else None

    @property
    def note(self) -> str:
        """Says what was left out that a user may have expected."""
        if not self.frames:
            return "J&F needs three scored frames, since it leaves out the first and the last."
        if not self.later:
            return ""
        return (
            "J&F is of the objects in the first scored frame's label picture, as in DAVIS; "
            f"left out: {', '.join(map(str, self.later))}."
        )


class TrackTally:
    """The measures of the frames so far. A frame that is added again replaces its measures."""

    def __init__(self) -> None:
        self._frames: dict[int, FrameMeasures] = {}
        # Summed as they come, since the window asks after every frame. An object that is in
        # neither label map scores 1, and so loses nothing.
        self._lost = defaultdict[int, HostArray](lambda: np.zeros(2))
        self._true_ids: set[int] = set()

    def add(self, index: int, frame: FrameMeasures) -> None:
        for id, measures in self._frames[index].by_id.items() if index in self._frames else ():
            self._lost[id] -= np.subtract(1, measures)
        for id, measures in frame.by_id.items():
            self._lost[id] += np.subtract(1, measures)
        self._frames[index] = frame
        self._true_ids |= frame.true_ids

    def scores(self) -> TrackScores | None:
        """Returns the means without the first and the last frame, or None before any frame."""
        if not self._frames:
            return None
        first, last = self._frames[min(self._frames)], self._frames[max(self._frames)]
        count, objects = max(len(self._frames) - 2, 0), {}
        for id in sorted(first.true_ids) if count else ():
            lost = self._lost[id] - sum(np.subtract(1, f.by_id.get(id, 1)) for f in (first, last))
            objects[id] = Measures(*np.clip(1 - lost / count, 0, 1).tolist())
        return TrackScores(count, objects, tuple(sorted(self._true_ids - first.true_ids)))
