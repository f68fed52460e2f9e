"""Converts a `Picture` to upright RGBA. The host and the kernel give the same bytes."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Uploader
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames import tone_mapping
from maskscope.interop.frames.colour import Colour
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.sampling import taps

_KERNELS = Path(__file__).with_name("rgba.cu")
_STRIPE_PIXELS = 1 << 16  # temporaries of this size stay in the CPU's cache
_CHROMA_GAIN = 8  # enlarged chroma is a sum of eight samples


class _Coefficients(NamedTuple):
    top: float
    luma_gain: float
    luma_offset: float
    chroma_zero: float
    red_v: float
    green_u: float
    green_v: float
    blue_u: float


@cache
def _coefficients(colour: Colour) -> _Coefficients:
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
    return _Coefficients(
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


def _from_yuv(picture: Picture, colour: Colour) -> HostArray:
    c = _coefficients(colour)
    y_plane, u_plane, v_plane = picture.host_planes
    width, height = size = picture.stored_size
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


def to_rgba(picture: Picture) -> HostArray:
    rgba = _from_yuv(picture, picture.colour) if picture.colour else picture.host_planes[0]
    if picture.is_float:  # fmax turns NaN into 0
        rgba = (np.fmin(np.fmax(rgba, 0), 1) * 255 + 0.5).astype(np.uint8)
    if picture.square_width != rgba.shape[1]:
        t = taps(rgba.shape[1], picture.square_width)
        mixed = rgba[:, t.low] * t.low_weight[:, None] + rgba[:, t.high] * t.high_weight[:, None]
        rgba = (mixed + 0.5).astype(np.uint8)
    orientation = picture.orientation
    pixels = np.ascontiguousarray(rgba).view(np.uint32)[..., 0]
    pixels = pixels.T if orientation.transpose else pixels
    pixels = pixels[:: -1 if orientation.flip_y else 1, :: -1 if orientation.flip_x else 1]
    return np.ascontiguousarray(pixels).view(np.uint8).reshape(*pixels.shape, 4)


def for_model(picture: Picture, rgba: HostArray | None = None) -> HostArray:
    """Returns the model's input pixels: unclamped floats if the picture has them, or else RGBA.

    Pass `rgba` if the picture has been converted already.
    """
    if picture.is_float:
        return picture.host_planes[0]
    return to_rgba(picture) if rgba is None else rgba


class DeviceConverter:
    """Converts a picture on one stream, and first uploads what is on the host."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._uploader, self._table_uploader = Uploader(stream), Uploader(stream)
        self._uploaded: tuple[Picture, list[DeviceArray]] | None = None
        self._tables: tuple[tone_mapping.Tables, DeviceArray] | None = None
        self._floats = DeviceBuffer(stream)
        self._kernel = stream.gpu.kernel(_KERNELS, "to_rgba")

    def convert(self, picture: Picture, rgba: DeviceArray) -> DeviceArray:
        """Fills `rgba`, and returns what `for_model` would, valid until the next call."""
        plane, stream, orientation = picture.planes[0], self._stream, picture.orientation
        colour = picture.colour or Colour()
        tables = 0 if colour.is_displayable else self._tables_for(colour)
        layout = plane.layout if isinstance(plane, DevicePixels) else None
        reading = plane.read_on(stream) if isinstance(plane, DevicePixels) else nullcontext()
        with reading as held:
            planes = held or self._upload(picture)
            shift = layout.shift if held and layout else 0
            first, u, v = planes if picture.colour else planes * 3
            with stream.stage("colour"):
                stream.launch(
                    self._kernel,
                    picture.size,
                    *(rgba, *picture.size, first, u, v, first.strides[1]),
                    *(*picture.stored_size, u.shape[1], u.shape[0]),
                    *(first.strides[0], *u.strides[:2], shift),
                    *(orientation.transpose, orientation.flip_x, orientation.flip_y),
                    *(tables, *_coefficients(colour)),
                )
                if not picture.is_float:
                    return rgba
                floats = self._floats.array(first.shape, first.dtype)
                stream.copy(floats, first)
                return floats

    def _upload(self, picture: Picture) -> list[DeviceArray]:
        # Every hover and click sends the paused picture through again.
        if self._uploaded is None or self._uploaded[0] is not picture:
            self._uploaded = None
            self._uploaded = picture, self._uploader.send(picture.host_planes, "upload")
        return self._uploaded[1]

    def _tables_for(self, colour: Colour) -> DeviceArray:
        tables = tone_mapping.tables(colour.transfer, colour.primaries)
        if self._tables is None or self._tables[0] is not tables:
            self._tables = tables, self._table_uploader.send([np.concatenate(tables, axis=None)])[0]
        return self._tables[1]
