"""Picks a frame's detections from a model's rows with NumPy. It is the twin of select.cu."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.detection_table import MAX_DETECTIONS, SOURCE_ROW, TABLE_SHAPE
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.detectors.layout import Activation, DetectorLayout, MaskMaps, grid_cells

_Outputs = Mapping[str, HostArray]


@dataclass(frozen=True)
class Selection:
    """Says which of a model's rows count."""

    layout: DetectorLayout
    input_size: tuple[int, int]
    classes: int
    threshold: float
    wanted: frozenset[int] | None  # the classes, unless all count

    @cached_property
    def is_wanted(self) -> HostArray:
        every = np.arange(self.classes)
        return np.isin(every, every if self.wanted is None else list(self.wanted))

    @cached_property
    def grid(self) -> HostArray | None:
        strides = self.layout.grid_strides
        return grid_cells(self.input_size, strides) if strides else None


def probabilities(values: HostArray, activation: Activation) -> HostArray:
    if activation == Activation.SOFTMAX:
        odds = np.exp(values - values.max(axis=1, keepdims=True))
        return np.asarray(odds[:, :-1] / odds.sum(axis=1, keepdims=True))
    return 1 / (1 + np.exp(-values)) if activation == Activation.SIGMOID else values


def _candidates(how: Selection, outputs: _Outputs) -> tuple[HostArray, HostArray, HostArray, int]:
    """Returns the rows, classes and scores that pass, and how many rows are not finite."""
    layout, threshold = how.layout, np.float32(how.threshold)
    values = np.asarray(layout.scores.of(outputs), np.float32)
    factor = np.asarray(layout.objectness.of(outputs) if layout.objectness else [[1]], np.float32)
    is_sound = np.isfinite(values.max(axis=1) * factor[:, 0])
    is_sound &= np.isfinite(layout.boxes.of(outputs)).all(axis=1)
    scores = probabilities(values, layout.activation)
    scores = scores * factor if layout.objectness else scores
    rows = np.flatnonzero(is_sound & (scores.max(axis=1) > threshold))
    if layout.has_pairs:
        which, columns = np.nonzero(scores[rows] > threshold)
        rows = rows[which]
    else:
        columns = scores[rows].argmax(axis=1)
    classes = layout.labels.of(outputs)[rows, 0] if layout.labels else columns
    is_class = (classes >= 0) & (classes < how.classes)
    classes = np.where(is_class, classes, 0).astype(np.intp)
    kept = is_class & how.is_wanted[classes]
    return rows[kept], classes[kept], scores[rows, columns][kept], int((~is_sound).sum())


def _corners(how: Selection, outputs: _Outputs, rows: HostArray) -> HostArray:
    """Returns those rows' boxes in the model's own units, as rows × 2 corners × x and y."""
    boxes = how.layout.boxes.of(outputs)[rows].astype(np.float32)
    first, second = boxes[:, :2], boxes[:, 2:]
    if how.grid is not None:
        cells, strides = how.grid[rows, :2], how.grid[rows, 2:]
        first, second = (first + cells) * strides, np.exp(second) * strides
    if how.layout.is_centred:
        first, second = first - second / 2, first + second / 2
    return np.stack([first, second], axis=1)


def _suppressed(boxes: HostArray, classes: HostArray, iou: float) -> list[int]:
    """Returns the boxes that NMS keeps within each class, but at most one more than fit."""
    areas, kept = (boxes[:, 1] - boxes[:, 0]).prod(axis=1), list[int]()
    is_left = np.ones(len(boxes), bool)
    while len(kept) <= MAX_DETECTIONS and is_left.any():
        kept.append(best := int(is_left.argmax()))
        is_left[best] = False
        rivals = np.flatnonzero(is_left & (classes == classes[best]))
        low = np.maximum(boxes[rivals, 0], boxes[best, 0])
        shared = (np.minimum(boxes[rivals, 1], boxes[best, 1]) - low).clip(0).prod(axis=1)
        is_left[rivals] = ~(shared > np.float32(iou) * (areas[best] + areas[rivals] - shared))
    return kept


@np.errstate(all="ignore")
def select(how: Selection, outputs: _Outputs, placement: Placement) -> HostArray:
    """Returns the table of detections."""
    rows, classes, scores, non_finite = _candidates(how, outputs)
    gain, offset, least, greatest = how.layout.to_picture(placement)
    boxes = _corners(how, outputs, rows) * gain + offset
    clipped = boxes.clip(least, greatest)
    is_seen = (clipped[:, 1] > clipped[:, 0]).all(axis=1) & np.isfinite(boxes).all(axis=(1, 2))
    order = np.flatnonzero(is_seen)[np.argsort(-scores[is_seen], kind="stable")]
    if how.layout.nms_iou is not None:
        order = order[_suppressed(boxes[order], classes[order], how.layout.nms_iou)]
    kept, table = order[:MAX_DETECTIONS], np.zeros(TABLE_SHAPE, np.float32)
    table[0, :3] = len(kept), len(order) > MAX_DETECTIONS, non_finite
    columns = clipped[kept].reshape(-1, 4), scores[kept], classes[kept], rows[kept]
    table[1 : len(kept) + 1, : SOURCE_ROW + 1] = np.column_stack(columns)
    return table


@np.errstate(all="ignore")
def mask_logits(masks: MaskMaps, outputs: _Outputs, table: HostArray) -> HostArray:
    """Returns a map for each detection, or one of zeros if there is none."""
    maps, rows = masks.of(outputs), table[1 : int(table[0, 0]) + 1, SOURCE_ROW].astype(np.intp)
    if not len(rows):
        return np.zeros((1, *maps.shape[1:]), np.float16)
    if masks.weights:
        weights = masks.weights.of(outputs)[rows].astype(np.float32)
        return np.tensordot(weights, np.asarray(maps, np.float32), 1).astype(np.float16)
    return np.asarray(maps[rows].astype(np.float32) - masks.threshold, np.float16)
