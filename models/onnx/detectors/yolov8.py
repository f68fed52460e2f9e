"""Ultralytics' YOLOv8, 11 and 26 as they are: a column for each cell, with a box and classes."""

from maskscope.models.onnx.detectors.family import (
    YOLO_INPUT,
    Evidence,
    Family,
    Match,
    are_probabilities,
)
from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.yolo_rows import YoloRows, yolo_rows


class YoloV8(Family):
    kind, title, defaults = "yolov8", "YOLOv8, 11 or 26", YOLO_INPUT

    def match(self, evidence: Evidence) -> Match | None:
        for is_transposed in (True, False):
            for rows in yolo_rows(evidence, is_transposed):
                if why := _reason(evidence, rows):
                    layout = DetectorLayout(**rows.parts(4), is_centred=True, nms_iou=0.7)
                    return Match(layout, why)
        return None


def _reason(evidence: Evidence, rows: YoloRows) -> str:
    is_named, has_grid = rows.width == 4 + evidence.names, evidence.strides_for(rows.count)
    if evidence.is_told:
        return "it has a box and scores" * bool(has_grid or rows.count > rows.width or is_named)
    if not are_probabilities(rows.values[:, 4:]):
        return ""
    if has_grid and (rows.columns.is_transposed or is_named):
        return f"it has a box and {rows.width - 4} scores for each cell of the input's grids"
    is_stated = "task" in evidence.metadata and is_named and rows.columns.is_transposed
    return "its metadata names a class for each of its scores" * is_stated
