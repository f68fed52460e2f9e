from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from maskscope.app.projects.editor import Editor
from maskscope.models.sam2.bank import nearest_anchors
from maskscope.models.tracking.edit_index import EditIndex
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import Point, Prompt, Scene, TrackedObject
from maskscope.models.tracking.timeline_marks import TimelineMarks, marks_of
from support.scores import result_of


def scene_of(*keys, anchor=0, edits=None):
    prompts = {anchor: Prompt(result_of(None, (9, 9)).picture, (Point(1, 1),))}
    return Scene(
        tuple(TrackedObject(k, k + 1, "", (0, 0, 0), prompts) for k in keys), 9, edits or {}
    )


def square(side, object_score=8.0, iou=0.9, origin=Origin(0, 1)):  # noqa: B008
    logits = np.full((64, 64), -16, np.float16)
    logits[10 : 10 + side, 10 : 10 + side] = 5
    return Mask.of(logits, np.float32([object_score, iou, 1]), origin)


def test_the_history_stays_within_its_bound_by_forgetting_the_oldest():
    history = MaskHistory(max_bytes=30_000)
    for frame in [*range(1000), 990]:
        history.put(0, frame, square(20), doubts=0)
        assert history.bytes <= 30_000
        history.deflate()
    kept = np.flatnonzero(marks_of(history, scene_of(0), range(1000))).tolist()
    assert 20 < len(kept) < 40
    assert kept == list(range(kept[0], 1000))
    assert history.get(0, kept[0] - 1) is None


def test_a_mask_is_the_same_before_and_after_it_is_deflated():
    history, mask = MaskHistory(), square(20)
    history.put(0, 0, mask, doubts=0)
    loose = history.bytes
    history.deflate()
    assert history.bytes < loose / 10
    assert np.array_equal(history.get(0, 0).logits(64), mask.logits(64))


def test_a_frame_is_tracked_once_every_object_is_and_doubtful_once_any_is():
    history = MaskHistory()
    for key, frame, doubtful in ((0, 0, False), (1, 0, False), (0, 1, True), (1, 2, False)):
        history.put(key, frame, square(5), doubtful)
    assert marks_of(history, scene_of(0, 1), range(4)).tolist() == [1, 2, 0, 0]
    assert marks_of(history, scene_of(), range(2)).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("edited", "outdated"), [(2, [0, 1, 2, 3, 4, 5]), (4, [4, 5]), (3, [3, 4, 5])]
)
def test_an_edit_outdates_what_was_tracked_from_it_and_every_guess(edited, outdated):
    history = MaskHistory()
    origins = [Origin(1, direction) for direction in (-1, -1, 0, 1, 1)] + [Origin(1, 1, True)]
    for frame, origin in enumerate(origins):
        history.put(0, frame, square(5, origin=origin), False)
    scene = scene_of(0, anchor=2, edits={0: {edited: 2}})
    assert (
        np.flatnonzero(marks_of(history, scene, range(7)) & Mark.OUTDATED.value).tolist()
        == outdated
    )


def test_the_nearest_anchor_on_each_side_is_always_recalled():
    assert sorted(nearest_anchors((1, 2, 3, 4, 5, 900), 6)) == [3, 4, 5, 900]
    assert nearest_anchors((7,), 2) == [7]


def test_the_masks_of_the_shown_frame_stay_in_memory_however_many_are_saved():
    history = MaskHistory()
    history.archive, history.shown_frame = SimpleNamespace(mask=lambda *_: square(3)), 5
    for frame in range(1000):
        history.put(0, frame, square(3), False)
    history.saved(history.unsaved())
    assert [bool(history.cached(0, frame)) for frame in (4, 5, 999)] == [False, True, True]
    assert history.get(0, 4)


def reaches(edits, anchors, frame, direction):
    """The edits that tracking passes on its way here from the last anchor, that one included."""
    at = frame
    while direction and at not in anchors and -1 <= at <= 30:
        at -= direction
        yield edits.get(at, 0)


def test_the_index_of_edits_agrees_with_walking_along_the_clip():
    random = np.random.default_rng(0)
    for _ in range(50):
        edits = {int(f): int(random.integers(1, 99)) for f in random.integers(0, 30, 6)}
        anchors = random.integers(0, 30, 3).tolist()
        index = EditIndex(edits, anchors)
        for direction in (-1, 0, 1):
            carried = [max(reaches(edits, anchors, f, direction), default=0) for f in range(31)]
            assert index.carried_to(np.arange(31), direction).tolist() == carried
            for frame in range(31):
                up_to = max([edits.get(frame, 0), *reaches(edits, [], frame, direction)])
                assert index.carried_to(frame, direction) == carried[frame]
                assert index.up_to(frame, direction) == up_to


def test_the_timelines_kept_marks_equal_fresh_ones_whatever_is_done():
    random, editor, length = np.random.default_rng(1), Editor(), 40
    annotations = editor.annotations
    kept = TimelineMarks(annotations.history)
    for _ in range(400):
        action, frame = random.integers(12), int(random.integers(45))
        tracked = random.choice(editor.objects) if editor.objects else None
        if action < 2 or tracked is None:
            editor.select(tracked if action or len(editor.objects) > 2 else None)
            editor.add(replace(result_of(None, (9, 9)).picture, index=frame), (1, 1, 5, 5))
        elif action < 8:
            for at in range(frame, frame + 9):
                origin = Origin(annotations.scene.serial, int(random.integers(-1, 2)), action == 2)
                annotations.history.put(tracked.key, at, square(3, origin=origin), at % 7 == 0)
        elif action < 10:
            random.choice([editor.undo, editor.redo, editor.outdate_masks], p=[0.6, 0.3, 0.1])()
        elif action == 10:
            editor.remove(tracked)
        else:
            length = frame + 1
        marks = kept.update(annotations.scene, length)
        assert (marks == marks_of(annotations.history, annotations.scene, range(length))).all()
        assert kept.update(annotations.scene, length) is marks
        scene, history, frames = annotations.scene, annotations.history, range(frame // 2, length)
        for tracked in scene.objects:
            one_by_one = [history.is_up_to_date(scene, tracked, at) for at in frames]
            assert history.up_to_date(scene, tracked, frames).tolist() == one_by_one
