import threading
from contextlib import closing

import numpy as np
import pytest

from maskscope.app.playback.mask_compressor import MaskCompressor
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.mask_history import STREAMING_BYTES, MaskHistory

LOGITS = np.full((256, 256), -16, np.float16)
LOGITS[40:90, 60:200] = 5
MASK = Mask.of(LOGITS, np.float32([8, 0.9, 1]), Origin(0, 1))


@pytest.mark.parametrize(
    ("count", "has_time", "is_deflated"), [(1, False, False), (1, True, True), (2, False, True)]
)
def test_in_a_hurry_masks_wait_for_a_batch_and_they_never_change(count, has_time, is_deflated):
    history = MaskHistory()
    for key in range(count):
        history.put(key, 0, MASK, doubts=0)
    with closing(MaskCompressor()) as compressor:
        compressor.submit(history, has_time)
    masks = [history.get(key, 0) for key in range(count)]
    assert {mask.is_deflated for mask in masks} == {is_deflated}
    assert all(np.array_equal(mask.logits(), LOGITS) for mask in masks)


def test_masks_do_not_pile_up_and_push_the_earlier_ones_out():
    history = MaskHistory(STREAMING_BYTES)
    with closing(MaskCompressor()) as compressor:
        for frame in range(200):
            history.put(0, frame, MASK, doubts=0)
            compressor.submit(history, has_time=False)
    assert all(history.get(0, frame) for frame in range(200))


def test_a_mask_that_is_replaced_while_it_is_compressed_does_not_come_back(monkeypatch):
    history, began, replaced = MaskHistory(), threading.Event(), threading.Event()
    newer, deflated = Mask.of(-LOGITS, MASK.stats, Origin(1, 1)), Mask.deflated

    def slowly(mask):
        began.set()
        replaced.wait(10)
        return deflated(mask)

    monkeypatch.setattr(Mask, "deflated", slowly)
    history.put(0, 0, MASK, doubts=0)
    with closing(MaskCompressor()) as compressor:
        compressor.submit(history, has_time=True)
        assert began.wait(10)
        history.put(0, 0, newer, doubts=0)
        replaced.set()
    assert history.get(0, 0) is newer


def test_an_error_is_raised_once_and_loses_no_mask(monkeypatch):
    def fail(_):
        raise MemoryError

    history = MaskHistory()
    history.put(0, 0, MASK, doubts=0)
    with closing(MaskCompressor()) as compressor:
        with monkeypatch.context() as patch:
            patch.setattr(MaskHistory, "deflate", fail)
            compressor.submit(history, has_time=True)
            with pytest.raises(MemoryError):
                compressor.submit(history, has_time=True)
        compressor.submit(history, has_time=True)
    assert history.get(0, 0).is_deflated
