"""Tells rival classes from a mask for each class, and both from a detector's grid."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from maskscope.interop.frames.class_names import background_ids
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import KindGuess, ValueStats

_FEW_CLASSES = 16  # among more, a softmax's logits are often all negative
_BOX_CHANNELS, _MOST_ANCHORS = 4, 5
# Anchors × (a box, with or without objectness, and the classes of COCO or Pascal VOC).
_DETECTOR_CHANNELS = {75, 84, 85, 125, 144, 255, 425}
_BOX_PARTS = re.compile(r"box|(?<![a-z])(wh|reg|offsets?|sizes?|obj|objectness)(?![a-z])")


def _level(spec: OutputSpec, probability: float) -> float:
    """Returns the value that stands for a sigmoid's probability."""
    if not spec.sigmoid_range:
        return math.log(probability / (1 - probability))
    low, high = spec.sigmoid_range
    return low + probability * (high - low)


def with_multilabel(
    guess: KindGuess, spec: OutputSpec, v: ValueStats, names: Sequence[str]
) -> KindGuess:
    """Revises the guess for an output whose channels may leave the background out."""
    if v.channels == 1 or v.are_probabilities:
        return guess
    is_named = len(names) == v.channels
    is_sigmoid = bool(spec.sigmoid_range) or spec.is_before_sigmoid
    if is_sigmoid and len(names) == v.channels + 1 and 0 in background_ids(names):
        return KindGuess("multilabel", "it has a sigmoid for each name but the background")
    if is_sigmoid and is_named and background_ids(names):
        return KindGuess("scores", "it has a sigmoid for each class, and one is the background")
    if is_sigmoid and (is_named or guess.kind == "scores"):
        why = f"its {v.channels} channels are sigmoids"
        # With a channel for the background, nearly every pixel would have some class.
        if v.share_below(_level(spec, 0.5 if is_named else 0.25)) < 0.02:
            return KindGuess("scores", f"{why} that leave no pixel out", "multilabel")
        if is_named:
            return KindGuess("multilabel", f"{why}, and none is named as a background")
        return KindGuess("multilabel", f"{why} that leave pixels without a class", "scores")
    if guess.kind != "scores" or background_ids(names):
        return guess
    is_like_sigmoids = 0 < v.low < v.high <= 1 and v.share_below(0.25) > 0.1
    if is_like_sigmoids or (v.channels <= _FEW_CLASSES and v.share_below(-2) > 0.1):
        others = " or ".join(filter(None, ["multilabel", guess.others]))
        return KindGuess("scores", f"{guess.why}, though in places all are low", others)
    return guess


def detector_sign(
    spec: OutputSpec,
    v: ValueStats,
    stride: float,
    names: int,
    shapes: Mapping[str, tuple[int, ...]],
) -> str:
    """Returns what a map of scores has in common with a detector's one grid, if anything.

    `stride` counts the input's pixels for each cell, `names` counts the names that were given,
    and `shapes` are those of all outputs.
    """
    if stride < 4 or not v.cells.size:
        return ""
    for name, shape in shapes.items():
        is_beside = name != spec.name and set(spec.shape_chw[1:]) <= set(shape)
        if is_beside and _BOX_PARTS.search(name.lower()):
            return f"beside {name!r}, as a detector's are"
    if stride >= 32:
        return "on a grid as coarse as a detector's"
    if v.channels <= _BOX_CHANNELS or v.are_probabilities or names == v.channels:
        return ""
    with_anchors = range(names + _BOX_CHANNELS + 1, v.channels + 1, names + _BOX_CHANNELS + 1)
    if names and v.channels in (names + _BOX_CHANNELS, *with_anchors[:_MOST_ANCHORS]):
        return "they are as many as a detector has for its names and a box"
    low, high = v.cells.min(axis=1), v.cells.max(axis=1)
    shares = int(np.count_nonzero((low >= 0) & (low < high) & (high <= 1)))
    if v.channels - _BOX_CHANNELS - 1 <= shares < v.channels and shares > 1:
        return "some are probabilities and a few are not, as in a detector's grid"
    if stride >= 16 or (stride >= 8 and v.channels in _DETECTOR_CHANNELS):
        return "on a grid as coarse as a detector's"
    return ""
