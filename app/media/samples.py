"""Holds a picture's values as its file stores them, and turns them into 8-bit sRGB."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Levels


@dataclass(frozen=True)
class Samples:
    values: HostArray  # H×W×1 or H×W×3, of any type; NaN where there is no value
    white: float  # the value that the format means as white
    alpha: HostArray | None = None  # H×W, on the same scale; None if the values are premultiplied
    is_linear: bool = False  # the values are amounts of light
    is_graded: bool = False  # as film is, which may be dark on purpose
    is_inverted: bool = False  # the lowest value is white
    profile: bytes | None = None  # ICC
    keeps_high_byte: bool = False  # as Pillow does with 16-bit colour, in place of rounding

    @property
    def is_deep(self) -> bool:
        """Whether these are more than plain bytes, so that levels apply."""
        return self.values.dtype != np.uint8

    @property
    def may_be_measurements(self) -> bool:
        return self.is_deep and not self.is_graded

    def to_rgba(self, levels: Levels | None) -> HostArray:
        levels = levels if self.is_deep else None
        planes = self._to_bytes(self.values, levels, self.is_linear)
        planes = 255 - planes if self.is_inverted else planes
        if self.alpha is not None:
            planes = np.dstack([planes, self._to_bytes(self.alpha)])
        image = Image.fromarray(planes if planes.shape[2] > 1 else planes[..., 0])
        return opaque_rgba(image, self.profile)

    def _to_bytes(
        self, values: HostArray, levels: Levels | None = None, is_linear: bool = False
    ) -> HostArray:
        if levels is None and self.white == 255:
            return values.astype(np.uint8, copy=False)
        if levels is None and self.keeps_high_byte:
            return (values >> 8).astype(np.uint8)
        low, high = levels or (0, self.white)
        scaled = values.astype(np.result_type(values, np.float32) if levels else np.float32)
        scaled = (np.fmin(np.fmax(scaled, low), high) - low) * (255 / (high - low))  # NaN is black
        if is_linear:  # sRGB's curve, on a scale of 255
            curved = 255 * (1.055 * (scaled / 255) ** (1 / 2.4) - 0.055)
            scaled = np.where(scaled < 255 * 0.0031308, 12.92 * scaled, curved)
        rounded: HostArray = (scaled + 0.5).astype(np.uint8)
        return rounded


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns a transform to sRGB, or None if the profile is sRGB, damaged or unsuitable."""
    with suppress(OSError, ImageCms.PyCMSError):
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in (own.profile.profile_description or ""):
            srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
            return ImageCms.ImageCmsTransform(own, srgb, mode, "RGBA")
    return None


def opaque_rgba(image: Image.Image, profile: bytes | None) -> HostArray:
    """Converts an 8-bit image to sRGB, over black."""
    has_alpha = image.has_transparency_data
    if image.mode != "CMYK":
        image = image.convert("RGBA")
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    rgba = image if image.mode == "RGBA" else image.convert("RGBA")
    if has_alpha:
        rgba = Image.alpha_composite(Image.new("RGBA", image.size, "black"), rgba)
    else:
        rgba.putalpha(255)
    return np.asarray(rgba)
