"""Puts a detector's outputs into a form in which two backends' can be compared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskscope.models.onnx.detectors.layout import DetectorLayout
from maskscope.models.onnx.detectors.select_host import probabilities

_ROWS = 100


@np.errstate(all="ignore")
def comparable(layout: DetectorLayout, answers: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the answers, with the scores apart, since boxes in pixels would hide their errors.

    A model that needs no NMS orders its rows by score, where rounding may swap two. Its outputs
    give way to the largest scores, and the largest boxes times scores, each column sorted.
    """
    name, scores = layout.boxes.output, np.asarray(layout.scores.of(answers), np.float32)
    best = probabilities(scores, layout.activation).max(axis=1)
    if layout.nms_iou is not None:
        return {**answers, f"the scores in {name}": np.append(best, (0, 1))}
    rows = np.column_stack([best, layout.boxes.of(answers) * best[:, None]])
    largest = np.sort(np.pad(rows, ((_ROWS, 0), (0, 0))), axis=0)[-_ROWS:]
    whole = np.abs(layout.boxes.of(answers)).max(initial=1)  # so that the range is not the noise's
    return {n: answer for n, answer in answers.items() if n not in layout.outputs} | {
        f"the scores of {name}": np.append(largest[:, 0], (0, 1)),
        f"the boxes of {name}": np.append(largest[:, 1:], (0, 2 ** np.ceil(np.log2(whole)))),
    }
