"""Says where a detector's outputs keep boxes, scores and masks, and how those are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.sampling import Placement


class Columns(NamedTuple):
    """Some columns of an output, seen as a matrix with a row for each possible detection."""

    output: str
    start: int = 0
    stop: int | None = None
    is_transposed: bool = False  # the output has those rows as its columns
    has_batch: bool = True

    def of(self, outputs: Mapping[str, Any]) -> Any:
        """Returns a view of the batch's first item, on the host or on the device."""
        values = outputs[self.output][0] if self.has_batch else outputs[self.output]
        if len(values.shape) == 1:
            values = values[None]
        elif not self.is_transposed:
            values = values.transpose(1, 0)
        return values[self.start : self.stop].transpose(1, 0)

    def between(self, start: int, stop: int | None = None) -> "Columns":
        return self._replace(start=start, stop=stop)


class Activation(IntEnum):
    """Turns a row's values into probabilities."""

    NONE = 0
    SIGMOID = 1
    SOFTMAX = 2  # whose last class means that there is no object


class MaskMaps(NamedTuple):
    """An output with a mask for each row, or with prototypes that each row's `weights` mix."""

    output: str
    weights: Columns | None = None
    threshold: float = 0.0
    has_batch: bool = True  # or else an axis of 1 after the rows

    def of(self, outputs: Mapping[str, Any]) -> Any:
        """Returns a view of three axes."""
        values = outputs[self.output]
        return (values if self.has_batch else values.transpose(1, 0, 2, 3))[0]


@dataclass(frozen=True)
class DetectorLayout:
    boxes: Columns
    scores: Columns  # one for each class, or else just one, of the class in `labels`
    is_centred: bool  # a box is its centre and its size, and not two corners
    box_range: tuple[float, float] | None = None  # the input's far corner, if that is not in pixels
    grid_strides: tuple[int, ...] = ()  # a box is an offset from its cell, and a logarithm of cells
    activation: Activation = Activation.NONE
    objectness: Columns | None = None
    labels: Columns | None = None
    has_pairs: bool = False  # a row may be found as several classes
    nms_iou: float | None = None
    masks: MaskMaps | None = None
    has_varying_rows: bool = False  # their number depends on the picture

    @property
    def outputs(self) -> list[str]:
        parts = self.boxes, self.scores, self.objectness, self.labels, self.masks
        return list(dict.fromkeys(part.output for part in parts if part))

    def classes(self, outputs: Mapping[str, Any]) -> int | None:
        """Returns their number, if the outputs tell it."""
        columns: int = self.scores.of(outputs).shape[1]
        return None if self.labels else columns - (self.activation == Activation.SOFTMAX)

    def to_picture(self, placement: Placement) -> HostArray:
        """Returns four rows of x and y: a box's gain and offset, and its least and greatest."""
        axes = []
        for span, extent in zip(placement, self.box_range or (None, None), strict=True):
            zoom = span.length / span.content
            gain = zoom * span.whole / (extent or span.whole)
            axes.append([gain, span.start - span.offset * zoom, span.start, span.pixels.stop])
        return np.array(axes, np.float32).T


def grid_cells(size: tuple[int, int], strides: tuple[int, ...]) -> HostArray:
    """Returns the column, row and stride of each cell of a detector's grids, row by row."""
    cells = []
    for stride in strides:
        rows, columns = np.indices((-(-size[1] // stride), -(-size[0] // stride))).reshape(2, -1)
        cells.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(cells).astype(np.float32)
