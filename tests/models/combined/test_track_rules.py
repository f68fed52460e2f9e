"""When a detector starts and ends tracks. Both models read a script; the editor is real."""

import gc
import tracemalloc

import numpy as np
import pytest

from maskscope.app.projects import range_edits
from maskscope.app.projects.detected_tracks import DetectedTracks
from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.models.combined.seeded import Seeded
from maskscope.models.model import FrameContext
from maskscope.models.nn.workspace import HostWorkspace
from maskscope.models.tracking.passes import backward_passes, forward_passes
from maskscope.models.tracking.prompts import MAX_TRACK_ID, Prompt
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.models.tracking.timeline_marks import TimelineMarks, marks_of
from support.scripted import SIDE, ScriptedDetector, ScriptedTracker

PIXELS = np.zeros((SIDE, SIDE, 4), np.uint8)
HERE, THERE = (10, 10, 20, 20), (40, 40, 50, 50)


class Road:
    """Unless `boxes_on` is given, the detector finds just the things that are there."""

    def __init__(self, things_on, boxes_on=None, every=1, is_live=False):
        self.editor, self.warnings, space = Editor(), [], HostWorkspace(Meter())
        self.annotations = self.editor.annotations
        self.annotations.track_edits = DetectedTracks(self.editor, is_live, self.warnings.append)
        self.detector = ScriptedDetector(boxes_on or (lambda n: [*things_on(n).values()]), space)
        self.tracker = ScriptedTracker(things_on)
        self.model = Seeded(self.tracker, self.detector, space, every)

    def play(self, *bounds, **how):
        for n, frame in enumerate(range(*bounds)):
            context = FrameContext(self.annotations, 1, n > 0, **how)
            picture = Picture((PIXELS,), index=frame)
            self.model.run(picture, PIXELS, context, lambda _, *kind: np.empty(*kind))
        return self.tracks

    @property
    def tracks(self):
        return {o.id: (o.extent.start, o.extent.stop) for o in self.editor.objects}


def during(**things):
    """Each has a box, and its frames."""
    return lambda n: {name: box for name, (box, frames) in things.items() if n in frames}


def test_a_newcomer_gets_a_track_with_its_class_and_one_that_has_left_is_retired():
    road = Road(during(a=((0, 10, 10, 20), range(10)), b=((*THERE, 1), range(4, 99))))
    assert road.play(20) == {1: (0, 10), 2: (4, NO_END)}
    assert [tracked.category for tracked in road.editor.objects] == ["car", "truck"]
    assert not forward_passes(road.annotations, 20, detects=True) + backward_passes(
        road.annotations
    )


def test_a_known_object_gets_no_second_track_for_a_part_another_class_or_a_missed_frame():
    def boxes_on(n):
        return [] if n % 4 == 3 else [HERE, (*HERE, 1), (10, 10, 14, 14)][n % 2 :]

    assert Road(during(a=(HERE, range(99))), boxes_on).play(40) == {1: (0, NO_END)}


def test_only_a_detection_that_nothing_explains_waits_for_the_tracker(monkeypatch):
    def boxes_on(n):
        return [HERE, (10, 10, 20, 21, 1), *[THERE] * (n >= 6)]

    road, waited = Road(during(a=(HERE, range(99)), b=(THERE, range(6, 99))), boxes_on), []
    monkeypatch.setattr(
        road.tracker, "flush", lambda waits: waited.extend(road.detector.frames[-1:] * waits)
    )
    assert road.play(12) == {1: (0, NO_END), 2: (6, NO_END)}
    assert waited == [0, 6]


def test_a_newcomer_within_the_box_of_another_gets_its_own_track():
    road = Road(during(a=((4, 4, 60, 60), range(99)), b=(HERE, range(5, 99))))
    road.play(5)
    run = road.tracker.run

    def run_with_a_hole(picture, *rest):
        output = run(picture, *rest)
        mask = road.annotations.history.get(0, picture.index)
        logits = mask.logits().copy()
        logits[10:20, 10:20] = -16
        road.annotations.history.put(0, picture.index, mask.of(logits, mask.stats, mask.origin), 0)
        return output

    road.tracker.run = run_with_a_hole
    assert road.play(5, 12) == {1: (0, NO_END), 2: (5, NO_END)}


def test_a_false_start_is_dropped_with_its_masks_and_its_id_is_used_again():
    road = Road(during(a=(THERE, range(12, 99))), lambda n: [HERE] * (n == 3) + [THERE] * (n >= 12))
    assert road.play(5) == {1: (3, NO_END)}
    assert road.play(5, 20) == {1: (12, NO_END)}
    assert road.annotations.history.get(0, 3) is None


def test_what_is_to_be_hidden_keeps_its_track_however_briefly_it_was_seen():
    road = Road(during(a=(HERE, range(3, 5))))
    road.annotations.keeps_false_starts = True
    assert road.play(20) == {1: (3, 8)}


def test_an_object_keeps_its_id_through_an_occlusion_even_if_the_tracker_loses_it():
    road = Road(during(a=(HERE, [*range(10), *range(30, 99)])))
    road.tracker.overrides = {(1, 30): None}
    assert road.play(40) == {1: (0, NO_END)}
    assert road.editor.objects[0].anchors == (0, 30)


def test_of_two_tracks_that_come_to_lie_on_one_object_the_one_that_jumped_ends():
    road = Road(during(a=(HERE, range(40)), b=(THERE, range(1, 99))))
    road.tracker.overrides = {(1, frame): THERE for frame in range(40, 99)}
    assert road.play(50) == {1: (0, 40), 2: (1, NO_END)}


def test_a_track_that_the_detector_has_long_stopped_seeing_ends():
    road = Road(during(a=(HERE, range(999))), lambda n: [HERE] * (n < 10))
    assert road.play(170) == {1: (0, 159)}


def test_on_every_nth_frame_a_newcomer_is_tracked_back_to_the_frame_after_the_last():
    road = Road(during(a=(HERE, range(7, 99))), every=5)
    assert road.play(18, length=18) == {1: (6, NO_END)}
    assert road.detector.frames == [0, 5, 10, 15, 17]
    assert road.editor.objects[0].anchors == (10,)


def test_frames_are_examined_once_and_not_after_a_jump():
    road = Road(during(a=(HERE, range(99)), b=(THERE, range(50, 99))))
    road.play(10)
    assert road.play(60, 70) == road.play(9) == {1: (0, NO_END)}
    assert (road.detector.frames, road.annotations.examined) == ([*range(10)], Spans.of(range(10)))
    assert road.play(9, 60) == {1: (0, NO_END), 2: (50, NO_END)}


@pytest.mark.parametrize("every", [1, 3])
def test_a_pass_before_the_examined_frames_joins_its_tracks_to_theirs(every):
    late, gone = ((40, 10, 50, 20), range(19, 99)), (THERE, range(20))
    road = Road(during(a=(HERE, range(99)), b=late, c=gone), every=every)
    road.play(20, 30)
    assert road.play(30, fills_gaps=True) == {1: (0, NO_END), 2: (19, NO_END), 4: (0, 20)}
    assert all(road.annotations.history.get(0, frame).in_sight for frame in range(30))
    road.editor.undo()
    assert not road.tracks


@pytest.mark.parametrize("is_reopened", [False, True])
@pytest.mark.parametrize("change", ["remove", "absent", "undo"])
def test_what_the_user_takes_away_does_not_come_back(change, is_reopened):
    def things_on(n):
        return {"a": (10 + n, 10, 20 + n, 20)} | ({"b": THERE} if n >= 15 else {})

    (road := Road(things_on)).play(10)
    editor, (tracked,) = road.editor, road.editor.objects
    {
        "remove": lambda: editor.remove(tracked),
        "absent": lambda: editor.apply(range_edits.mark_absent(tracked, range(5, NO_END))),
        "undo": editor.undo,
    }[change]()
    if is_reopened:
        road.model = Seeded(road.tracker, road.detector, HostWorkspace(Meter()), 1)
    expected = [(0, 5)] * (change == "absent") + [(15, NO_END)]
    assert [*road.play(9, 30).values()] == expected


def test_the_users_objects_and_edits_are_left_alone():
    road = Road(during(a=(HERE, range(5))), lambda n: [HERE] * (n < 5) + [THERE] * (n == 1))
    road.editor.add(Picture((PIXELS,)), HERE)
    assert road.play(2) == {1: (0, NO_END), 2: (1, NO_END)}
    road.editor.rename(road.editor.objects[1], "mine")
    assert road.play(2, 100) == {1: (0, NO_END), 2: (1, NO_END)}


def test_undo_takes_back_all_that_was_detected_since_the_last_edit_and_redo_returns_it():
    road = Road(during(a=((0, 0, 9, 9), range(8)), b=(THERE, range(6, 99))))
    before = road.play(5)
    road.editor.rename(road.editor.objects[0], "first")
    after = road.play(5, 20)
    road.editor.undo()
    assert (road.tracks, road.editor.objects[0].name) == (before, "first")
    road.editor.redo()
    assert road.tracks == after == {1: (0, 8), 2: (6, NO_END)}
    road.editor.forget_detections()
    assert road.play(20) == after


def test_on_a_live_source_undo_is_the_users_alone_and_ids_are_not_used_again():
    road = Road(during(a=((0, 0, 9, 9), range(8)), b=(THERE, range(20, 99))), is_live=True)
    road.play(5)
    road.editor.add(Picture((PIXELS,), index=5), HERE, as_new_object=True)
    assert [*road.play(5, 25)] == [2, 3]
    road.editor.undo()
    assert ([*road.tracks], road.editor.can_undo) == ([3], False)


def test_past_128_objects_at_once_it_says_so():
    grid = {n: (n % 12 * 5, n // 12 * 5, n % 12 * 5 + 4, n // 12 * 5 + 4) for n in range(1, 141)}
    road = Road(lambda _: grid)
    assert len(road.play(2)) == 128
    assert road.warnings == ["128 objects at once are the limit, so some get no track."]


def traffic(n):
    """From frame 100,000 on, a car every other frame, which stays for four."""
    cars = range(max(n // 2 - 1, 50_000), n // 2 + 1)
    return {car + 1: (0, car % 8 * 8, 7, car % 8 * 8 + 7) for car in cars}


def test_ids_pass_255_and_every_frame_counts_as_tracked():
    road = Road(traffic)
    tracks = road.play(100_000, 100_600)
    assert ([*tracks], tracks[300]) == ([*range(1, 301)], (100_598, NO_END))
    scene, history, frames = road.annotations.scene, road.annotations.history, range(100_600)
    marks = TimelineMarks(history).update(scene, len(frames))
    assert (marks == 1).all()
    assert np.array_equal(marks, marks_of(history, scene, frames))


@pytest.mark.parametrize(("is_live", "bytes_per_track"), [(True, 100), (False, 8000)])
def test_a_track_that_has_ended_leaves_little_in_memory(is_live, bytes_per_track):
    road, used = Road(traffic, is_live=is_live), []
    road.annotations.history.max_bytes = 100_000
    road.play(100_000, 100_040)
    tracemalloc.start()
    try:
        for start in (100_040, 100_140):
            road.play(start, start + 100)
            road.detector.frames.clear()
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert used[1] - used[0] < 50 * bytes_per_track


@pytest.mark.parametrize(("is_live", "ids"), [(True, [1, MAX_TRACK_ID]), (False, [MAX_TRACK_ID])])
def test_after_the_last_id_a_file_gets_no_more_tracks_and_a_live_source_begins_again(is_live, ids):
    road = Road(during(a=(HERE, range(9)), b=(THERE, range(9))), is_live=is_live)
    picture = Picture((PIXELS,))
    road.annotations.track_edits._last_id = MAX_TRACK_ID - 1
    road.annotations.track_edits.start(Prompt(picture, box=HERE), "car", range(NO_END))
    assert ([*road.play(3)], len(road.warnings)) == (ids, not is_live)
