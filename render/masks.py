"""Defines the results of decoding a layer, on either the CPU or the GPU."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.detection_table import Found
from maskscope.interop.frames.result import Scores
from maskscope.interop.system.errors import InputError


@dataclass(frozen=True)
class Counts:
    pixels: tuple[int, ...]  # per class, within the area that the layer covers
    non_finite: int  # values that are NaN or infinite, or invalid ids in a label map
    limits: tuple[float, float] | None = None  # the range of a field's colour map
    found: Found | None = None  # of detections, which have no `pixels`

    @classmethod
    def of_table(cls, table: HostArray) -> "Counts":
        found = Found.of(table)
        return cls((), found.non_finite, found=found)


class Masks(NamedTuple):
    """The decoded form of `Scores`. A matte has its opacity in place of the top probability.

    `Detections` have their numbers as labels, and their table in place of the cells.
    """

    labels: HostArray  # H×W, at the picture's size; 0 outside the layer
    cells: HostArray  # h×w×2 bytes, at the layer's size: top probability; 255 if any is non-finite
    counts: Counts


class Shades(NamedTuple):
    """The decoded form of a `Field`."""

    values: HostArray  # h×w float32; for a picture, RGBA with alpha 0 where it is not finite
    limits: HostArray  # 1×2 float32
    counts: Counts


def drawn_labels(scores: Scores, size: tuple[int, int]) -> tuple[int, int, HostArray]:
    """Returns the left, top and labels of the box around the drawn masks; 0 where there is none."""
    boxes = np.array([bitmap.box for bitmap in scores.drawn.values()])
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    labels = np.zeros((bottom - top, right - left), np.uint8)
    for (label, bitmap), box in zip(scores.drawn.items(), boxes - (left, top) * 2, strict=True):
        if bitmap.size != size:
            sizes = *bitmap.size, *size
            raise InputError("A drawn mask is {}×{}, and its picture is {}×{}.".format(*sizes))
        np.copyto(labels[box[1] : box[3], box[0] : box[2]], label, where=bitmap.cropped())
    return int(left), int(top), labels


def label_dtype(classes: int) -> np.dtype[np.uint8 | np.uint16]:
    return np.dtype(np.uint8 if classes <= 256 else np.uint16)
