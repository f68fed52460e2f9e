"""YOLOv5: a row for each anchor, with a box, objectness and classes."""

from maskscope.models.onnx.detectors.family import (
    YOLO_INPUT,
    Evidence,
    Family,
    Match,
    are_probabilities,
)
from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.yolo_rows import YoloRows, yolo_rows

_ANCHORS = 3


class YoloV5(Family):
    kind, title, defaults = "yolov5", "YOLOv5", YOLO_INPUT

    def match(self, evidence: Evidence) -> Match | None:
        for rows in yolo_rows(evidence):
            if rows.width > 5 and (why := _reason(evidence, rows)):
                objectness = rows.columns.between(4, 5)
                layout = DetectorLayout(
                    **rows.parts(5), is_centred=True, objectness=objectness, nms_iou=0.45
                )
                return Match(layout, why)
        return None


def _reason(evidence: Evidence, rows: YoloRows) -> str:
    if evidence.is_told:
        return "it has a box, objectness and scores"
    if not are_probabilities(rows.values[:, 4:]):
        return ""
    if evidence.strides_for(rows.count, _ANCHORS):
        return f"it has {_ANCHORS} rows for each cell of the input's grids"
    is_stated = "stride" in evidence.metadata and "task" not in evidence.metadata
    return "its metadata is YOLOv5's" * (is_stated and rows.width == 5 + evidence.names)
