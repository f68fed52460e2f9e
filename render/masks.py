"""What decoding a layer gives, on either processor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray


@dataclass(frozen=True)
class Counts:
    pixels: tuple[int, ...]  # of each class, where the layer lies
    non_finite: int  # values that are NaN or infinite, or in a label map no id
    limits: tuple[float, float] | None = None  # of a field's colours


class Masks(NamedTuple):
    """From `Scores`. In place of the top probability a matte has its opacity."""

    labels: HostArray  # H×W, at the picture's size; 0 where the layer does not lie
    cells: HostArray  # h×w×2 bytes, at the layer's size: top probability; 255 if any is non-finite
    counts: Counts


class Shades(NamedTuple):
    """From a `Field`."""

    values: HostArray  # h×w float32; of a picture, RGBA whose alpha is 0 where it is not finite
    limits: HostArray  # 1×2 float32
    counts: Counts


def label_dtype(classes: int) -> np.dtype[np.uint8 | np.uint16]:
    return np.dtype(np.uint8 if classes <= 256 else np.uint16)
