"""Converts YUV planes to RGBA with NumPy, to the same bytes as the kernel in rgba.cu."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames import tone_mapping
from maskscope.interop.frames.colour import Colour

_STRIPE_PIXELS = 1 << 16  # temporaries of this size stay in the CPU's cache
_CHROMA_GAIN = 8  # enlarged chroma is a sum of eight samples


class Coefficients(NamedTuple):
    top: float
    luma_gain: float
    luma_offset: float
    chroma_zero: float
    red_v: float
    green_u: float
    green_v: float
    blue_u: float


@cache
def coefficients(colour: Colour) -> Coefficients:
    red, blue = colour.matrix.value
    green, unit = 1 - red - blue, 2 ** (colour.bits - 8)
    black: float
    luma_span: float
    chroma_span: float
    if colour.full_range:
        black, luma_span, chroma_span = 0, 2**colour.bits - 1, 2**colour.bits - 1
    else:
        black, luma_span, chroma_span = 16 * unit, 219 * unit, 224 * unit
    if colour.levels:
        black, white = colour.levels
        luma_span, chroma_span = white - black, chroma_span * (white - black) / luma_span
    top = 255.0 if colour.is_displayable else float(tone_mapping.TOP)
    luma, chroma = top / luma_span, 2 * top / chroma_span / _CHROMA_GAIN
    return Coefficients(
        top=top,
        luma_gain=luma,
        luma_offset=0.5 - black * luma,  # the half makes truncation round
        chroma_zero=128.0 * unit * _CHROMA_GAIN,
        red_v=chroma * (1 - red),
        green_u=-chroma * blue * (1 - blue) / green,
        green_v=-chroma * red * (1 - red) / green,
        blue_u=chroma * (1 - blue),
    )


def _upsample_chroma(chroma: HostArray, rows: HostArray, size: tuple[int, int]) -> HostArray:
    """Upsamples chroma bilinearly, with MPEG's siting: on even columns, and between rows."""
    width, height = size
    if len(chroma) == height:
        tall = chroma[rows] * np.float32(4)
    else:
        other = (rows // 2 + rows % 2 * 2 - 1).clip(0, len(chroma) - 1)
        tall = chroma[rows // 2] * np.float32(3) + chroma[other]
    if tall.shape[1] == width:
        return np.add(tall, tall)
    wide = np.empty((len(rows), 2 * tall.shape[1]), np.float32)
    np.add(tall, tall, out=wide[:, ::2])
    np.add(tall[:, :-1], tall[:, 1:], out=wide[:, 1:-1:2])
    wide[:, -1] = wide[:, -2]
    return wide[:, :width]


def to_rgba(planes: Sequence[HostArray], colour: Colour) -> HostArray:
    c = coefficients(colour)
    y_plane, u_plane, v_plane = planes
    width, height = size = y_plane.shape[::-1]
    rgba = np.full((height, width, 4), 255, np.uint8)
    step = max(1, _STRIPE_PIXELS // width)
    for top in range(0, height, step):
        rows = np.arange(top, min(top + step, height))
        luma = y_plane[top : top + step] * np.float32(c.luma_gain) + c.luma_offset
        u = _upsample_chroma(u_plane, rows, size) - c.chroma_zero
        v = _upsample_chroma(v_plane, rows, size) - c.chroma_zero
        rgb = [v * c.red_v, u * c.green_u + v * c.green_v, u * c.blue_u]
        for tint in rgb:
            tint += luma
            tint.clip(0, c.top, out=tint)
        if not colour.is_displayable:
            rgb = tone_mapping.for_screen(
                rgb, tone_mapping.tables(colour.transfer, colour.primaries)
            )
        for channel, levels in enumerate(rgb):
            rgba[top : top + step, :, channel] = levels
    return rgba
