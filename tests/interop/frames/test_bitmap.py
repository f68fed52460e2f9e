import numpy as np
import pytest

from maskscope.interop.frames.bitmap import Bitmap


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_a_bitmap_gives_back_every_pixel(share):
    inside = np.random.default_rng(0).random((37, 53)) < share
    bitmap = Bitmap.of(inside)
    assert np.array_equal(bitmap.pixels(), inside)
    assert (bitmap.size, bitmap.is_empty) == ((53, 37), share == 0)


def test_a_bitmap_keeps_only_its_box():
    inside = np.zeros((2160, 3840), bool)
    inside[100:103, 3838:] = True
    bitmap = Bitmap.of(inside)
    assert (bitmap.box, bitmap.cropped().shape) == ((3838, 100, 3840, 103), (3, 2))
    assert len(bitmap.data) < 20
