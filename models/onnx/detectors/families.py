"""Lists the families of detectors, and finds the one that a model belongs to."""

from dataclasses import dataclass, replace

from maskscope.models.onnx.detectors import (
    d_fine,
    detr,
    mask_rcnn,
    rf_detr,
    yolo_end_to_end,
    yolov5,
    yolov8,
    yolox,
)
from maskscope.models.onnx.detectors.family import Evidence, Family, are_probabilities
from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.yolo_rows import yolo_rows

# Where several match, the first one wins.
FAMILIES: dict[str, Family] = {
    family.kind: family
    for family in (
        rf_detr.RfDetr(),
        d_fine.DFine(),
        detr.Detr(),
        detr.RtDetr(),
        mask_rcnn.MaskRcnn(),
        yolo_end_to_end.UltralyticsRtDetr(),
        yolo_end_to_end.EndToEndYolo(),
        yolov8.YoloV8(),
        yolov5.YoloV5(),
        yolox.Yolox(),
        yolox.DecodedYolox(),
    )
}
POSE, ROTATED = "a pose model", "a detector of rotated boxes"
_TASKS = {"pose": POSE, "obb": ROTATED, "classify": "a classifier"}


@dataclass(frozen=True)
class Detector:
    """A model that has been recognised."""

    family: Family
    layout: DetectorLayout
    classes: int | None  # if its outputs tell
    mask_size: tuple[int, int] | None
    why: str
    otherwise: str  # the kind that it might be instead


def recognise(evidence: Evidence, kind: str | None = None) -> Detector | None:
    """Tries every family, or just the one of that kind."""
    if kind is None and unsupported_task(evidence):
        return None
    evidence = replace(evidence, is_told=kind is not None)
    for family in [FAMILIES[kind]] if kind else FAMILIES.values():
        if match := family.match(evidence):
            layout, masks = match.layout, match.layout.masks
            size = masks.of(evidence.answers).shape[:0:-1] if masks else None
            why, otherwise = ("it was said to be", "") if kind else (match.why, match.otherwise)
            return Detector(family, layout, layout.classes(evidence.answers), size, why, otherwise)
    return None


def unsupported_task(evidence: Evidence) -> str:
    """Names a kind of model whose outputs could be mistaken for a detector's, if it is one."""
    if task := evidence.metadata.get("task"):
        return _TASKS.get(task, "")
    if "keypoints" in evidence.answers:
        return POSE
    for rows in yolo_rows(evidence, is_transposed=True):
        if evidence.strides_for(rows.count) and are_probabilities(rows.values[:, 4]):
            others = [not are_probabilities(column) for column in rows.values[:, 4:].T]
            if sum(others) > 1:
                return POSE * (rows.masks is None)
            if others[-1]:
                return ROTATED
    return ""
