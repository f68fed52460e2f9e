"""RF-DETR's own export: `dets`, logits named `labels`, and perhaps `masks`."""

from maskscope.models.onnx.detectors.detr import query_layout
from maskscope.models.onnx.detectors.family import IMAGENET_RANGE, Evidence, Family, Match
from maskscope.models.onnx.detectors.layout import Activation


class RfDetr(Family):
    kind, title, defaults = "rf-detr", "RF-DETR", IMAGENET_RANGE

    def match(self, evidence: Evidence) -> Match | None:
        layout = query_layout(evidence, "dets", "labels", Activation.SIGMOID)
        return Match(layout, "it has `dets`, and logits named `labels`") if layout else None
