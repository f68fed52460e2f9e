"""Compares and matches boxes."""

from collections.abc import Sequence

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.prompts import Box


def box_ious(these: Sequence[Box], those: Sequence[Box]) -> HostArray:
    a, b = np.reshape(these, (-1, 1, 4)), np.reshape(those, (1, -1, 4))
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared, areas = sides.clip(0).prod(-1), [(x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)]
    return np.asarray(shared / np.maximum(areas[0] + areas[1] - shared, 1e-9))


def matched(these: Sequence[Box], those: Sequence[Box], least_iou: float) -> dict[int, int]:
    """Pairs them one to one, so that the sum of the IoUs is largest."""
    from scipy.optimize import linear_sum_assignment

    ious = box_ious(these, those)
    rows, columns = linear_sum_assignment(ious * (ious >= least_iou), maximize=True)
    return {int(a): int(b) for a, b in zip(rows, columns, strict=True) if ious[a, b] >= least_iou}
