"""PyAV's frames as `Picture`s, without copying the planes where their format allows."""

import re
from fractions import Fraction

import av
import numpy as np

from maskscope.interop.arrays import HostArray
from maskscope.interop.picture import Colour, Matrix, Orientation, Picture, require_size

_PLANAR_YUV = re.compile(r"yuvj?4(?:20|22|40|44)p(?:\d+le)?")
# Keyed by FFmpeg's AVColorSpace.
_MATRICES = {1: Matrix.BT709, 5: Matrix.BT601, 6: Matrix.BT601, 9: Matrix.BT2020, 10: Matrix.BT2020}
_FULL_RANGE = 2


def _plane(plane: av.video.plane.VideoPlane, dtype: type[np.generic]) -> HostArray:
    size = np.dtype(dtype).itemsize
    data = memoryview(plane)
    return np.ndarray((plane.height, plane.width), dtype, data, strides=(plane.line_size, size))


def _colour(frame: av.VideoFrame, bits: int) -> Colour:
    # Players take untagged HD for BT.709.
    guess = Matrix.BT709 if frame.width >= 1280 or frame.height > 576 else Matrix.BT601
    full = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
    return Colour(_MATRICES.get(frame.colorspace, guess), full, bits)


def orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    return Orientation(False, a < 0, d < 0) if abs(a) >= abs(b) else Orientation(True, c < 0, b < 0)


def to_picture(
    frame: av.VideoFrame,
    index: int,
    timestamp: float,
    orientation: Orientation,
    sample_aspect: Fraction | None,
) -> Picture:
    require_size(frame.width, frame.height)
    kind = frame.format
    planes: tuple[HostArray, ...]
    if kind.is_rgb or kind.has_palette or len(kind.components) < 3:
        rgba = frame.to_ndarray(format="rgba").copy()
        rgba[..., 3] = 255
        planes, colour = (rgba,), None
    else:
        if not _PLANAR_YUV.fullmatch(kind.name) or frame.planes[0].line_size < 0:
            frame = frame.reformat(format="yuv422p" if "422" in kind.name else "yuv444p")
        bits = frame.format.components[0].bits
        planes = tuple(_plane(p, np.uint8 if bits == 8 else np.uint16) for p in frame.planes)
        colour = _colour(frame, bits)
    return Picture(planes, colour, orientation, sample_aspect or Fraction(1), timestamp, index)
