import numpy as np
import pytest

from maskscope.models.sam2.bank import nearest_anchors
from maskscope.models.tracking.mask_history import Mark, Mask, MaskHistory, Origin
from maskscope.models.tracking.prompts import Point, Prompt, Scene, TrackedObject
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
        history.put(0, frame, square(20), doubtful=False)
        assert history.bytes <= 30_000
        history.deflate()
    kept = np.flatnonzero(history.marks(scene_of(0), 1000)).tolist()
    assert 20 < len(kept) < 40
    assert kept == list(range(kept[0], 1000))
    assert history.get(0, kept[0] - 1) is None


def test_a_mask_is_the_same_before_and_after_it_is_deflated():
    history, mask = MaskHistory(), square(20)
    history.put(0, 0, mask, doubtful=False)
    loose = history.bytes
    history.deflate()
    assert history.bytes < loose / 10
    assert np.array_equal(history.get(0, 0).logits(64), mask.logits(64))


def test_a_frame_is_tracked_once_every_object_is_and_doubtful_once_any_is():
    history = MaskHistory()
    for key, frame, doubtful in ((0, 0, False), (1, 0, False), (0, 1, True), (1, 2, False)):
        history.put(key, frame, square(5), doubtful)
    assert history.marks(scene_of(0, 1), 4).tolist() == [1, 2, 0, 0]
    assert history.marks(scene_of(), 2).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("now", "before", "doubtful"),
    [
        (square(20), square(22), False),
        (square(20), None, False),
        (square(20, iou=0.4), square(20), True),
        (square(20, object_score=0.5), square(20), True),
        (square(10), square(20), True),
        (square(0, object_score=-5), square(20), True),
        (square(0, object_score=-5, iou=0), square(0), False),
        (square(3), square(1), False),
    ],
)
def test_a_low_score_or_a_jump_in_area_is_doubtful(now, before, doubtful):
    assert now.is_doubtful(before) == doubtful


@pytest.mark.parametrize(
    ("edited", "outdated"), [(2, [0, 1, 2, 3, 4, 5]), (4, [4, 5]), (3, [3, 4, 5])]
)
def test_an_edit_outdates_what_was_tracked_from_it_and_every_guess(edited, outdated):
    history = MaskHistory()
    origins = [Origin(1, direction) for direction in (-1, -1, 0, 1, 1)] + [Origin(1, 1, True)]
    for frame, origin in enumerate(origins):
        history.put(0, frame, square(5, origin=origin), False)
    scene = scene_of(0, anchor=2, edits={0: {edited: 2}})
    assert np.flatnonzero(history.marks(scene, 7) & Mark.OUTDATED.value).tolist() == outdated


def test_the_nearest_anchor_on_each_side_is_always_recalled():
    assert sorted(nearest_anchors((1, 2, 3, 4, 5, 900), 6)) == [3, 4, 5, 900]
    assert nearest_anchors((7,), 2) == [7]


def test_the_masks_of_the_shown_frame_stay_in_memory_however_many_are_saved():
    history = MaskHistory()
    history.archive, history.shown_frame = lambda *_: square(3), 5
    for frame in range(1000):
        history.put(0, frame, square(3), False)
    history.saved(history.unsaved())
    assert [bool(history.cached(0, frame)) for frame in (4, 5, 999)] == [False, True, True]
    assert history.get(0, 4)
