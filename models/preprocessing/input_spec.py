"""Describes a model's picture input, and how a picture is fitted into it."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from maskscope.interop.frames.sampling import Placement, Span
from maskscope.interop.system.errors import InputError

Crop = tuple[int, int, int, int]  # left, top, right, bottom


class Layout(StrEnum):
    NCHW = "NCHW"
    NHWC = "NHWC"
    CHW = "CHW"
    HWC = "HWC"
    NHW = "NHW"
    HW = "HW"


class Fit(StrEnum):
    STRETCH = "stretch"
    LETTERBOX = "letterbox"
    TOP_LEFT = "top-left"  # a letterbox with one bar, as YOLOX has it


class Resize(StrEnum):
    PILLOW = "pillow"  # bilinear and antialiased
    BICUBIC = "pillow-bicubic"
    OPENCV = "opencv"  # INTER_LINEAR, which is not antialiased


@dataclass(frozen=True)
class InputSpec:
    """Describes a model's picture input.

    One channel is grey, and the last of two or four is an opaque alpha. Every item of a batch
    gets the same picture.
    """

    name: str
    layout: Layout
    size: tuple[int, int]
    dtype: np.dtype[Any]
    channels: int = 3
    batch: int = 1
    brightest: float = math.inf  # float pixels are clipped to ± this, with 1 as white

    @property
    def shape(self) -> tuple[int, ...]:
        axes = {"N": self.batch, "C": self.channels, "W": self.size[0], "H": self.size[1]}
        return tuple(axes[axis] for axis in self.layout)


@dataclass(frozen=True)
class Preprocessing:
    """Holds the settings for input = (pixel × scale − mean) / std, in the model's channel order."""

    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    crop: Crop | None = None
    fit: Fit = Fit.STRETCH
    pad: int = 0  # the grey of a letterbox's bars
    resize: Resize = Resize.PILLOW

    def per_channel(self, channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Returns the mean and std of each channel. Three values leave alpha unchanged."""

        def broadcast(values: tuple[float, ...], neutral: float) -> tuple[float, ...]:
            return values * channels if len(values) == 1 else (*values, neutral)[:channels]

        return broadcast(self.mean, 0.0), broadcast(self.std, 1.0)

    def place(self, picture_size: tuple[int, int], input_size: tuple[int, int]) -> Placement:
        """Returns where the picture lies in the input.

        The crop is clipped to the picture, since a video may change its size.
        """
        left, top, right, bottom = self.crop or (0, 0, *picture_size)
        if self.crop_is_outside(picture_size):
            raise self.crop_error(picture_size)
        lengths = min(right, picture_size[0]) - left, min(bottom, picture_size[1]) - top
        scale = min(whole / length for whole, length in zip(input_size, lengths, strict=True))

        def span(start: int, length: int, whole: int) -> Span:
            if self.fit == Fit.TOP_LEFT:
                return Span(start, length, 0, max(1, int(length * scale)), whole)
            content = max(1, round(length * scale)) if self.fit == Fit.LETTERBOX else whole
            return Span(start, length, (whole - content) // 2, content, whole)

        return Placement(*map(span, (left, top), lengths, input_size))

    def crop_is_outside(self, picture_size: tuple[int, int]) -> bool:
        """Returns whether the crop lies entirely outside the picture."""
        return any(
            start >= side for start, side in zip(self.crop or (), picture_size, strict=False)
        )

    def crop_error(self, picture_size: tuple[int, int]) -> InputError:
        return InputError(
            f"The crop {','.join(map(str, self.crop or ()))} does not fit the picture, which is "
            f"{picture_size[0]}×{picture_size[1]}; change --crop, or give --crop none."
        )


IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
