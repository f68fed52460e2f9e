"""Upright RGBA, in bytes or floats, to a model's input. Host and kernels give the same bytes."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.buffers import DeviceBuffer, Uploader
from maskscope.interop.stream import Stream
from maskscope.models.description import InputSpec, Layout, Normalisation

_KERNELS = Path(__file__).with_name("preprocess.cu")
_WEIGHT_ONE = 1 << 22  # Pillow's fixed point


def _levels(spec: InputSpec, how: Normalisation) -> HostArray:
    """Channels × 256: the model's value for each byte."""
    mean, std = (np.broadcast_to(values, 3)[:, None] for values in (how.mean, how.std))
    with np.errstate(over="ignore"):
        table: HostArray = ((np.arange(256) * how.scale - mean) / std).astype(spec.dtype)
    return table


def _lines(how: Normalisation) -> HostArray:
    """Channels × 2: gain and offset from a float, whose 1 stands for 255, to the model's value."""
    mean, std = (np.broadcast_to(values, 3) for values in (how.mean, how.std))
    return np.column_stack([255 * how.scale / std, -mean / std]).astype(np.float32)


def _resized_rows(values: HostArray, count: int) -> HostArray:
    table = filter_table(len(values), count)
    total = np.zeros((count, *values.shape[1:]), np.float32)
    for tap, weights in enumerate(table[:, 1:].T):
        rows = np.flatnonzero(weights)  # a zero weight would turn infinity into NaN
        shares = (weights[rows] / _WEIGHT_ONE).astype(np.float32)
        total[rows] += values[table[rows, 0] + tap] * shares[:, None, None]
    return total


def preprocess(rgba: HostArray, spec: InputSpec, how: Normalisation) -> HostArray:
    height, width = rgba.shape[:2]
    tensor = np.empty(spec.shape, spec.dtype)
    planes = tensor[0] if spec.layout == Layout.NCHW else tensor[0].transpose(2, 0, 1)
    if rgba.dtype == np.float32:
        with np.errstate(over="ignore", invalid="ignore"):
            narrowed = _resized_rows(rgba[..., :3].swapaxes(0, 1), spec.size[0])
            rgb = _resized_rows(narrowed.swapaxes(0, 1), spec.size[1])
            for channel, (gain, offset) in enumerate(_lines(how)):
                planes[channel] = rgb[..., 2 - channel if how.bgr else channel] * gain + offset
        return tensor
    # As RGBX, Pillow neither copies the pixels nor weights them by alpha.
    image = Image.frombuffer("RGBX", (width, height), rgba, "raw", "RGBX", 0, 1)
    resized = np.asarray(image.resize(spec.size, Image.Resampling.BILINEAR))
    for channel, levels in enumerate(_levels(spec, how)):
        planes[channel] = levels.take(resized[..., 2 - channel if how.bgr else channel])
    return tensor


def filter_table(source_size: int, target_size: int) -> HostArray:
    """A row for each target sample: its first source sample, then the antialiasing weights."""
    scale = source_size / target_size
    reach = max(scale, 1.0)
    centre = (np.arange(target_size) + 0.5) * scale
    first = np.maximum((centre - reach + 0.5).astype(int), 0)
    at = first[:, None] + np.arange(2 * math.ceil(reach) + 1)
    weights = np.maximum(1 - np.abs((at - centre[:, None] + 0.5) * (1 / reach)), 0)
    weights[at >= source_size] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    return np.column_stack([first, weights * _WEIGHT_ONE + 0.5]).astype(np.int32)


class DevicePreprocessor:
    """`tensor` keeps its address, so a CUDA graph can read it. It may have any strides."""

    def __init__(
        self, stream: Stream, spec: InputSpec, how: Normalisation, tensor: DeviceArray | None = None
    ) -> None:
        self.tensor = tensor or DeviceBuffer(stream).array(spec.shape, spec.dtype)
        is_nchw = spec.layout == Layout.NCHW
        self._nchw = self.tensor if is_nchw else self.tensor.transpose(0, 3, 1, 2)
        self._stream, self._spec, self._how = stream, spec, how
        self._across = stream.gpu.kernel(_KERNELS, "resize_across")
        self._down = stream.gpu.kernel(_KERNELS, "resize_down_to_tensor")
        self._narrowed = DeviceBuffer(stream)
        self._uploader = Uploader(stream)
        self._tables: list[DeviceArray] = []
        self._tables_for: object = None

    def run(self, rgba: DeviceArray) -> None:
        source_height, source_width = rgba.shape[:2]
        (width, height), is_float = self._spec.size, rgba.dtype == np.float32
        if self._tables_for != (rgba.shape, rgba.dtype):
            filters = filter_table(source_width, width), filter_table(source_height, height)
            values = _lines(self._how) if is_float else _levels(self._spec, self._how)
            self._tables = self._uploader.send([*filters, values])
            self._tables_for = rgba.shape, rgba.dtype
        columns, rows, levels = self._tables
        narrowed = self._narrowed.array((source_height, width, 4), rgba.dtype)
        nchw = self._nchw
        with self._stream.stage("preprocess"):
            self._stream.launch(
                self._across,
                (width, source_height),
                is_float,
                *(rgba, source_width, source_height, columns, columns.shape[1], narrowed, width),
            )
            self._stream.launch(
                self._down,
                (width, height),
                is_float,
                *(narrowed, source_height, rows, rows.shape[1], width, height),
                *(levels, self._how.bgr, nchw),
                *(*nchw.strides[1:], nchw.dtype.itemsize),
            )
