"""Converts a `Picture` to upright RGBA, on the host or with a kernel."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Uploader
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames import swscale, tone_mapping, yuv
from maskscope.interop.frames.colour import Colour
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.sampling import taps

_KERNELS = Path(__file__).with_name("rgba.cu")


def to_rgba(picture: Picture) -> HostArray:
    """Returns the same bytes as the kernel."""
    return _converted(picture, yuv.to_rgba)


def quick_rgba(picture: Picture) -> HostArray:
    """Returns what the host backends show: within two levels of `to_rgba` on smooth areas."""
    return _converted(picture, swscale.to_rgba)


def _converted(
    picture: Picture, from_yuv: Callable[[Sequence[HostArray], Colour], HostArray]
) -> HostArray:
    planes = picture.host_planes
    rgba = from_yuv(planes, picture.colour) if picture.colour else planes[0]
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
    return quick_rgba(picture) if rgba is None else rgba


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
        """Fills `rgba`, and returns it, or the picture's floats, valid until the next call."""
        plane, stream, orientation = picture.planes[0], self._stream, picture.orientation
        colour = picture.colour or Colour()
        tables = 0 if colour.is_displayable else self._tables_for(colour)
        layout = plane.layout if isinstance(plane, DevicePixels) else None
        reading = plane.read_on(stream) if isinstance(plane, DevicePixels) else nullcontext()
        with reading as held:
            planes = held or self._upload(picture)
            shift = layout.shift if held and layout else 0
            first, u, v = planes if picture.colour else [planes[0]] * 3
            with stream.stage("colour"):
                stream.launch(
                    self._kernel,
                    picture.size,
                    *(rgba, *picture.size, first, u, v, first.strides[1]),
                    *(*picture.stored_size, u.shape[1], u.shape[0]),
                    *(first.strides[0], *u.strides[:2], shift),
                    *(orientation.transpose, orientation.flip_x, orientation.flip_y),
                    *(tables, *yuv.coefficients(colour)),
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
