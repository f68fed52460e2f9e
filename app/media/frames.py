"""Converts PyAV's frames to `Picture`s, without copying the planes where their format allows."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol

import av
import numpy as np
from numpy.typing import DTypeLike

from maskscope.app.media.samples import Samples
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Colour, Levels, Matrix, Primaries, Transfer
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.picture import SQUARE, Orientation, Picture, require_size
from maskscope.interop.frames.rgba import to_rgba

_PLANAR = re.compile(r"(?:yuv[aj]?4(?:20|22|40|44)p|gray)(?:\d+le)?")
_FLOAT = re.compile(r"f(?:16|32)[bl]e")
# Keyed by FFmpeg's numbers, which are H.273's.
_MATRICES = {
    1: Matrix.BT709,
    **dict.fromkeys((4, 5, 6), Matrix.BT601),
    7: Matrix.SMPTE240,
    **dict.fromkeys((9, 10), Matrix.BT2020),
}
_TRANSFERS = {16: Transfer.PQ, 18: Transfer.HLG}
_PRIMARIES = {1: Primaries.BT709, 9: Primaries.BT2020, 12: Primaries.P3}
_LINEAR = 8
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


def _plane(plane: av.video.plane.VideoPlane, dtype: DTypeLike) -> HostArray:
    size = np.dtype(dtype).itemsize
    shape, strides = (plane.height, plane.width), (abs(plane.line_size), size)
    rows: HostArray = np.ndarray(shape, dtype, memoryview(plane), strides=strides)
    return rows if plane.line_size > 0 else rows[::-1]  # as PFM and FITS store them


def _over_black(rgba: HostArray, alpha: HostArray, opaque: int) -> HostArray:
    if alpha.min() < opaque:
        rgba = (rgba * (alpha[..., None] / np.float32(opaque)) + 0.5).astype(np.uint8)
    rgba[..., 3] = 255
    return rgba


def _is_yuv(kind: av.VideoFormat) -> bool:
    return (len(kind.components) > 2 and not kind.is_rgb) or bool(_PLANAR.fullmatch(kind.name))


def _components(frame: av.VideoFrame) -> list[HostArray]:
    """Returns the grey or the red, green and blue, and then any alpha, of more than 8 bits."""
    kind = frame.format
    count, bits = len(kind.components), kind.components[0].bits
    if count > 2 and not kind.is_planar and bits < 16:
        return _components(frame.reformat(format=f"gbr{'a' * (count == 4)}p{bits}le"))
    number = "f" if _FLOAT.search(kind.name) else "u"
    dtype = np.dtype(f"{'>' if kind.is_big_endian else '<'}{number}{2 if bits <= 16 else 4}")
    if kind.is_planar or count == 1:
        return [_plane(frame.planes[part.plane], dtype) for part in kind.components]
    packed = _plane(frame.planes[0], (dtype, count))
    order = (2, 1, 0, 3) if kind.name.startswith("bgr") else range(4)
    return [packed[..., n] for n in order[:count]]


def samples_of(frame: av.VideoFrame) -> Samples | None:
    """Returns the stored values if they have more than 8 bits. Of YUV it gives the luma alone."""
    kind, is_float = frame.format, bool(_FLOAT.search(frame.format.name))
    if kind.name == "cuda" or (bits := kind.components[0].bits) <= 8:
        return None
    if len(kind.components) > 2 and not kind.is_rgb:
        luma = _planar(frame, colour_of(frame, kind))
        white = 2 ** luma.format.components[0].bits - 1
        return Samples(_plane(luma.planes[0], np.uint16)[..., None], white, is_graded=bits < 16)
    parts = _components(frame)
    alpha = parts.pop() if len(parts) in (2, 4) else None
    # EXR, HDR and colour PFM hold light, and EXR's alpha is premultiplied.
    is_linear = is_float and (kind.is_rgb or frame.color_trc == _LINEAR)
    is_graded = is_linear or (kind.is_rgb and bits < 16) or frame.color_trc in _TRANSFERS
    white = 1 if is_float else 2**bits - 1
    return Samples(np.dstack(parts), white, None if is_linear else alpha, is_linear, is_graded)


def scaled(levels: Levels, gain: float) -> Levels:
    return levels[0] * gain, levels[1] * gain


def _planes(
    frame: av.VideoFrame, levels: Levels | None
) -> tuple[tuple[HostArray, ...], Colour | None]:
    """Returns the frame's planes and colour, in the form that `Picture` takes."""
    kind, colour = frame.format, replace(colour_of(frame, frame.format), levels=levels)
    is_coloured, is_yuv = len(kind.components) > 2, _is_yuv(kind)
    needs_samples = _FLOAT.search(kind.name) or (levels and not is_yuv and colour.is_displayable)
    if needs_samples and (samples := samples_of(frame)):
        return (samples.to_rgba(levels),), None
    if not is_yuv and (colour.is_displayable or not is_coloured):
        rgba = frame.to_ndarray(format="rgba").copy()
        return (_over_black(rgba, rgba[..., 3], 255),), None
    frame = _planar(frame, colour)
    bits = frame.format.components[0].bits
    if levels and kind.is_rgb:  # they were given for the stored depth
        colour = replace(colour, levels=scaled(levels, (2**bits - 1) / (2**colour.bits - 1)))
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
    levels: Levels | None = None,
    **fields: Any,
) -> Picture:
    """Converts a frame to a `Picture`. The keyword arguments set the picture's other fields."""
    require_size(frame.width, frame.height)
    planes, colour = nvdec.samples(frame) if nvdec else _planes(frame, levels)
    if nvdec and colour and levels:
        colour = replace(colour, levels=levels)
    return Picture(planes, colour, orientation, sample_aspect or SQUARE, **fields)
