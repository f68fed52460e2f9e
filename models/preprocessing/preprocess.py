"""Converts upright byte or float RGBA to a model's input, alike on host and GPU."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Uploader
from maskscope.interop.cuda.stream import Argument, Stream
from maskscope.models.preprocessing.input_spec import InputSpec, Preprocessing, Resize
from maskscope.models.preprocessing.resize import filter_table, opencv_table, resized

_KERNELS = Path(__file__).with_name("preprocess.cu")
_FILTERED_BYTES, _FLOATS, _OPENCV_BYTES = range(3)
_STRIPE_PIXELS = 1 << 17
_GREY = np.array([19595, 38470, 7471], np.float32) / 65536  # Pillow's weights


def levels(spec: InputSpec, how: Preprocessing) -> HostArray:
    """Returns a channels × 256 table of the model's input value for each byte."""
    mean, std = np.array(how.per_channel(spec.channels))[..., None]
    with np.errstate(over="ignore"):
        table: HostArray = ((np.arange(256) * how.scale - mean) / std).astype(spec.dtype)
    return table


def _gain_and_offset(spec: InputSpec, how: Preprocessing) -> HostArray:
    """Returns each channel's gain and offset from a float pixel (1 is white) to the input value."""
    mean, std = np.array(how.per_channel(spec.channels))
    return np.column_stack([255 * how.scale / std, -mean / std]).astype(np.float32)


def _grey(rgba: HostArray) -> HostArray:
    """Returns the grey, as H×W×1."""
    if rgba.dtype == np.float32:
        return np.asarray(sum(rgba[..., n, None] * _GREY[n] for n in range(3)))
    return np.asarray(Image.fromarray(rgba).convert("L"))[..., None]


def _as_bytes(floats: HostArray, white: float) -> HostArray:
    """Rounds floats from 0 to `white` to bytes. NaN becomes 0, through fmax."""
    rounded: HostArray = np.fmin(np.fmax(floats * np.float32(255 / white), 0), 255) + 0.5
    return rounded.astype(np.uint8)


def _look_up(table: HostArray, plane: HostArray, out: HostArray) -> None:
    """Goes by stripes, because `take` first widens its indices to eight bytes each."""
    step = max(1, _STRIPE_PIXELS // plane.shape[1])
    for top in range(0, len(plane), step):
        # In its default mode it would write to a copy first.
        table.take(plane[top : top + step], out=out[top : top + step], mode="wrap")


def fitted(rgba: HostArray, spec: InputSpec, how: Preprocessing) -> HostArray:
    """Crops, resizes and pads to RGBA in the model's channel order, without normalising."""
    x, y = how.place((rgba.shape[1], rgba.shape[0]), spec.size)
    part, is_float = rgba[y.pixels, x.pixels], rgba.dtype == np.float32
    with np.errstate(over="ignore", invalid="ignore"):
        part = _grey(part) if spec.channels < 3 else part
        content = resized(part, (x.content, y.content), how.resize)
    pixels = np.full((*spec.size[::-1], 4), how.pad / 255 if is_float else how.pad, rgba.dtype)
    pixels[y.cells(y.whole), x.cells(x.whole)] = content
    if how.bgr:
        pixels[..., [0, 2]] = pixels[..., [2, 0]]
    pixels[..., 3] = 1 if is_float else 255
    return pixels


def input_preview(pixels: HostArray) -> HostArray:
    """Converts the result of `fitted` to bytes for display."""
    return _as_bytes(pixels, 1) if pixels.dtype == np.float32 else pixels


def normalised(pixels: HostArray, spec: InputSpec, how: Preprocessing) -> HostArray:
    """Converts the result of `fitted` to the model's input tensor."""
    tensor = np.empty(spec.shape, spec.dtype)
    axes = "".join(axis for axis in "NC" if axis not in spec.layout) + spec.layout
    nchw = np.einsum(f"{axes}->NCHW", tensor.reshape((1,) * (4 - tensor.ndim) + tensor.shape))
    is_float = pixels.dtype == np.float32
    if is_float and spec.brightest < np.inf:
        pixels = pixels.clip(-spec.brightest, spec.brightest)
    for channel, table in enumerate(_gain_and_offset(spec, how) if is_float else levels(spec, how)):
        plane = pixels[..., 3 if (channel, spec.channels) == (1, 2) else channel]
        if is_float:
            with np.errstate(over="ignore", invalid="ignore"):
                values = plane * table[0] + table[1]
                nchw[0, channel] = _as_bytes(values, 255) if spec.dtype == np.uint8 else values
        else:
            _look_up(table, plane, nchw[0, channel])
    nchw[1:] = nchw[0]
    return tensor


def preprocess(rgba: HostArray, spec: InputSpec, how: Preprocessing) -> HostArray:
    return normalised(fitted(rgba, spec, how), spec, how)


@dataclass(frozen=True)
class HostPreprocessor:
    """Preprocesses on any thread. Two are equal if they do the same."""

    spec: InputSpec
    how: Preprocessing

    def __call__(self, rgba: HostArray) -> tuple[HostArray, HostArray]:
        """Returns the tensor, and the result of `fitted` that it was made from."""
        pixels = fitted(rgba, self.spec, self.how)
        return normalised(pixels, self.spec, self.how), pixels


class DevicePreprocessor:
    """Preprocesses on the GPU into `tensor`, which may have any strides.

    The tensor keeps its address, so a CUDA graph can read it.
    """

    def __init__(
        self, stream: Stream, spec: InputSpec, how: Preprocessing, tensor: DeviceArray | None = None
    ) -> None:
        self.tensor = tensor or DeviceBuffer(stream).array(spec.shape, spec.dtype)
        self.how = how  # may change between runs
        self._stream, self._spec = stream, spec
        self._across = stream.gpu.kernel(_KERNELS, "resize_across")
        self._down = stream.gpu.kernel(_KERNELS, "resize_down_to_tensor")
        self._narrowed = DeviceBuffer(stream)
        self._uploader = Uploader(stream)
        self._planned_for: object = None

    def _plan(self, rgba: DeviceArray) -> None:
        spec, how, pitch = self._spec, self.how, rgba.shape[1]
        x, y = how.place((pitch, rgba.shape[0]), spec.size)
        is_float = rgba.dtype == np.float32
        mode = _OPENCV_BYTES if how.resize == Resize.OPENCV else _FILTERED_BYTES
        mode = _FLOATS if is_float else mode
        if mode == _OPENCV_BYTES:
            filters = [opencv_table(s.length, s.content, across=s is x) for s in (x, y)]
        else:
            filters = [filter_table(s.length, s.content, how.resize) for s in (x, y)]
        table = _gain_and_offset(spec, how) if is_float else levels(spec, how)
        columns, rows, normalisation = self._uploader.send([*filters, table])
        narrowed = self._narrowed.array((y.length, x.content, 4), rgba.dtype)
        strides = dict(zip(spec.layout, self.tensor.strides, strict=True))
        self._narrowing = None if mode == _OPENCV_BYTES else (x.content, y.length)
        self._common: tuple[Argument, ...] = (
            *(mode, y.start * pitch + x.start, pitch, x.length, y.length, spec.channels),
            *(columns, columns.shape[1], narrowed, x.content),
        )
        self._rest: tuple[Argument, ...] = (
            *(rows, rows.shape[1], y.content, x.offset, y.offset, *spec.size, how.pad),
            *(float(spec.brightest), normalisation, how.bgr, self.tensor, spec.batch),
            *(strides.get(axis, 0) for axis in "NCHW"),
            spec.dtype.itemsize,
        )

    def run(self, rgba: DeviceArray, seen: DeviceArray | None = None) -> None:
        """Fills `tensor` from `rgba`, and `seen` with what `input_preview` would return."""
        if self._planned_for != (key := (rgba.shape, rgba.dtype, self.how)):
            self._planned_for = None
            self._plan(rgba)
            self._planned_for = key
        stream, common = self._stream, self._common
        with stream.stage("preprocess"):
            if self._narrowing:
                stream.launch(self._across, self._narrowing, rgba, *common)
            target = 0 if seen is None else seen
            stream.launch(self._down, self._spec.size, rgba, *common, *self._rest, target)
