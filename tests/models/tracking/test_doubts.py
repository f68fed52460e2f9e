from types import SimpleNamespace

import numpy as np
import pytest

from maskscope.interop.frames.bitmap import box_of
from maskscope.models.tracking.doubts import Doubt, Shape, cells_of, describe
from maskscope.models.tracking.mask import Origin
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.recorder import Entry, Recorder
from maskscope.models.tracking.stretches import Stretch, stretches_of


def square(side, left=10, score=8.0, iou=0.9):
    logits = np.full((64, 64), -16, np.float16)
    logits[10 : 10 + side, left : left + side] = 5
    return logits, np.float32([score, iou, 1])


GONE = square(0, score=-5, iou=0)


def recorded(*tracks, is_resumed=False, **entry):
    """Returns each track's doubts on its last frame. Each object is a batch of its own."""
    history, recorder = MaskHistory(), Recorder()
    for frame, masks in enumerate(zip(*tracks, strict=True)):
        recorder = Recorder() if is_resumed else recorder
        for key, (logits, stats) in enumerate(masks):
            readback = SimpleNamespace(take=[[logits], [stats]].copy)
            fields = {"is_prompted": False} | entry
            recorder.add([Entry(history, key, frame, Origin(0, 1), **fields)], readback)
        recorder.collect(wait=True)
    return [history.record(key, frame).doubts for key in range(len(tracks))]


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize(
    ("before", "now", "doubts"),
    [
        (square(22), square(20, left=16), 0),
        (square(1), square(3, left=13), 0),
        (GONE, GONE, 0),
        (square(20), square(20, iou=0.4), Doubt.LOW_CONFIDENCE),
        (square(20), square(20, score=0.5), Doubt.LOW_CONFIDENCE),
        (GONE, square(0, score=-0.5), Doubt.LOW_CONFIDENCE),
        (square(20), square(15), Doubt.CHANGED_SIZE),
        (square(20), square(20, left=30), Doubt.JUMPED),
        (square(20), GONE, Doubt.VANISHED),
        (GONE, square(20, score=0.2), Doubt.CAME_BACK | Doubt.LOW_CONFIDENCE),
    ],
)
def test_each_reason_is_found(before, now, doubts, is_resumed):
    assert recorded([before, now], is_resumed=is_resumed) == [doubts]


def test_an_overlap_is_doubtful_for_both_objects_where_it_begins():
    still, coming = [square(20)] * 3, [square(20, left) for left in (28, 20, 12)]
    apart = [square(8, 54)] * 2
    assert recorded(still[:2], coming[:2], apart) == [Doubt.OVERLAPS, Doubt.OVERLAPS, 0]
    assert recorded(still, coming) == [0, 0]


def test_a_mask_that_is_not_tracked_again_can_be_overlapped_at_any_size():
    assert recorded([square(20)], others=[square(20)[0][::2, ::2]]) == [Doubt.OVERLAPS]


def test_what_the_user_gave_is_not_doubted():
    assert recorded([GONE, square(20, iou=0.1)], is_prompted=True) == [0]
    assert recorded([GONE, square(20)], follows_tracked=False) == [0]


@pytest.mark.parametrize("side", [32, 40, 256])
def test_a_shape_has_the_area_and_the_box_that_numpy_finds(side):
    random = np.random.default_rng(side)
    for count in (1, 2, 3, 50) * 10:
        logits = np.full((side, side), -1, np.float16)
        logits[tuple(random.integers(side, size=(2, count)))] = 1
        left, top, right, bottom = box_of(logits > 0)
        centre = (left + right - 1) / 2, (top + bottom - 1) / 2
        expected = Shape((logits > 0).sum(), centre, max(right - left, bottom - top))
        assert Shape.of(cells_of(logits), side) == expected


def test_doubtful_frames_with_at_most_five_between_are_one_stretch():
    frames, doubts = np.array([0, 6, 13, 14]), np.uint8([2, 4, 8 + 16, 8])
    found = stretches_of(7, frames, doubts)
    assert found == [Stretch(7, range(7), 6, 2), Stretch(7, range(13, 15), 24, 3)]
    assert min(found, key=lambda stretch: stretch.worst_first) is found[1]
    assert [describe(each) for each in (6, Doubt.UNSTATED)] == ["vanished, came back", "doubtful"]
