"""Ultralytics' exports that need no NMS: rows of a box, a score and a class."""

import re

import numpy as np

from maskscope.models.onnx.detectors.family import (
    YOLO_INPUT,
    Evidence,
    Family,
    Match,
    are_probabilities,
    largest,
)
from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.yolo_rows import YoloRows, yolo_rows
from maskscope.models.preprocessing.input_spec import Fit

_LARGEST_SHARE = 2  # of the input's side, for a box that is not in pixels


def _has_classes(rows: YoloRows) -> bool:
    """Returns whether the rows end in a score and a class."""
    if rows.width != 6 or not are_probabilities(rows.values[:, 4]):
        return False
    classes = rows.values[:, 5][np.isfinite(rows.values[:, 5])]
    return bool((classes == classes.round()).all())


class EndToEndYolo(Family):
    kind, title, defaults = "yolo-end-to-end", "YOLO, end to end or with NMS", YOLO_INPUT

    def match(self, evidence: Evidence) -> Match | None:
        for rows in yolo_rows(evidence):
            is_grid = any(evidence.strides_for(rows.count, anchors) for anchors in (1, 3))
            if rows.width == 6 if evidence.is_told else _has_classes(rows) and not is_grid:
                layout = DetectorLayout(
                    **rows.parts(4, 5),
                    is_centred=False,
                    labels=rows.columns.between(5, 6),
                    has_varying_rows=rows.columns.output in evidence.free_rows,
                )
                return Match(layout, "each of its rows is a box in pixels, a score and a class")
        return None


class UltralyticsRtDetr(Family):
    kind, title = "ultralytics-rt-detr", "Ultralytics' RT-DETR"
    defaults = YOLO_INPUT | {"fit": Fit.STRETCH}

    def match(self, evidence: Evidence) -> Match | None:
        said = " ".join(evidence.metadata.get(key, "") for key in ("head", "description"))
        is_stated = evidence.is_told or re.search("rt-?detr", said, re.IGNORECASE)
        for rows in yolo_rows(evidence):
            has_classes, is_grid = _has_classes(rows), evidence.strides_for(rows.count)
            has_shares = 0 < largest(rows.values[:, :4]) <= _LARGEST_SHARE
            if is_stated or (has_classes and has_shares and not is_grid):
                # Its earlier exports have a score for each class.
                layout = DetectorLayout(
                    **rows.parts(4, 5 if has_classes else None),
                    is_centred=True,
                    box_range=(1, 1),
                    labels=rows.columns.between(5, 6) if has_classes else None,
                )
                why = "its metadata says so" if is_stated else "its boxes lie from 0 to 1"
                return Match(layout, why)
        return None
