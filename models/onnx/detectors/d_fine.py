"""The makers' exports of D-FINE and RT-DETR, which scale their boxes to a size that they get."""

from maskscope.models.onnx.detectors.family import UNIT_RANGE, Evidence, Family, Match
from maskscope.models.onnx.detectors.layout import Columns, DetectorLayout

_SIZES = "orig_target_sizes"


class DFine(Family):
    kind, title = "d-fine", "D-FINE or RT-DETR, with its post-processing"
    defaults = UNIT_RANGE | {"size": (640, 640)}
    constant_inputs = {_SIZES: 1024}  # noqa: RUF012 (any will do, since the boxes are scaled again)

    def match(self, evidence: Evidence) -> Match | None:
        shapes = {name: answer.shape for name, answer in evidence.answers.items()}
        sizes, rows = evidence.feed.get(_SIZES), shapes.get("scores", ())
        fits = len(rows) == 2 and (shapes.get("labels"), shapes.get("boxes")) == (rows, (*rows, 4))
        if not fits or (sizes is None and not evidence.is_told):
            return None
        layout = DetectorLayout(
            Columns("boxes"),
            Columns("scores"),
            is_centred=False,
            box_range=None if sizes is None else (float(sizes.flat[0]), float(sizes.flat[-1])),
            labels=Columns("labels"),
        )
        return Match(layout, f"it takes {_SIZES}, and gives labels, boxes and scores")
