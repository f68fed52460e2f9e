"""The table in which host, kernels and shaders keep one frame's detections.

Row 0 holds their count, whether more were found than fit, and how many of the model's rows were
NaN or infinite. Row n is detection n, best first: its box in the picture's pixels, its score, its
class, and the model's row that it came from.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import PixelBox

MAX_DETECTIONS = 255  # so that their numbers fit a byte
TABLE_SHAPE = MAX_DETECTIONS + 1, 8
SCORE, CLASS, SOURCE_ROW = 4, 5, 6


class Detection(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, right, bottom; pixels' edges are whole
    score: float
    class_id: int

    @property
    def box_xywh(self) -> list[float]:
        left, top, right, bottom = self.box
        return [round(value, 3) for value in (left, top, right - left, bottom - top)]

    @property
    def pixel_box(self) -> PixelBox:
        """The pixels whose centres lie in the box."""
        left, top, right, bottom = (math.ceil(edge - 0.5) for edge in self.box)
        return left, top, right, bottom


@dataclass(frozen=True)
class Found:
    """What a table holds."""

    detections: tuple[Detection, ...]
    is_cut: bool  # more passed the threshold than a table holds
    non_finite: int

    @classmethod
    def of(cls, table: HostArray) -> "Found":
        count, is_cut, non_finite = map(int, table[0, :3].tolist())
        rows = table[1 : count + 1].tolist()
        detections = (Detection(tuple(row[:SCORE]), row[SCORE], int(row[CLASS])) for row in rows)
        return cls(tuple(detections), bool(is_cut), non_finite)
