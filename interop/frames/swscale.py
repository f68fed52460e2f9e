"""Converts YUV planes to RGBA with FFmpeg's vector code, where that is close enough to `yuv`'s.

It is more than ten times as fast, but repeats chroma samples in place of interpolating them.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames import yuv
from maskscope.interop.frames.colour import Colour, Matrix

# A smaller picture converts quickly anyway, and the screen would magnify its repeated chroma.
_MIN_PIXELS = 1 << 19
_TOLERANCE = 2  # levels
_BLACK = 16
# FFmpeg's numbers for them.
_MATRICES = {Matrix.BT709: 1, Matrix.BT601: 6, Matrix.SMPTE240: 7, Matrix.BT2020: 9}
_LIMITED_RANGE, _FULL_RANGE = 1, 2


def to_rgba(planes: Sequence[HostArray], colour: Colour) -> HostArray:
    """Converts large 8-bit 4:2:0 and 4:2:2 pictures with FFmpeg, and all others with `yuv`."""
    luma, chroma, _ = planes
    is_plain = colour.bits == 8 and colour.is_displayable and not colour.levels
    if is_plain and luma.size >= _MIN_PIXELS and chroma.shape[1] < luma.shape[1]:
        for lifts in (False, True):
            if _is_close(colour, len(chroma) < len(luma), lifts):
                return _converted(planes, colour, lifts)
    return yuv.to_rgba(planes, colour)


@cache
def _is_close(colour: Colour, is_420: bool, lifts: bool) -> bool:
    """Tries a pattern, since FFmpeg's code for each kind of processor rounds in its own way."""
    random, rows = np.random.default_rng(0), 2 if is_420 else 1
    luma = random.integers(0, 256, (256, 256), np.uint8)
    chroma = random.integers(0, 256, (2, 256 // rows, 128), np.uint8)
    expected = yuv.to_rgba([luma, *chroma.repeat(rows, axis=1).repeat(2, axis=2)], colour)
    found = _converted([luma, *chroma], colour, lifts)
    return bool(np.abs(found.astype(np.int16) - expected).max() <= _TOLERANCE)


def _converted(planes: Sequence[HostArray], colour: Colour, lifts: bool) -> HostArray:
    """With `lifts`, luma is raised by one, because x86's code rounds down by up to three levels."""
    import av  # slow to import, and the library's overlay never needs it

    height, width = planes[0].shape
    format = "yuv420p" if len(planes[1]) < height else "yuv422p"
    # Other sizes would take FFmpeg's general scaler, which is slower and further off.
    frame = av.VideoFrame(width + -width % 16, height + height % 2, format)
    frame.colorspace = _MATRICES[colour.matrix]
    frame.color_range = _FULL_RANGE if colour.full_range else _LIMITED_RANGE
    for samples, plane in zip(planes, frame.planes, strict=True):
        target = np.ndarray(samples.shape, np.uint8, memoryview(plane), 0, (plane.line_size, 1))
        if lifts and samples is planes[0]:  # in place, since fresh pages cost more than the sums
            np.not_equal(samples, _BLACK, out=target.view(bool))
            target += samples
            np.maximum(target, samples, out=target)  # 255 has wrapped around
        else:
            target[...] = samples
    # Starting threads takes longer than they save.
    rgba: HostArray = frame.reformat(format="rgba", threads=1).to_ndarray()
    return rgba[:height, :width]
