import numpy as np
import pytest

from maskscope.app.exports.validation_split import validation_frames
from maskscope.models.tracking.passes import true_runs


@pytest.mark.parametrize(
    ("frames", "share", "stretches"),
    [
        (100, 0.2, [range(80, 100)]),
        (600, 0.2, [range(240, 300), range(540, 600)]),
        (4000, 0.1, [range(n - 100, n) for n in (1000, 2000, 3000, 4000)]),
        (100, 0, []),
        (1, 0.5, []),
        (2, 0.01, [range(1, 2)]),
        (3, 0.99, [range(1, 3)]),
    ],
)
def test_a_longer_clip_gives_more_stretches(frames, share, stretches):
    chosen = validation_frames([np.arange(frames) / 25], share)
    assert list(true_runs(np.array(chosen))) == stretches


def test_the_share_is_of_the_frames_that_are_written_whatever_lies_between():
    assert validation_frames([[0, 1, 2, 900, 901]], 0.2) == [False] * 4 + [True]


def test_clips_of_one_frame_make_up_the_share_together():
    assert validation_frames([[0]] * 8, 0.25) == [False, False, False, True] * 2
