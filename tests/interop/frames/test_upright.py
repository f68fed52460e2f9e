"""A caller's pixels as a picture's plane, on the host and in the kernel."""

import numpy as np
import pytest

from maskscope.interop.frames.upright import DeviceUpright, upright
from support.device import to_device, to_host


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_values_that_are_no_numbers_become_black_or_white(backend, request, dtype):
    pixels = np.array([[[np.nan, np.inf, -np.inf], [-2, 0.5, 300]]], dtype)
    if backend == "cuda":
        stream = request.getfixturevalue("stream")
        target = to_device(stream, np.zeros((1, 2, 4), np.float32))
        DeviceUpright(stream).fill(target, to_device(stream, pixels))
        plane = to_host(stream, target)
    else:
        plane = upright(pixels)
    assert plane.tolist() == [[[0, 1, 0, 1], [-2, 0.5, 300, 1]]]
