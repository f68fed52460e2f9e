from fractions import Fraction

import numpy as np
import pytest

from maskscope.interop.frames import swscale
from maskscope.interop.frames.colour import Colour, Matrix, Primaries, Transfer
from maskscope.interop.frames.picture import Orientation, Picture
from maskscope.interop.frames.rgba import for_model, quick_rgba, to_rgba

HD = 1280, 720


def planes_of(make, size=HD, halved=(2, 2)):
    """`make` gets a plane's number, and the columns and rows of its samples in the picture."""
    return tuple(
        np.asarray(make(n, *np.meshgrid(*map(np.arange, (0, 0), size, steps))))
        for n, steps in enumerate([(1, 1), halved, halved])
    )


def ramps(plane, x, y):
    levels = (x + y) / 13, 60 + x / 16, 200 - y / 16
    return levels[plane].astype(np.uint8)


def noise(_, x, y):
    return np.random.default_rng(x.size).integers(0, 256, x.shape, np.uint8)


def apart(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(np.int16) - second).max()


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", Matrix)
def test_every_colour_is_within_two_levels_of_the_kernels(matrix, full_range):
    colour = Colour(matrix, full_range)
    chroma = np.indices((256, 256), np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    luma = np.tile(np.arange(256, dtype=np.uint8).reshape(16, 16), (256, 256))
    whole = chroma.repeat(2, axis=1).repeat(2, axis=2)
    found = quick_rgba(Picture((luma, *chroma), colour))
    assert apart(found, to_rgba(Picture((luma, *whole), colour))) <= 2


@pytest.mark.parametrize("halved", [(2, 2), (2, 1)])
@pytest.mark.parametrize("size", [HD, (1920, 1080), (1080, 1350), (1001, 701)], ids=str)
@pytest.mark.parametrize("full_range", [False, True])
def test_ramps_of_any_size_are_within_two_levels_of_the_kernels(full_range, size, halved):
    picture = Picture(planes_of(ramps, size, halved), Colour(full_range=full_range))
    rgba = quick_rgba(picture)
    assert 0 < apart(rgba, to_rgba(picture)) <= 2
    assert (rgba.flags.c_contiguous, rgba[..., 3].min()) == (True, 255)
    assert np.array_equal(for_model(picture), rgba)


def test_a_turned_picture_with_wide_pixels_and_strided_planes_is_as_close():
    planes = tuple(plane.repeat(2, axis=1)[::-1, ::2] for plane in planes_of(ramps))
    picture = Picture(planes, Colour(), Orientation(True, True), Fraction(4, 3))
    assert 0 < apart(quick_rgba(picture), to_rgba(picture)) <= 2


@pytest.mark.parametrize(("luma", "level"), [(0, 0), (16, 0), (235, 255), (255, 255)])
def test_black_stays_black_and_white_white(luma, level):
    planes = planes_of(lambda n, x, _: np.full(x.shape, 128 if n else luma, np.uint8))
    assert np.all(quick_rgba(Picture(planes, Colour()))[..., :3] == level)


@pytest.mark.parametrize(
    ("colour", "size", "halved"),
    [
        (Colour(), (960, 540), (2, 2)),
        (Colour(), HD, (1, 1)),
        (Colour(), HD, (1, 2)),
        (Colour(bits=10), HD, (2, 2)),
        (Colour(transfer=Transfer.HLG), HD, (2, 2)),
        (Colour(primaries=Primaries.P3), HD, (2, 2)),
        (Colour(levels=(40, 90)), HD, (2, 2)),
    ],
)
def test_all_other_pictures_get_the_kernels_bytes(colour, size, halved):
    dtype = np.uint8 if colour.bits == 8 else np.uint16
    picture = Picture(tuple(p.astype(dtype) for p in planes_of(noise, size, halved)), colour)
    assert np.array_equal(quick_rgba(picture), to_rgba(picture))


def test_an_ffmpeg_that_is_further_off_is_not_used(monkeypatch):
    plain, picture = swscale._converted, Picture(planes_of(noise), Colour())
    monkeypatch.setattr(swscale, "_converted", lambda *given: plain(*given) & 0xFC)
    monkeypatch.setattr(swscale, "_is_close", swscale._is_close.__wrapped__)
    assert np.array_equal(quick_rgba(picture), to_rgba(picture))
