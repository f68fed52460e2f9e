"""Counts right and wrong pixels, and works out IoU from them."""

import heapq
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maskscope.app.scoring.class_mapping import Classes
from maskscope.app.scoring.j_and_f import FrameMeasures, TrackScores, TrackTally
from maskscope.app.scoring.map_options import IGNORED
from maskscope.app.scoring.truth import Truth
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import Result, Verdict
from maskscope.interop.frames.sampling import Placement
from maskscope.models.tracking.prompts import MAX_TRACK_ID, TrackedObject
from maskscope.render.decode_detections import class_labels
from maskscope.render.masks import Counts
from maskscope.render.readback import Readback

WORST = 10
_IDS = MAX_TRACK_ID + 1
_Pairs = Counter[tuple[int, int]]  # pixels, by true id and predicted id


@dataclass(frozen=True)
class ClassScore:
    id: int
    true_pixels: int
    predicted_pixels: int
    right_pixels: int

    @property
    def iou(self) -> float:
        return self.right_pixels / (self.true_pixels + self.predicted_pixels - self.right_pixels)


@dataclass(frozen=True)
class FrameScore:
    index: int
    pixels: int  # without the ignored ones
    wrong_pixels: int
    ignored_pixels: int

    @property
    def wrong(self) -> float:
        return self.wrong_pixels / max(self.pixels, 1)


@dataclass(frozen=True)
class Summary:
    frames: int
    ignored_pixels: int
    classes: tuple[ClassScore, ...]  # those that occur, in the truth or in the masks
    worst: tuple[FrameScore, ...]
    tracks: TrackScores | None  # where the ids are tracked objects

    @property
    def pixels(self) -> int:
        return sum(score.true_pixels for score in self.classes)

    @property
    def mean_iou(self) -> float | None:
        return sum(s.iou for s in self.classes) / len(self.classes) if self.classes else None

    @property
    def accuracy(self) -> float | None:
        return sum(s.right_pixels for s in self.classes) / self.pixels if self.classes else None


def _pairs(true: HostArray, predicted: HostArray) -> _Pairs:
    """Counts the pixels of each pair of true and predicted id, by runs, which are far fewer."""
    codes = (true.astype(np.int64) * _IDS + predicted).ravel()
    ends = np.append(np.flatnonzero(codes[1:] != codes[:-1]), codes.size - 1)
    kinds, kind_of = np.unique(codes[ends], return_inverse=True)
    totals = np.bincount(kind_of, np.diff(ends, prepend=-1)).astype(np.int64)
    found = zip(kinds.tolist(), totals.tolist(), strict=True)
    return Counter({divmod(code, _IDS): pixels for code, pixels in found if code >= 0})


class Tally:
    """The pixel counts of the frames so far. A frame that is added again replaces its counts.

    One thread adds, and any may read.
    """

    def __init__(self) -> None:
        self.frames: dict[int, FrameScore] = {}
        self.notes: tuple[str, ...] = ()  # what was assumed in giving the truth the model's ids
        self._pairs: dict[int, _Pairs] = {}
        self._total: _Pairs = Counter()
        self._tracks = TrackTally()
        self._summary: Summary | None = None
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes += (text,)

    def add(
        self, index: int, true: HostArray, predicted: HostArray, is_tracked: bool = False
    ) -> None:
        pairs = _pairs(true, predicted)
        wrong = sum(pixels for (a, b), pixels in pairs.items() if a != b)
        measures = FrameMeasures.of(true, predicted) if is_tracked else None
        with self._lock:
            if measures:
                self._tracks.add(index, measures)
            self._total.subtract(self._pairs.get(index))
            self._total.update(pairs)
            self._pairs[index], self._summary = pairs, None
            self.frames[index] = FrameScore(index, pairs.total(), wrong, true.size - pairs.total())

    def summary(self) -> Summary:
        with self._lock:
            if self._summary is None:
                true, predicted = Counter[int](), Counter[int]()
                for (a, b), pixels in self._total.items():
                    true[a] += pixels
                    predicted[b] += pixels
                ids = sorted(true + predicted)
                classes = (ClassScore(n, true[n], predicted[n], self._total[n, n]) for n in ids)
                with_errors = (frame for frame in self.frames.values() if frame.wrong_pixels)
                worst = heapq.nsmallest(
                    WORST, with_errors, lambda frame: (-frame.wrong, frame.index)
                )
                ignored = sum(frame.ignored_pixels for frame in self.frames.values())
                self._summary = Summary(
                    len(self.frames), ignored, tuple(classes), tuple(worst), self._tracks.scores()
                )
            return self._summary


def score_result(
    result: Result, truth: Truth, readback: Readback, tally: Tally, objects: Sequence[TrackedObject]
) -> Counts | None:
    """Scores a result that has masks and a label picture, and returns the masks' counts.

    It adds the frame to the tally, and marks the wrong pixels in `result.verdicts`.
    `objects` are those that the model tracks. Where all are absent, it gives no masks.
    """
    picture, scores, found = result.picture, result.scores, result.detections
    are_absent = objects and all(picture.index in tracked.absent for tracked in objects)
    if not (scores or found or are_absent) or picture.is_substitute:
        return None
    # SAM's objects are whichever were prompted, and one that was not is simply missed.
    classes = Classes(scores.classes, scores.names) if scores and not scores.ids else Classes(None)
    if found:
        classes = Classes(found.classes + 1, found.names_from_background)
    if (ids := truth.ids(picture, classes, tally.note)) is None:
        return None
    masks = readback.masks(result)
    predicted = scores.ids_of(masks.labels) if scores and masks else np.zeros_like(ids)
    predicted = class_labels(masks) if found and masks else predicted
    x, y = result.layer.placed_on(picture.size) if result.layer else Placement.over(picture.size)
    true = np.full_like(ids, IGNORED)  # what the model was not shown does not count
    true[y.pixels, x.pixels] = ids[y.pixels, x.pixels]
    tally.add(picture.index, true, predicted, is_tracked=classes.count is None)
    result.verdicts = (true != predicted) * np.uint8(Verdict.WRONG)
    result.verdicts[true == IGNORED] = Verdict.IGNORED
    return masks.counts if masks else None
