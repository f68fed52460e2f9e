"""Converts a caller's pixels, in any memory layout, to the opaque RGBA plane of a `Picture`."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.stream import Argument, Stream

_KERNELS = Path(__file__).with_name("upright.cu")
_HUGE = 1e9  # a larger value would overflow in a model, so it counts as infinite


def plane_dtype(pixels: DTypeLike) -> DTypeLike:
    return np.uint8 if pixels == np.uint8 else np.float32


def plane_shape(pixels_hwc: Array) -> tuple[int, ...]:
    return *pixels_hwc.shape[:2], 4


def upright(pixels_hwc: HostArray, flip: bool = False, bgr: bool = False) -> HostArray:
    """Copies the pixels. NaN and −∞ become 0, and ∞ 1, or they would spread to a model's state."""
    is_bytes = pixels_hwc.dtype == np.uint8
    plane = np.full(plane_shape(pixels_hwc), 255 if is_bytes else 1, plane_dtype(pixels_hwc.dtype))
    plane[..., :3] = pixels_hwc[:: -1 if flip else 1, :, :3][..., :: -1 if bgr else 1]
    if not (is_bytes or -_HUGE <= plane.min() <= plane.max() <= _HUGE):
        np.copyto(plane, plane > 0, where=~(np.abs(plane) <= _HUGE))
    return plane


class DeviceUpright:
    def __init__(self, stream: Stream, flip: bool = False, bgr: bool = False) -> None:
        self._stream, self._options = stream, (flip, bgr)
        self._kernel = stream.gpu.kernel(_KERNELS, "upright")

    def fill(self, plane: DeviceArray, pixels_hwc: DeviceArray) -> None:
        height, width, _ = pixels_hwc.shape
        source: tuple[Argument, ...] = pixels_hwc, *pixels_hwc.strides, pixels_hwc.dtype.itemsize
        self._stream.launch(
            self._kernel, (width, height), plane, width, height, *source, *self._options
        )
