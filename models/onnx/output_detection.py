"""Infers what a model's outputs are by looking at their values for a test pattern."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import MAX_CLASSES
from maskscope.interop.frames.sampling import MAX_SIDE
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices, ScoreKind
from maskscope.models.onnx.header import Tensor, format_shape
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.labels import names_for_channels
from maskscope.models.onnx.output_channels import detector_sign, with_multilabel
from maskscope.models.onnx.output_shapes import (
    FEATURES,
    candidate_layouts,
    detector_parts,
    features,
    unflattened,
)
from maskscope.models.onnx.output_spec import UNKNOWN_DETECTOR, OutputSpec
from maskscope.models.onnx.output_values import KindGuess, ValueStats, guess_kind
from maskscope.models.preprocessing.input_spec import InputSpec, Layout

_TIE = 0.02


def _with_layout(
    spec: OutputSpec, picture: InputSpec | None, specified: Layout | None
) -> OutputSpec:
    if specified:
        extra = spec.shape[: -len(specified)]
        if len(spec.shape) < len(specified) or math.prod(extra) != 1 or 0 in spec.shape:
            raise InputError(
                f"The output {spec.name!r} is {format_shape(spec.shape)}, not {specified}; "
                "change --output-layout."
            )
        return replace(spec, layout=specified)
    if whole := unflattened(spec.shape, picture):
        return replace(spec, layout=Layout.HWC, unflattened=whole)
    if not (found := candidate_layouts(spec.shape, picture)):
        if picture and sum(n != 1 for n in spec.shape[1:]) < 2:
            return replace(spec, why="one number for each class", cause="a classifier")
        return replace(spec, why="no map with the input's proportions")
    (misfit, layout), *others = found
    spec, is_cube = (
        replace(spec, layout=layout),
        len(spec.shape) > 2 and len(set(spec.shape[-3:])) == 1,
    )
    if is_cube or (others and others[0][0] - misfit < _TIE):
        return spec.with_warning(
            f"fits two layouts, and is taken as {layout}; set --output-layout."
        )
    return spec


def _infer_output(
    spec: OutputSpec,
    sample: HostArray,
    picture: InputSpec | None,
    choices: Choices,
    is_features: str,
    shapes: Mapping[str, tuple[int, ...]],
) -> OutputSpec:
    spec = _with_layout(spec, picture, choices.output_layout)
    if spec.layout is None:
        return spec
    channels, height, width = spec.shape_chw
    if channels > MAX_CLASSES or max(height, width) > MAX_SIDE:
        why = f"past the limit of {MAX_CLASSES} channels and {MAX_SIDE} a side"
        return replace(spec, why=why, layout=None)
    v = ValueStats(np.asarray(spec.as_chw(spec.frame(sample))), spec.is_0_or_255)
    names = names_for_channels(choices.labels or (), channels)
    guess = guess_kind(spec.name, v, picture is not None, names)
    is_logits = spec.sigmoid_range and choices.scores == ScoreKind.LOGITS
    kind, why, others = guess if is_logits else with_multilabel(guess, spec, v, names)
    recognised = [(head, reason) for head in HEADS.values() if (reason := head.recognise(spec))]
    if is_features:
        kind, why, others = KindGuess("features", is_features)
    elif recognised:
        kind, why, others = KindGuess(recognised[-1][0].kind, recognised[-1][1])
    elif picture and kind in ("scores", "multilabel"):
        stride = picture.size[0] / width
        if sign := detector_sign(spec, v, stride, len(names), shapes):
            why, others = f"{why}, though {sign}", " or ".join(filter(None, [others, "features"]))
    if choices.kind or (choices.scores and kind not in ("scores", "multilabel", "mask", "matte")):
        kind, why, others = KindGuess(choices.kind or "scores", "it was said to be")
    if kind == "scores" and channels == 1:
        kind = "mask"
    if not (head := HEADS[kind]).accepts(channels):
        raise InputError(f"The output {spec.name!r} has {channels} channels, so it is no {kind}.")
    spec = replace(spec, kind=kind, why=why)
    if others:
        settled = f"--kind settles it ({kind}, or else {others})"
        spec = spec.with_warning(f"is taken for {head.noun}, as {why}; {settled}.")
    probabilities = choices.scores == ScoreKind.PROBABILITIES if choices.scores else None
    return head.with_levels(spec, v, probabilities, bool(choices.range))


def classify_outputs(
    answers: Mapping[Tensor, object], picture: InputSpec | None, choices: Choices
) -> list[OutputSpec]:
    """Describes each output.

    `choices` applies to its last `tensor`, or else the first that can be shown.
    """
    arrays = {
        tensor.name: answer
        for tensor, answer in answers.items()
        if isinstance(answer, np.ndarray) and answer.dtype.kind in "fiub"
    }
    shapes = {t.name: arrays[t.name].shape for t in answers if t.name in arrays and not t.id_limit}
    featured = features(shapes, picture)
    detected = detector_parts({n: s for n, s in shapes.items() if n not in featured}, picture)

    def infer(tensor: Tensor, choices: Choices) -> OutputSpec:
        if (sample := arrays.get(name := tensor.name)) is None:
            return OutputSpec(name, (), None, "no tensor of numbers")
        spec = replace(
            OutputSpec(name, sample.shape, sample.dtype, ""),
            id_limit=tensor.id_limit,
            sigmoid_range=tensor.sigmoid_range,
            is_before_sigmoid=tensor.is_before_sigmoid,
            is_0_or_255=tensor.is_0_or_255,
        )
        if name in detected and not (choices.kind or choices.output_layout):
            return replace(spec, why=detected[name], cause=UNKNOWN_DETECTOR)
        return _infer_output(spec, sample, picture, choices, featured.get(name, ""), shapes)

    specs = [infer(tensor, Choices()) for tensor in answers]
    chosen = choices.last_tensor or (first_to_show(specs) or specs[0]).name
    return [
        infer(t, choices) if t.name == chosen else s for t, s in zip(answers, specs, strict=True)
    ]


def first_to_show(specs: Sequence[OutputSpec]) -> OutputSpec | None:
    """Returns the output to show by default, or None.

    Features come last, and are never chosen beside a classifier's or a detector's outputs.
    Maps come before a detector. A matte comes before the `fgr` that goes with it, whose colours
    hold only where it is opaque.
    """
    if any(spec.kind == "matte" for spec in specs):
        specs = [spec for spec in specs if (spec.name, spec.kind) != ("fgr", "picture")]
    if maps := [spec for spec in specs if spec.kind and spec.kind != "features"]:
        return min(maps, key=lambda spec: spec.detector is not None)
    is_encoder = not any(spec.cause and not FEATURES.search(spec.name) for spec in specs)
    return next((spec for spec in specs if spec.kind and is_encoder), None)
