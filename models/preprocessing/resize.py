"""Resizes exactly as Pillow and OpenCV do, and makes the filter tables that the kernels use."""

import math

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.preprocessing.input_spec import Resize

_WEIGHT_ONE = 1 << 22  # Pillow's fixed point
_OPENCV_ONE = 1 << 11


def _cubic(distance: HostArray) -> HostArray:
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def filter_table(source_size: int, target_size: int, how: Resize) -> HostArray:
    """Returns a row for each target sample: its first source sample, then the weights."""
    scale = source_size / target_size
    width = 1.0 if how == Resize.OPENCV else max(scale, 1.0)
    reach = width * (2 if how == Resize.BICUBIC else 1)
    centre = (np.arange(target_size) + 0.5) * scale
    first = np.maximum((centre - reach + 0.5).astype(int), 0)
    at = first[:, None] + np.arange(2 * math.ceil(reach) + 1)
    distance = np.abs((at - centre[:, None] + 0.5) * (1 / width))
    weights = _cubic(distance) if how == Resize.BICUBIC else np.maximum(1 - distance, 0)
    weights[at >= source_size] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    rounded = weights * _WEIGHT_ONE + np.copysign(0.5, weights)
    return np.column_stack([first, rounded]).astype(np.int32)


def opencv_table(source_size: int, target_size: int, across: bool) -> HostArray:
    """Returns a row for each target sample: two source samples, then their weights."""
    scale = 1 / (target_size / source_size)
    position = ((np.arange(target_size) + 0.5) * scale - 0.5).astype(np.float32)
    low = np.floor(position)
    share = position - low
    if across:  # vertically, OpenCV weights the edge row twice, which rounds differently
        share[(low < 0) | (low >= source_size - 1)] = 0
    samples = np.column_stack([low, low + 1]).clip(0, source_size - 1)
    weights = np.rint(np.column_stack([1 - share, share]) * _OPENCV_ONE)
    return np.hstack([samples, weights]).astype(np.int32)


def _as_opencv(pixels: HostArray, size: tuple[int, int]) -> HostArray:
    left, right, *across = opencv_table(pixels.shape[1], size[0], across=True).T
    above, below, *down = opencv_table(pixels.shape[0], size[1], across=False).T
    total = np.full((size[1], size[0], 4), 2, np.int32)
    for rows, weight in zip((pixels[above], pixels[below]), down, strict=True):
        blend = rows[:, left] * across[0][:, None] + rows[:, right] * across[1][:, None]
        total += (blend >> 4) * weight[:, None, None] >> 16
    return (total >> 2).astype(np.uint8)


def _resized_rows(values: HostArray, count: int, how: Resize) -> HostArray:
    table = filter_table(len(values), count, how)
    total = np.zeros((count, *values.shape[1:]), np.float32)
    for tap, weights in enumerate(table[:, 1:].T):
        rows = np.flatnonzero(weights)  # a zero weight would turn infinity into NaN
        shares = (weights[rows] / _WEIGHT_ONE).astype(np.float32)
        total[rows] += values[table[rows, 0] + tap] * shares[:, None, None]
    return total


def resized(rgba: HostArray, size: tuple[int, int], how: Resize) -> HostArray:
    """Resizes byte or float RGBA. The fourth channel of the result is undefined."""
    if rgba.dtype == np.float32:
        narrowed = _resized_rows(rgba.swapaxes(0, 1), size[0], how)
        return _resized_rows(narrowed.swapaxes(0, 1), size[1], how)
    if how == Resize.OPENCV:
        return _as_opencv(rgba, size)
    # As RGBX, Pillow neither copies the pixels nor weights them by alpha.
    packed = np.ascontiguousarray(rgba)
    image = Image.frombuffer("RGBX", (rgba.shape[1], rgba.shape[0]), packed, "raw", "RGBX", 0, 1)
    cubic = how == Resize.BICUBIC
    return np.asarray(image.resize(size, Image.Resampling["BICUBIC" if cubic else "BILINEAR"]))
