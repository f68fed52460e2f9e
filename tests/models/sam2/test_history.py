import numpy as np
import pytest

from maskscope.models.sam2.bank import nearest_anchors
from maskscope.models.sam2.history import History, Mask


def square(side, sight=8.0, iou=0.9):
    logits = np.full((64, 64), -16, np.float16)
    logits[10 : 10 + side, 10 : 10 + side] = 5
    return Mask.of(logits, np.float32([sight, iou, 1]), 0, 1)


def test_the_history_stays_within_its_bound_by_forgetting_the_oldest():
    history = History(most_bytes=20_000)
    for frame in [*range(1000), 990]:
        history.put(0, frame, square(20), doubtful=False)
        assert history.bytes <= 20_000
    kept = np.flatnonzero(history.marks([0], 1000)).tolist()
    assert 20 < len(kept) < 40
    assert kept == list(range(kept[0], 1000))
    assert history.get(0, kept[0] - 1) is None


def test_a_frame_is_tracked_once_every_object_is_and_doubtful_once_any_is():
    history = History()
    for key, frame, doubtful in ((0, 0, False), (1, 0, False), (0, 1, True), (1, 2, False)):
        history.put(key, frame, square(5), doubtful)
    assert history.marks([0, 1], 4).tolist() == [1, 2, 0, 0]
    assert history.marks([], 2).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("now", "before", "doubtful"),
    [
        (square(20), square(22), False),
        (square(20), None, False),
        (square(20, iou=0.4), square(20), True),
        (square(20, sight=0.5), square(20), True),
        (square(10), square(20), True),
        (square(0, sight=-5), square(20), True),
        (square(0, sight=-5, iou=0), square(0), False),
        (square(3), square(1), False),
    ],
)
def test_a_low_score_or_a_jump_in_area_is_doubtful(now, before, doubtful):
    assert now.is_doubtful(before) == doubtful


def test_the_nearest_anchor_on_each_side_is_always_recalled():
    assert sorted(nearest_anchors((1, 2, 3, 4, 5, 900), 6)) == [3, 4, 5, 900]
    assert nearest_anchors((7,), 2) == [7]
