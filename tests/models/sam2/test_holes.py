"""Small holes are filled, on the host and in the kernel."""

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.models.nn.program import Program
from maskscope.models.nn.storage import Constants
from maskscope.models.sam2 import holes
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused.parameters import Batch
from support.device import to_host


def test_holes_of_up_to_eight_cells_are_filled():
    logits = np.full((256, 256), -5, np.float16)
    logits[:100, :100] = 5
    small = np.s_[10:12, 10:14], np.s_[0:2, 0:2], np.s_[98, 50]
    large = np.s_[20:23, 20:23], (np.arange(30, 39), np.arange(30, 39)), np.s_[99, 70]
    for place in (*small, *large):
        logits[place] = -1
    expected = logits.copy()
    for place in small:
        expected[place] = 0.1
    assert np.array_equal(holes.filled(logits), expected)


def test_a_hole_is_the_same_share_of_the_picture_at_any_size():
    assert [holes.largest_hole(size // 4) for size in (1024, 512, 256)] == [8, 2, 0]


@pytest.mark.parametrize("side", [128, 256])
@pytest.mark.parametrize("mean", [-1, 0.3, 1])
def test_the_kernel_fills_the_same_holes(stream, tiny, side, mean):
    logits = np.random.default_rng(0).normal(mean, 1, (side, side)).astype(np.float16)
    p, expected = Program(stream, Constants(Checkpoint(tiny), stream)), holes.filled(logits)
    send, outputs = p.constants.send, DeviceBuffer(stream).array((2, side, side), np.float16)
    given = send(logits), send(np.float32([5, 1, 0]), np.float32), side, -1024.0, -99.0, -16.0
    filling = holes.largest_hole(side), holes.FILLED_LOGIT
    Batch(p, outputs[:1], side // 4, False).launch(
        "show", side * side, outputs[0], outputs[1], *given, *filling
    )
    p.finish().run()
    assert np.array_equal(to_host(stream, outputs), [logits, expected])
    assert mean < 0 or not np.array_equal(logits, expected)
