"""Converts PyAV's frames to `Picture`s, without copying the planes where their format allows."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol

import av
import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Colour, Matrix, Primaries, Transfer
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.picture import SQUARE, Orientation, Picture, require_size
from maskscope.interop.frames.rgba import to_rgba

_PLANAR = re.compile(r"(?:yuv[aj]?4(?:20|22|40|44)p|gray)(?:\d+le)?")
# Keyed by FFmpeg's numbers, which are H.273's.
_MATRICES = {
    1: Matrix.BT709,
    **dict.fromkeys((4, 5, 6), Matrix.BT601),
    7: Matrix.SMPTE240,
    **dict.fromkeys((9, 10), Matrix.BT2020),
}
_TRANSFERS = {16: Transfer.PQ, 18: Transfer.HLG}
_PRIMARIES = {1: Primaries.BT709, 9: Primaries.BT2020, 12: Primaries.P3}
LIMITED_RANGE, FULL_RANGE = 1, 2


class DeviceFrames(Protocol):
    """A decoder whose frames lie on the GPU."""

    def samples(self, frame: av.VideoFrame) -> tuple[tuple[DevicePixels], Colour]: ...


def colour_of(frame: av.VideoFrame, kind: av.VideoFormat) -> Colour:
    # Players take untagged HD for BT.709, and untagged HDR for BT.2020.
    transfer = _TRANSFERS.get(frame.color_trc, Transfer.SDR)
    is_hd = frame.width >= 1280 or frame.height > 576
    matrix, primaries = Matrix.BT709 if is_hd else Matrix.BT601, Primaries.BT709
    if transfer is not Transfer.SDR:
        matrix, primaries = Matrix.BT2020, Primaries.BT2020
    usually_full = kind.is_rgb or kind.name.startswith(("yuvj", "gray"))
    return Colour(
        _MATRICES.get(frame.colorspace, matrix),
        frame.color_range != LIMITED_RANGE if usually_full else frame.color_range == FULL_RANGE,
        kind.components[0].bits,
        transfer,
        _PRIMARIES.get(frame.color_primaries, primaries),
    )


def _planar(frame: av.VideoFrame, colour: Colour) -> av.VideoFrame:
    """Converts the frame to a planar format that we can read, changing samples only if needed."""
    kind = frame.format
    if _PLANAR.fullmatch(kind.name) and frame.planes[0].line_size > 0:
        return frame
    halved = kind.chroma_width(2) == 1, kind.chroma_height(2) == 1
    sampling = {(True, True): "420", (True, False): "422"}.get(halved, "444")
    has_alpha = len(kind.components) == 4
    name = f"yuv{'a' * has_alpha}{sampling}p{'16le' * (colour.bits > 8)}"
    span = FULL_RANGE if colour.full_range else LIMITED_RANGE
    matrix = "ITU709" if kind.is_rgb else None
    return frame.reformat(
        format=name, dst_colorspace=matrix, src_color_range=span, dst_color_range=span
    )


def _plane(plane: av.video.plane.VideoPlane, dtype: type[np.generic]) -> HostArray:
    size = np.dtype(dtype).itemsize
    data = memoryview(plane)
    return np.ndarray((plane.height, plane.width), dtype, data, strides=(plane.line_size, size))


def _over_black(rgba: HostArray, alpha: HostArray, opaque: int) -> HostArray:
    if alpha.min() < opaque:
        rgba = (rgba * (alpha[..., None] / np.float32(opaque)) + 0.5).astype(np.uint8)
    rgba[..., 3] = 255
    return rgba


def _samples(frame: av.VideoFrame) -> tuple[tuple[HostArray, ...], Colour | None]:
    """Returns the frame's planes and colour, in the form that `Picture` takes."""
    kind, colour = frame.format, colour_of(frame, frame.format)
    is_coloured = len(kind.components) > 2
    is_yuv = (is_coloured and not kind.is_rgb) or _PLANAR.fullmatch(kind.name)
    if not is_yuv and (colour.is_displayable or not is_coloured):
        rgba = frame.to_ndarray(format="rgba").copy()
        return (_over_black(rgba, rgba[..., 3], 255),), None
    frame = _planar(frame, colour)
    bits = frame.format.components[0].bits
    colour = replace(colour, bits=bits, matrix=Matrix.BT709 if kind.is_rgb else colour.matrix)
    luma, *others = (_plane(p, np.uint8 if bits == 8 else np.uint16) for p in frame.planes)
    if not others:
        half = (frame.height + 1) // 2, (frame.width + 1) // 2
        others = [np.broadcast_to(luma.dtype.type(1 << bits - 1), half)] * 2
    planes = luma, *others[:2]
    if others[2:]:
        return (_over_black(to_rgba(Picture(planes, colour)), others[2], 2**bits - 1),), None
    return planes, colour


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """Reads the orientation from the frame's display matrix.

    Call it on a stream's first frame only: once a frame's side data has been read, only the garbage
    collector frees that frame.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    return Orientation(False, a < 0, d < 0) if abs(a) >= abs(b) else Orientation(True, c < 0, b < 0)


def to_picture(
    frame: av.VideoFrame,
    orientation: Orientation,
    sample_aspect: Fraction | None,
    nvdec: DeviceFrames | None = None,
    **fields: Any,
) -> Picture:
    """Converts a frame to a `Picture`. The keyword arguments set the picture's other fields."""
    require_size(frame.width, frame.height)
    planes, colour = nvdec.samples(frame) if nvdec else _samples(frame)
    return Picture(planes, colour, orientation, sample_aspect or SQUARE, **fields)
