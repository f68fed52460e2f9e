"""One object's mask on one frame, with SAM's scores and how it was tracked."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.prompts import Scene, TrackedObject

BACKGROUND_LOGIT = -16.0  # of the cells far from a mask, so that they compress
_NEAR_MARGIN = 0.15  # of a mask's longer side


def resized(logits: HostArray, side: int) -> HostArray:
    if side == len(logits):
        return logits
    if len(logits) == 1:
        return np.full((side, side), logits[0, 0])
    image = Image.fromarray(logits.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float16)


@dataclass(frozen=True, slots=True)
class Origin:
    """Records at which edit, and in which direction, a mask was computed."""

    serial: int
    direction: int  # in which it was tracked; 0 on an anchor
    is_guess: bool = False  # tracking began after a jump, and has passed no prompt since


@dataclass(frozen=True, slots=True)
class Mask:
    """The logits and SAM's scores for one object on one frame."""

    data: bytes  # float16 logits
    side: int
    area: int  # in cells
    object_score: float  # the logit that the object is in sight
    iou: float  # as predicted by SAM
    candidate: int
    origin: Origin
    is_deflated: bool = False

    @classmethod
    def of(
        cls, logits: HostArray, stats: HostArray, origin: Origin, area: int | None = None
    ) -> "Mask":
        object_score, iou, candidate = stats.tolist()
        if area is None:  # as integers the signs are the same, and NumPy is far quicker
            area = int(np.count_nonzero(logits.view(np.int16) > 0))
        return cls(logits.tobytes(), len(logits), area, object_score, iou, int(candidate), origin)

    @property
    def stats(self) -> HostArray:
        return np.array([self.object_score, self.iou, self.candidate], np.float32)

    @property
    def in_sight(self) -> bool:
        return self.area > 0

    def deflated(self) -> "Mask":
        if self.is_deflated:
            return self
        return replace(self, data=zlib.compress(self.data, 1), is_deflated=True)

    def logits(self, side: int | None = None) -> HostArray:
        """Returns the logits at that side, or else as they were stored."""
        data = zlib.decompress(self.data) if self.is_deflated else self.data
        logits = np.frombuffer(data, np.float16)
        own = math.isqrt(len(logits))  # a project's checksum covers the data, but not `side`
        return resized(logits.reshape(own, own), side or own)

    def cells(self, side: int | None = None) -> HostArray:
        """Flags the cells that lie inside. As integers the signs are the same, and quicker."""
        return self.logits(side).view(np.int16) > 0

    def is_near(self, x: float, y: float) -> bool:
        """Returns whether a point is in or near the bounding box. Coordinates run from 0 to 1."""
        inside = self.cells()
        columns, rows = (np.flatnonzero(inside.any(axis=axis)) for axis in (0, 1))
        if not len(rows):
            return False
        reach = _NEAR_MARGIN * max(np.ptp(rows), np.ptp(columns)) + 2
        spans = ((columns, x * len(inside)), (rows, y * len(inside)))
        return all(cells.min() - reach <= at <= cells.max() + 1 + reach for cells, at in spans)

    def is_outdated(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        origin = self.origin
        return bool(
            scene.outdates(tracked, frame, origin.serial, origin.direction, origin.is_guess)
        )


class MaskRecord(NamedTuple):
    key: int
    frame: int
    mask: Mask | None  # None says that there is none, or no longer one
    doubts: int = 0  # a sum of `Doubt`s
