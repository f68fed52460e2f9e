"""Turns styled RGBA frames into those of a video, which all have the first one's size."""

import av
import numpy as np
from PIL import Image

from maskscope.app.media.frames import FULL_RANGE, LIMITED_RANGE
from maskscope.interop.cuda.arrays import HostArray

GREY = "gray"  # of the alpha alone


def _over_black(rgba: HostArray) -> HostArray:
    return np.asarray(rgba * rgba[..., 3:].astype(np.uint16) // 255, np.uint8)


def _letterboxed(rgba: HostArray, size: tuple[int, int], keeps_alpha: bool) -> HostArray:
    """Returns the frame in the shape of `size`, between empty bars if it has another."""
    height, width = rgba.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    fitted = max(1, round(width * scale)), max(1, round(height * scale))
    picture = Image.fromarray(rgba).convert("RGBA" if keeps_alpha else "RGB")
    canvas = Image.new("RGBA", size)
    corner = (size[0] - fitted[0]) // 2, (size[1] - fitted[1]) // 2
    canvas.paste(picture.resize(fitted, Image.Resampling.BILINEAR), corner)
    return np.asarray(canvas)


class FrameConverter:
    """Any number of threads may convert at once."""

    def __init__(self, size: tuple[int, int], pixel_format: str, matrix: str = "ITU709") -> None:
        self.size, self._format, self._matrix = size, pixel_format, matrix
        self.has_other_sizes = self.has_dropped_alpha = False
        self._keeps_alpha = pixel_format == GREY or pixel_format.startswith("yuva")

    def convert(self, rgba: HostArray) -> av.VideoFrame:
        if not self._keeps_alpha and rgba.view("<u4").min() < 255 << 24:
            rgba, self.has_dropped_alpha = _over_black(rgba), True
        if rgba.shape[1::-1] != self.size:
            rgba, self.has_other_sizes = _letterboxed(rgba, self.size, self._keeps_alpha), True
        if self._format == GREY:
            return av.VideoFrame.from_ndarray(np.ascontiguousarray(rgba[..., 3]), GREY)
        width, height = self.size
        if self._format == "yuv420p" and (width % 2 or height % 2):  # H.264 and cameras need this
            rgba = np.pad(rgba, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        return av.VideoFrame.from_numpy_buffer(rgba, "rgba").reformat(
            format=self._format,
            dst_colorspace=self._matrix,
            src_color_range=FULL_RANGE,
            dst_color_range=LIMITED_RANGE,
            threads=1,  # or it would start one for each core, for every frame
        )
