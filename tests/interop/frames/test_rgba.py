import itertools
from fractions import Fraction

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.frames.colour import Colour, Matrix, Primaries, Transfer
from maskscope.interop.frames.picture import Orientation, Picture
from maskscope.interop.frames.rgba import DeviceConverter, for_model, to_rgba
from maskscope.interop.system.errors import InputError
from support.device import to_host
from support.scores import wild_floats


@pytest.mark.parametrize(
    ("colour", "yuv", "rgb"),
    [
        (Colour(Matrix.BT601), (81, 90, 240), (255, 0, 0)),
        (Colour(Matrix.BT709), (63, 102, 240), (255, 0, 0)),
        (Colour(Matrix.BT709), (173, 42, 26), (0, 255, 0)),
        (Colour(Matrix.BT709), (16, 128, 128), (0, 0, 0)),
        (Colour(Matrix.BT601, full_range=True), (16, 128, 128), (16, 16, 16)),
        (Colour(Matrix.BT601, full_range=True), (29, 255, 107), (0, 0, 255)),
        (Colour(Matrix.BT2020, bits=10), (294, 387, 960), (255, 0, 0)),
        (Colour(Matrix.BT2020, bits=10), (940, 512, 512), (255, 255, 255)),
    ],
)
def test_the_standards_colour_bars_come_out_right(colour, yuv, rgb):
    dtype = np.uint8 if colour.bits == 8 else np.uint16
    rgba = to_rgba(Picture(tuple(np.full((2, 2), value, dtype) for value in yuv), colour))
    assert np.abs(rgba - np.array([*rgb, 255])).max() <= 1


def test_a_turned_picture_with_wide_pixels_is_upright_and_square():
    rgba = np.zeros((2, 4, 4), np.uint8)
    rgba[0, :2] = 255
    picture = Picture((rgba,), None, Orientation(transpose=True, flip_x=True), Fraction(2))
    upright = to_rgba(picture)[..., 0]
    assert picture.size == (2, 8)
    assert upright[:, 1].tolist() == [255, 255, 255, 191, 64, 0, 0, 0]
    assert not upright[:, 0].any()


def test_a_picture_past_the_limit_is_refused():
    with pytest.raises(InputError, match="16385×1 is past the limit"):
        Picture((np.zeros((1, 16385, 4), np.uint8),))


def random_pictures():
    random = np.random.default_rng(0)
    for turn, bits, halved in itertools.product(
        itertools.product((False, True), repeat=3), (None, 8, 10), ((1, 1), (2, 1), (2, 2), (1, 2))
    ):
        width, height = random.integers(1, 90, 2).tolist()
        aspect = Fraction(*random.integers(2, 5, 2).tolist())
        if bits is None:
            rgba = random.integers(0, 256, (height, width, 4), np.uint8)
            rgba[..., 3] = 255
            yield Picture((rgba,), None, Orientation(*turn), aspect)
            yield Picture((wild_floats((width, height)),))
            continue
        chroma = -(-height // halved[1]), -(-width // halved[0])
        dtype = np.uint8 if bits == 8 else np.uint16
        planes = tuple(
            random.integers(0, 1 << bits, (rows, columns + 7), dtype)[:, :columns]
            for rows, columns in ((height, width), chroma, chroma)
        )
        light = random.choice(list(Transfer)), random.choice(list(Primaries))
        colour = Colour(list(Matrix)[width % 3], bool(height % 2), bits, *light)
        yield Picture(planes, colour, Orientation(*turn), aspect)


def test_every_kind_of_picture_becomes_opaque_rgba_of_its_size():
    for picture in random_pictures():
        rgba = to_rgba(picture)
        assert rgba.shape == (*picture.size[::-1], 4)
        assert rgba[..., 3].min() == 255


def test_the_kernel_gives_the_same_bytes(stream):
    converter, buffer = DeviceConverter(stream), DeviceBuffer(stream)
    for picture in random_pictures():
        rgba = buffer.array((*picture.size[::-1], 4), np.uint8)
        seen = converter.convert(picture, rgba)
        assert np.array_equal(to_host(stream, rgba), to_rgba(picture))
        assert np.array_equal(to_host(stream, seen), for_model(picture), equal_nan=True)
