"""The one conversion of a `Picture` to upright RGBA. Host and kernel give the same bytes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.buffers import Uploader
from maskscope.interop.picture import Colour, Picture
from maskscope.interop.sampling import taps
from maskscope.interop.stream import Stream

_KERNELS = Path(__file__).with_name("rgba.cu")
_STRIPE_PIXELS = 1 << 16  # temporaries of this size stay in the CPU's cache
_CHROMA_GAIN = 8  # enlarged chroma is a sum of eight samples


class _Coefficients(NamedTuple):
    luma_gain: float
    luma_offset: float
    chroma_zero: float
    red_v: float
    green_u: float
    green_v: float
    blue_u: float


def _coefficients(colour: Colour) -> _Coefficients:
    red, blue = colour.matrix.value
    green, unit = 1 - red - blue, 2 ** (colour.bits - 8)
    if colour.full_range:
        black, luma_span, chroma_span = 0, 2**colour.bits - 1, 2**colour.bits - 1
    else:
        black, luma_span, chroma_span = 16 * unit, 219 * unit, 224 * unit
    luma, chroma = 255 / luma_span, 2 * 255 / chroma_span / _CHROMA_GAIN
    return _Coefficients(
        luma_gain=luma,
        luma_offset=0.5 - black * luma,  # the half makes truncation round
        chroma_zero=128.0 * unit * _CHROMA_GAIN,
        red_v=chroma * (1 - red),
        green_u=-chroma * blue * (1 - blue) / green,
        green_v=-chroma * red * (1 - red) / green,
        blue_u=chroma * (1 - blue),
    )


def _enlarged(chroma: HostArray, rows: HostArray, size: tuple[int, int]) -> HostArray:
    """Bilinear, with MPEG's siting: on even columns, and between rows."""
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


def _from_yuv(picture: Picture, colour: Colour) -> HostArray:
    c = _coefficients(colour)
    y_plane, u_plane, v_plane = picture.planes
    width, height = size = picture.stored_size
    rgba = np.full((height, width, 4), 255, np.uint8)
    step = max(1, _STRIPE_PIXELS // width)
    for top in range(0, height, step):
        rows = np.arange(top, min(top + step, height))
        luma = y_plane[top : top + step] * np.float32(c.luma_gain) + c.luma_offset
        u = _enlarged(u_plane, rows, size) - c.chroma_zero
        v = _enlarged(v_plane, rows, size) - c.chroma_zero
        for channel, tint in enumerate((v * c.red_v, u * c.green_u + v * c.green_v, u * c.blue_u)):
            tint += luma
            rgba[top : top + step, :, channel] = tint.clip(0, 255, out=tint)
    return rgba


def to_rgba(picture: Picture) -> HostArray:
    rgba = _from_yuv(picture, picture.colour) if picture.colour else picture.planes[0]
    if picture.square_width != rgba.shape[1]:
        t = taps(rgba.shape[1], picture.square_width)
        mixed = rgba[:, t.low] * t.low_weight[:, None] + rgba[:, t.high] * t.high_weight[:, None]
        rgba = (mixed + 0.5).astype(np.uint8)
    turn = picture.orientation
    pixels = np.ascontiguousarray(rgba).view(np.uint32)[..., 0]
    pixels = pixels.T if turn.transpose else pixels
    pixels = pixels[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1]
    return np.ascontiguousarray(pixels).view(np.uint8).reshape(*pixels.shape, 4)


class DeviceConverter:
    """Uploads a picture's planes and converts them, on one stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._uploader = Uploader(stream)
        self._kernel = stream.gpu.kernel(_KERNELS, "to_rgba")

    def convert(self, picture: Picture, rgba: DeviceArray) -> None:
        planes = self._uploader.send(picture.planes, "upload")
        first, u, v = planes if picture.colour else planes * 3
        turn = picture.orientation
        with self._stream.stage("colour"):
            self._stream.launch(
                self._kernel,
                picture.size,
                *(rgba, *picture.size),
                *(first, u, v, first.dtype.itemsize if picture.colour else 4),
                *(*picture.stored_size, u.shape[1], u.shape[0]),
                *(turn.transpose, turn.flip_x, turn.flip_y),
                *_coefficients(picture.colour or Colour()),
            )
