"""DETR and its successors as transformers exports them: logits and a box for each query."""

from maskscope.models.onnx.detectors.family import (
    IMAGENET_RANGE,
    UNIT_RANGE,
    Evidence,
    Family,
    Match,
    are_probabilities,
)
from maskscope.models.onnx.detectors.layout import Activation, Columns, DetectorLayout, MaskMaps

_WITH_SOFTMAX = "detr", "yolos", "table-transformer"


def query_layout(
    evidence: Evidence, boxes: str, logits: str, activation: Activation
) -> DetectorLayout | None:
    """Returns the layout of those two outputs and any masks beside them, if their shapes fit."""
    lists = evidence.floats(3)
    if boxes not in lists or logits not in lists:
        return None
    queries = lists[logits].shape[:2]
    if lists[boxes].shape != (*queries, 4):
        return None
    maps = (
        n for n, maps in evidence.floats(4).items() if maps.shape[:2] == queries and "mask" in n
    )
    return DetectorLayout(
        Columns(boxes),
        Columns(logits),
        is_centred=True,
        box_range=(1, 1),
        activation=activation,
        has_pairs=activation == Activation.SIGMOID,
        masks=next(map(MaskMaps, maps), None),
    )


def _names(evidence: Evidence) -> tuple[str, str]:
    """Returns the outputs of boxes and of logits, which an exporter may have named otherwise."""
    lists = evidence.floats(3)
    if len(lists) != 2 or {"pred_boxes", "logits"} <= lists.keys():
        return "pred_boxes", "logits"
    boxes, logits = sorted(lists, key=lambda name: not are_probabilities(lists[name]))
    is_plain = are_probabilities(lists[boxes]) and not are_probabilities(lists[logits])
    return (boxes, logits) if is_plain else ("", "")


def _activation(evidence: Evidence, logits: str) -> tuple[Activation, str, bool]:
    """Returns the activation, the reason, and whether that is certain."""
    values, softmax, sigmoid = evidence.answers[logits][0], Activation.SOFTMAX, Activation.SIGMOID
    if kind := evidence.model_type:
        return softmax if kind in _WITH_SOFTMAX else sigmoid, f"config.json says {kind}", True
    if evidence.names == values.shape[1] - 1:
        return softmax, "it has a logit for each name, and one for no object", True
    # On a test pattern nearly every query finds nothing.
    if values.shape[1] > 1 and (values.argmax(axis=1) == values.shape[1] - 1).mean() > 0.5:
        return softmax, "its last logit, which would mean no object, mostly wins", False
    return sigmoid, "none of its logits seems to mean no object", evidence.names == values.shape[1]


class Detr(Family):
    kind, title, defaults = "detr", "DETR", IMAGENET_RANGE | {"size": (1066, 800)}
    constant_inputs = {"pixel_mask": 1}  # noqa: RUF012
    activation, otherwise = Activation.SOFTMAX, "rt-detr"

    def match(self, evidence: Evidence) -> Match | None:
        boxes, logits = _names(evidence)
        if not (layout := query_layout(evidence, boxes, logits, self.activation)):
            return None
        activation, why, is_certain = _activation(evidence, logits)
        if activation != self.activation and not evidence.is_told:
            return None
        return Match(layout, why, "" if is_certain else self.otherwise)


class RtDetr(Detr):
    kind, title = "rt-detr", "RT-DETR, D-FINE or another DETR with sigmoids"
    defaults = UNIT_RANGE | {"size": (640, 640)}
    activation, otherwise = Activation.SIGMOID, "detr"
