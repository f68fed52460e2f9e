"""Scores one model's results against either kind of ground truth."""

from collections.abc import Sequence

import numpy as np

from maskscope.app.scoring.average_precision import DetectionTally, InstanceTruth
from maskscope.app.scoring.iou import Tally, score_result
from maskscope.app.scoring.truth import Truth
from maskscope.interop.frames.result import Result
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.render.masks import Counts
from maskscope.render.readback import Readback

AnyTruth = Truth | InstanceTruth


class Scorer:
    """Label pictures fill `pixels`, and a COCO file fills `detections`."""

    def __init__(self, truth: AnyTruth) -> None:
        self._truth, self.pixels = truth, Tally()
        self.detections = DetectionTally(truth) if isinstance(truth, InstanceTruth) else None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed in matching the truth to the model's classes."""
        return (self.detections or self.pixels).notes

    def add(
        self, result: Result, readback: Readback, objects: Sequence[TrackedObject]
    ) -> Counts | None:
        if isinstance(self._truth, Truth):
            return score_result(result, self._truth, readback, self.pixels, objects)
        if not (self.detections and (layer := readback.detections(result))):
            raise InputError(
                f"{self._truth.request.folder.name} is COCO, against which only a detector is "
                "scored; for this model give label pictures."
            )
        self.detections.add(result.picture, layer)
        return Counts.of_table(np.asarray(layer.table))
