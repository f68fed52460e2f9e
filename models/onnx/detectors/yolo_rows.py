"""Finds the one output in which a YOLO keeps its rows, and the mask prototypes beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.onnx.detectors.family import Evidence
from maskscope.models.onnx.detectors.layout import Columns, MaskMaps

_LEAST_PROTOTYPES = 8  # fewer channels are a map of classes, as beside YOLOP's boxes


@dataclass(frozen=True)
class YoloRows:
    """A row holds a box, some scores, and a weight for each prototype."""

    columns: Columns
    values: HostArray  # without the weights
    masks: MaskMaps | None

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def parts(self, first_score: int, past_scores: int | None = None) -> dict[str, Any]:
        """Returns the boxes, scores and masks of a `DetectorLayout`."""
        scores = self.columns.between(first_score, past_scores or self.width)
        return {"boxes": self.columns.between(0, 4), "scores": scores, "masks": self.masks}


def yolo_rows(evidence: Evidence, is_transposed: bool = False) -> Iterator[YoloRows]:
    """Yields each output that could hold them."""
    for name in evidence.floats(3):
        values = (columns := Columns(name, is_transposed=is_transposed)).of(evidence.answers)
        width, masks = values.shape[1], None
        for other, maps in evidence.floats(4).items():
            if _LEAST_PROTOTYPES <= maps.shape[1] < width - 4 and masks is None:
                width -= maps.shape[1]
                masks = MaskMaps(other, columns.between(width))
        if width > 4:
            yield YoloRows(columns, values[:, :width], masks)
