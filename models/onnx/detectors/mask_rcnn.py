"""torchvision's Mask R-CNN, and its detectors without masks: as many rows as it has found."""

from maskscope.models.onnx.detectors.family import UNIT_RANGE, Evidence, Family, Match
from maskscope.models.onnx.detectors.layout import Columns, DetectorLayout, MaskMaps


class MaskRcnn(Family):
    kind, title = "mask-rcnn", "Mask R-CNN or another of torchvision's detectors"
    defaults = UNIT_RANGE | {"size": (1066, 800)}

    def match(self, evidence: Evidence) -> Match | None:
        """Its outputs have any names, so they are told by their shapes and types."""
        answers, maps = evidence.answers, evidence.floats(4)
        boxes = [name for name, rows in evidence.floats(2).items() if rows.shape[1] == 4]
        labels = [n for n, a in answers.items() if a.ndim == 1 and a.dtype in ("int64", "int32")]
        parts = [*boxes, *evidence.floats(1), *labels]
        if (len(boxes), len(labels), len(parts)) != (1, 1, 3) or len(answers) > 3 + len(maps):
            return None
        rows = len(answers[boxes[0]])
        # Masks that are not pasted into the input would be drawn in the wrong place.
        masks = [name for name, each in maps.items() if each.shape[1:] == (1, *evidence.size[::-1])]
        if len(masks) != len(maps) or any(len(answers[name]) != rows for name in parts + masks):
            return None
        box, score, label = (Columns(name, has_batch=False) for name in parts)
        layout = DetectorLayout(
            box,
            score,
            is_centred=False,
            labels=label,
            masks=MaskMaps(masks[0], threshold=0.5, has_batch=False) if masks else None,
            has_varying_rows=True,
        )
        return Match(layout, "it gives lists of boxes, classes and scores, with no batch")
