"""Decides from a detector's boxes and a tracker's masks where tracks begin and end."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import box_of
from maskscope.interop.frames.detection_table import Detection
from maskscope.models.tracking.boxes import box_ious, matched
from maskscope.models.tracking.prompts import Box, TrackedObject

_MATCH_IOU = 0.3  # of two boxes
_DOUBLE_IOU = 0.8  # of two detections of one object, as different classes
_COVERED = 0.5  # the share of a mask that makes it part of another
_SAME_IOU = 0.6  # of two masks
# These count the detector's runs.
_CONFIRMING_HITS, _FALSE_MISSES, _SHARED_RUNS, _DISMISSED_MISSES = 3, 4, 3, 15
# These count frames.
_YOUNG, _GONE_AT_EDGE, _GONE, _UNDETECTED = 30, 5, 60, 150
_EDGE = 0.02  # of the picture's side
_MOST_PROMPTS = 4  # each may hold a picture

Masks = Mapping[TrackedObject, HostArray]  # boolean cells that cover the picture


@dataclass
class Decisions:
    started: list[Detection] = field(default_factory=list)
    found_again: dict[TrackedObject, Detection] = field(default_factory=dict)
    retired: dict[TrackedObject, int] = field(default_factory=dict)  # from that frame on
    dropped: list[TrackedObject] = field(default_factory=list)


@dataclass
class _Track:
    """What has been seen of an object lately."""

    box: Box | None  # where it was last in sight
    detected_at: int
    steady_since: int  # when it last began, came back or jumped
    as_started: TrackedObject | None = None  # another in its place means that it was edited
    hits: int = 1
    misses: int = 0
    gone_since: int | None = None
    shared: list[int] = field(default_factory=list)  # the last runs in which it lay on another


_pairs = partial(matched, least_iou=_MATCH_IOU)


def _box_around(cells: HostArray, size: tuple[int, int]) -> Box:
    left, top, right, bottom = box_of(cells)
    across, down = size[0] / cells.shape[1], size[1] / cells.shape[0]
    return left * across, top * down, right * across, bottom * down


def _is_at_edge(box: Box, size: tuple[int, int]) -> bool:
    shares = np.divide(box, size * 2)
    return bool(shares.min() < _EDGE or shares.max() > 1 - _EDGE)


def _unpaired(boxes: Sequence[Box], paired: Collection[int]) -> list[int]:
    """Returns the detections that are neither paired nor doubles of one that is."""
    ious = box_ious(boxes, [boxes[n] for n in paired]).max(axis=1, initial=0)
    return np.flatnonzero(ious <= _DOUBLE_IOU).tolist()


@dataclass(frozen=True)
class Sighting:
    """One frame, as the detector and the tracker saw it."""

    frame: int
    size: tuple[int, int]
    detections: Sequence[Detection]
    categories: Sequence[str]  # of each
    masks: Masks  # of all objects that are not absent; some are empty
    masks_frame: int  # this one, or the one before
    mask_in: Callable[[Box], HostArray]  # asks the tracker what a box holds

    @property
    def explains_all(self) -> bool:
        """Whether each detection lies on a mask, so that none can start a track."""
        boxes = [each.box for each in self.detections]
        known = [_box_around(cells, self.size) for cells in self.masks.values() if cells.any()]
        return not _unpaired(boxes, _pairs(boxes, known))


def continuations(
    masks: Masks, size: tuple[int, int], objects: Sequence[TrackedObject], frame: int
) -> list[tuple[TrackedObject, TrackedObject]]:
    """Pairs a detector's tracks that end just before a frame with those that it started there."""
    ending = [o for o in masks if o.is_detected and o.extent.stop == frame and masks[o].any()]
    started = {
        o: box
        for o in objects
        if o.is_detected and o.extent.start == frame and frame in o.prompts
        if (box := o.prompts[frame].box)
    }
    pairs = _pairs([_box_around(masks[o], size) for o in ending], [*started.values()])
    return [(ending[a], [*started][b]) for a, b in pairs.items()]


class TrackRules:
    """Follows one unbroken run of frames. It ends only tracks that a detector has started."""

    def __init__(self) -> None:
        self._tracks: dict[int, _Track] = {}  # by key
        self._dismissed: list[tuple[Box, int]] = []  # by the user, each with its misses

    def note_started(self, tracked: TrackedObject, box: Box, frame: int) -> None:
        self._tracks[tracked.key] = _Track(box, frame, frame, tracked)

    def note_dismissed(self, seen: Sighting) -> None:
        """Takes a frame that was decided before, on which only the user can have left a gap."""
        self._dismissed += [(seen.detections[n].box, 0) for n in self._match(seen)[1]]

    def decide(self, seen: Sighting) -> Decisions:
        detected, newcomers = self._match(seen)
        made = Decisions()
        for tracked in seen.masks:
            self._update(tracked, seen.frame, tracked in detected)
        self._find_again(seen, newcomers, made)
        intruders = self._intruders(seen)
        for tracked in seen.masks:
            if tracked.is_detected and tracked not in made.found_again:
                self._end_if_due(tracked, seen, tracked in intruders, made)
        for tracked in (*made.retired, *made.dropped):
            del self._tracks[tracked.key]
        return made

    def _observe(self, seen: Sighting) -> list[TrackedObject]:
        """Notes where each object is, and returns those that are in sight."""
        for key in self._tracks.keys() - {tracked.key for tracked in seen.masks}:
            gone = self._tracks.pop(key)
            self._dismissed += [(gone.box, 0)] if gone.box and gone.gone_since is None else []
        in_sight, frame = [], seen.masks_frame
        for tracked, cells in seen.masks.items():
            known = _Track(None, seen.frame, tracked.anchors[0], hits=_CONFIRMING_HITS)
            track = self._tracks.setdefault(tracked.key, known)
            if not cells.any():
                track.gone_since = frame if track.gone_since is None else track.gone_since
                continue
            box = _box_around(cells, seen.size)
            if track.gone_since is not None or (
                track.box and not box_ious([box], [track.box])[0, 0]
            ):
                track.steady_since = frame
            track.box, track.gone_since = box, None
            in_sight.append(tracked)
        return in_sight

    def _boxes(self, objects: Sequence[TrackedObject]) -> list[Box]:
        return [box for tracked in objects if (box := self._tracks[tracked.key].box)]

    def _match(self, seen: Sighting) -> tuple[set[TrackedObject], list[int]]:
        """Returns the objects that were detected, and the detections that show new ones."""
        in_sight, boxes = self._observe(seen), [each.box for each in seen.detections]
        pairs = _pairs(boxes, self._boxes(in_sight))
        detected, newcomers = {in_sight[n] for n in pairs.values()}, []
        left = _unpaired(boxes, pairs)
        taken = self._follow_dismissed([boxes[n] for n in left])
        masks = [seen.masks[tracked] for tracked in in_sight]
        for n in (n for at, n in enumerate(left) if at not in taken):
            # Boxes cannot tell a known object's part from a newcomer in front of it; masks can.
            own = seen.mask_in(boxes[n])
            shared = [np.count_nonzero(own & other) for other in masks]
            most = int(np.argmax(shared)) if masks else 0
            other = in_sight[most] if most < len(in_sight) else None
            is_part = sum(shared) >= _COVERED * np.count_nonzero(own)
            is_whole = (
                other and other not in detected and shared[most] >= _COVERED * masks[most].sum()
            )
            if not (is_part or is_whole):
                newcomers.append(n)
                masks.append(own)
            elif other and shared[most]:
                detected.add(other)
        return detected, newcomers

    def _follow_dismissed(self, boxes: Sequence[Box]) -> set[int]:
        """Moves what the user has removed to its detections, and returns those."""
        pairs = _pairs([box for box, _ in self._dismissed], boxes)
        self._dismissed = [
            (boxes[pairs[n]], 0) if n in pairs else (box, misses + 1)
            for n, (box, misses) in enumerate(self._dismissed)
            if n in pairs or misses < _DISMISSED_MISSES
        ]
        same = box_ious(boxes, [boxes[n] for n in pairs.values()]) > _SAME_IOU  # as another class
        return set(np.flatnonzero(same.any(axis=1)).tolist())

    def _update(self, tracked: TrackedObject, frame: int, is_detected: bool) -> None:
        track = self._tracks[tracked.key]
        if is_detected:
            track.hits, track.misses, track.detected_at = track.hits + 1, 0, frame
        else:
            track.misses += 1

    def _find_again(self, seen: Sighting, newcomers: Sequence[int], made: Decisions) -> None:
        """Gives a newcomer to a track of its class that was lost there, or else starts one."""
        lost = [
            tracked
            for tracked in seen.masks
            if (track := self._tracks[tracked.key]).box
            and track.gone_since is not None
            and tracked.is_detected
            and len(tracked.prompts) < _MOST_PROMPTS
            and seen.frame not in tracked.prompts
            and not _is_at_edge(track.box, seen.size)
        ]
        pairs = _pairs([seen.detections[n].box for n in newcomers], self._boxes(lost))
        for at, n in enumerate(newcomers):
            if at in pairs and (tracked := lost[pairs[at]]).category == seen.categories[n]:
                made.found_again[tracked], track = seen.detections[n], self._tracks[tracked.key]
                self._tracks[tracked.key] = replace(track, gone_since=None, as_started=None)
                self._update(tracked, seen.frame, True)
            else:
                made.started.append(seen.detections[n])

    def _is_young(self, tracked: TrackedObject, frame: int) -> bool:
        return (
            self._tracks[tracked.key].as_started is tracked and frame < tracked.anchors[0] + _YOUNG
        )

    def _intruders(self, seen: Sighting) -> set[TrackedObject]:
        """Returns the later of each two tracks that lie on one object."""
        in_sight = [each for each in seen.masks if self._tracks[each.key].gone_since is None]
        boxes, found = self._boxes(in_sight), set()

        def lateness(tracked: TrackedObject) -> tuple[bool, bool, int, int]:
            since = self._tracks[tracked.key].steady_since
            return tracked.is_detected, self._is_young(tracked, seen.frame), since, tracked.key

        for a, b in np.argwhere(np.triu(box_ious(boxes, boxes) > _MATCH_IOU, 1)).tolist():
            one, other = seen.masks[in_sight[a]], seen.masks[in_sight[b]]
            if np.count_nonzero(one & other) > _SAME_IOU * np.count_nonzero(one | other):
                found.add(max(in_sight[a], in_sight[b], key=lateness))
        return found

    def _end_if_due(
        self, tracked: TrackedObject, seen: Sighting, is_intruder: bool, made: Decisions
    ) -> None:
        track, frame, end = self._tracks[tracked.key], seen.frame, None
        track.shared = [*track.shared, seen.masks_frame] if is_intruder else []
        if len(track.shared) >= _SHARED_RUNS:
            end = track.shared[0]
        elif track.gone_since is not None:
            is_at_edge = track.box and _is_at_edge(track.box, seen.size)
            wait = _GONE_AT_EDGE if is_at_edge else _GONE
            end = track.gone_since if seen.masks_frame - track.gone_since >= wait else None
        elif frame - track.detected_at >= _UNDETECTED and track.misses >= _FALSE_MISSES:
            end = frame
        is_unconfirmed = track.as_started is tracked and track.hits < _CONFIRMING_HITS
        is_second = len(track.shared) >= _SHARED_RUNS and self._is_young(tracked, frame)
        if is_second or (is_unconfirmed and track.misses >= _FALSE_MISSES):
            made.dropped.append(tracked)
        elif end is not None and max(tracked.prompts) < end:  # a later prompt is the user's word
            made.retired[tracked] = end
