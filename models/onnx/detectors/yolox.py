"""YOLOX: a row for each cell, with a box, objectness and classes."""

from maskscope.models.onnx.detectors.family import (
    YOLO_INPUT,
    Evidence,
    Family,
    Match,
    are_probabilities,
    largest,
)
from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.yolo_rows import yolo_rows
from maskscope.models.preprocessing.input_spec import Fit

_LARGEST_RAW = 24  # far above any offset or logarithm, and below a picture's side


class Yolox(Family):
    kind, title = "yolox", "YOLOX"
    defaults = YOLO_INPUT | {"scale": 1.0, "bgr": True, "fit": Fit.TOP_LEFT}
    is_decoded = False

    def match(self, evidence: Evidence) -> Match | None:
        for rows in yolo_rows(evidence):
            strides, has_pixels = evidence.strides_for(rows.count), largest(rows.values[:, :4])
            fits = are_probabilities(rows.values[:, 4:])
            fits &= (has_pixels > _LARGEST_RAW) == self.is_decoded
            if strides and rows.width > 5 and (fits or evidence.is_told):
                layout = DetectorLayout(
                    **rows.parts(5),
                    is_centred=True,
                    grid_strides=() if self.is_decoded else strides,
                    objectness=rows.columns.between(4, 5),
                    nms_iou=0.45,
                )
                boxes = "in pixels" if self.is_decoded else "relative to it"
                why = f"it has a row for each cell of the input's grids, with a box {boxes}"
                # YOLOv8 is sometimes exported in rows too.
                return Match(layout, why, "yolov8" * (self.is_decoded and not evidence.names))
        return None


class DecodedYolox(Yolox):
    """Exported with `--decode_in_inference`."""

    kind, title, is_decoded = "yolox-decoded", "YOLOX with decoded boxes", True
