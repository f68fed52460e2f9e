"""What decoding scores gives, on either processor."""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.arrays import HostArray


@dataclass(frozen=True)
class Counts:
    pixels: tuple[int, ...]  # of each class
    non_finite: int  # scores that are NaN or infinite


@dataclass(frozen=True)
class Masks:
    labels: HostArray  # H×W, at the picture's size
    cells: HostArray  # h×w×2 bytes, at the scores' size: top probability; 255 if any is non-finite
    counts: Counts


def label_dtype(classes: int) -> np.dtype[np.uint8 | np.uint16]:
    return np.dtype(np.uint8 if classes <= 256 else np.uint16)
