"""Resizes exactly as Pillow and OpenCV do, and makes the filter tables that the kernels use."""

import math

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.preprocessing.input_spec import Resize

_WEIGHT_ONE = 1 << 22  # Pillow's fixed point
_OPENCV_ONE = 1 << 11
# Stripes of these sizes stay in the CPU's cache, and need no fresh pages from the system.
_PILLOW_PIXELS, _OPENCV_PIXELS = 1 << 18, 1 << 15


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
    channels = pixels.shape[2]
    # With a weight for each byte, NumPy's inner loop runs along a row and not just over a pixel.
    across = [weights.repeat(channels).reshape(-1, channels) for weights in across]
    result = np.empty((size[1], size[0], channels), np.uint8)
    step = max(1, _OPENCV_PIXELS // size[0])
    for stripe in (slice(top, top + step) for top in range(0, size[1], step)):
        total = np.full(result[stripe].shape, 2, np.int32)
        for rows, weight in zip((pixels[above[stripe]], pixels[below[stripe]]), down, strict=True):
            blend = rows.take(left, axis=1) * across[0] + rows.take(right, axis=1) * across[1]
            total += (blend >> 4) * weight[stripe, None, None] >> 16
        result[stripe] = total >> 2
    return result


def _with_pillow(pixels: HostArray, size: tuple[int, int], how: Resize) -> HostArray:
    height, width, channels = pixels.shape
    mode, layout = ("L", "L") if channels == 1 else ("RGB", "RGBX")
    method = Image.Resampling["BICUBIC" if how == Resize.BICUBIC else "BILINEAR"]

    def image_of(rows: HostArray) -> Image.Image:
        """Copies them, which costs less than filtering a fourth channel would."""
        packed = np.ascontiguousarray(rows).data
        return Image.frombytes(mode, (width, len(rows)), packed, "raw", layout)

    if height - size[1] > max(0, width - size[0]):  # Pillow 13 may then resize vertically first
        image = image_of(pixels)
    else:  # its horizontal pass, in stripes
        image, step = Image.new(mode, (size[0], height), None), max(1, _PILLOW_PIXELS // width)
        for top in range(0, height, step):
            stripe = image_of(pixels[top : top + step])
            image.paste(stripe.resize((size[0], stripe.height), method), (0, top))
    packed = image.resize(size, method).tobytes("raw", layout)
    return np.frombuffer(packed, np.uint8).reshape(size[1], size[0], channels)


def _resized_rows(values: HostArray, count: int, how: Resize) -> HostArray:
    table = filter_table(len(values), count, how)
    total = np.zeros((count, *values.shape[1:]), np.float32)
    for tap, weights in enumerate(table[:, 1:].T):
        rows = np.flatnonzero(weights)  # a zero weight would turn infinity into NaN
        shares = (weights[rows] / _WEIGHT_ONE).astype(np.float32)
        total[rows] += values[table[rows, 0] + tap] * shares[:, None, None]
    return total


def resized(pixels: HostArray, size: tuple[int, int], how: Resize) -> HostArray:
    """Resizes bytes or floats of one or four channels. The result's fourth is undefined."""
    if pixels.dtype == np.float32:
        narrowed = _resized_rows(pixels.swapaxes(0, 1), size[0], how)
        return _resized_rows(narrowed.swapaxes(0, 1), size[1], how)
    if how == Resize.OPENCV:
        return _as_opencv(pixels, size)
    return _with_pillow(pixels, size, how)
