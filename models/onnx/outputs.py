"""Infers what a model's outputs are by looking at their values for a test pattern."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.result import MAX_CLASSES
from maskscope.interop.frames.sampling import MAX_SIDE
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import Choices, Kind, ScoreKind
from maskscope.models.onnx.header import Tensor, format_shape
from maskscope.models.onnx.output_shapes import (
    FEATURES,
    candidate_layouts,
    detector_parts,
    features,
    unflattened,
)
from maskscope.models.onnx.output_values import KindGuess, ValueStats, guess_kind
from maskscope.models.preprocessing.input_spec import InputSpec, Layout

_TIE = 0.02
_COARSE_STRIDE = 32  # input pixels per output cell
_KIND_NAMES = {
    Kind.SCORES: "scores",
    Kind.MASK: "a mask",
    Kind.MATTE: "a matte",
    Kind.LABELS: "a label map",
    Kind.SCALAR: "a scalar map",
    Kind.PICTURE: "a picture",
    Kind.FEATURES: "features",
}


@dataclass(frozen=True)
class OutputSpec:
    """Describes one output. If it cannot be shown, `kind` is None and `why` says what it is."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None
    why: str
    kind: Kind | None = None
    layout: Layout | None = None
    doubts: tuple[str, ...] = ()
    probabilities: bool = False
    limits: tuple[float, float] | None = None  # the values of black and white, or clear and opaque
    id_limit: int | None = None  # of a label map, if the graph shows it
    cause: str = ""  # the unsupported kind of model that has such an output
    unflattened: tuple[int, ...] | None = None

    def with_warning(self, doubt: str) -> "OutputSpec":
        return replace(self, doubts=(*self.doubts, f"{self.name!r} {doubt}"))

    def frame_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape of the batch's first item, as three axes in memory order."""
        assert self.layout is not None
        if self.unflattened:
            return self.unflattened
        return shape[-3:] if "C" in self.layout else (1, *shape[-2:])

    def frame(self, values: HostArray) -> HostArray:
        shape = self.frame_shape(values.shape)
        return values.reshape(-1)[: math.prod(shape)].reshape(shape)

    def as_chw(self, frame: Array) -> Array:
        return frame.transpose(2, 0, 1) if self._has_channels_last else frame

    @property
    def _has_channels_last(self) -> bool:
        return self.layout in (Layout.NHWC, Layout.HWC)

    @property
    def shape_chw(self) -> tuple[int, ...]:
        frame = self.frame_shape(self.shape)
        return (frame[2], *frame[:2]) if self._has_channels_last else frame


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


def _with_range(spec: OutputSpec, v: ValueStats, choices: Choices) -> OutputSpec:
    """Returns `spec` with its value range, and with whether it holds probabilities."""
    is_in_bytes = v.is_integer or 0 <= v.low < 16 < v.high <= 255.5
    if spec.kind == Kind.PICTURE or (spec.kind in (Kind.MASK, Kind.MATTE) and is_in_bytes):
        is_boolean = spec.dtype == bool or (spec.kind == Kind.MASK and v.high <= 1)
        spec = replace(spec, limits=(0, 1) if is_boolean else v.picture_limits)
    if spec.kind not in (Kind.SCORES, Kind.MASK):
        return replace(spec, probabilities=spec.kind == Kind.MATTE)
    if choices.scores:
        given = choices.scores == ScoreKind.PROBABILITIES
        return replace(spec, probabilities=given, limits=spec.limits if given else None)
    spec = replace(spec, probabilities=v.are_probabilities or spec.limits is not None)
    is_odd = not (v.in_unit_range or v.is_integer) and (spec.probabilities or v.low >= 0)
    if spec.kind == Kind.MASK and is_odd and not choices.range:
        split = sum(spec.limits or (0, 1)) / 2 if spec.probabilities else 0
        return spec.with_warning(
            f"runs from {v.span}, and is split at {split:g}; set --scores or --range."
        )
    return spec


def _infer_output(
    spec: OutputSpec,
    sample: HostArray,
    picture: InputSpec | None,
    choices: Choices,
    is_features: str,
) -> OutputSpec:
    spec = _with_layout(spec, picture, choices.output_layout)
    if spec.layout is None:
        return spec
    channels, height, width = spec.shape_chw
    if channels > MAX_CLASSES or max(height, width) > MAX_SIDE:
        why = f"past the limit of {MAX_CLASSES} channels and {MAX_SIDE} a side"
        return replace(spec, why=why, layout=None)
    v = ValueStats(np.asarray(spec.as_chw(spec.frame(sample))))
    kind, why, others = guess_kind(spec.name, v, picture is not None)
    if is_features:
        kind, why, others = KindGuess(Kind.FEATURES, is_features)
    elif channels == 1 and spec.id_limit:
        kind, why, others = KindGuess(Kind.LABELS, f"an ArgMax chooses among {spec.id_limit}")
    elif spec.dtype == bool and channels == 1:
        kind, why, others = KindGuess(Kind.MASK, "it holds true and false")
    elif picture and kind == Kind.SCORES and picture.size[0] >= _COARSE_STRIDE * width:
        why, others = f"{why}, though on a grid as coarse as a detector's", "features"
    if choices.kind or (choices.scores and kind not in (Kind.SCORES, Kind.MASK, Kind.MATTE)):
        kind, why, others = KindGuess(choices.kind or Kind.SCORES, "it was said to be")
    if kind == Kind.SCORES and channels == 1:
        kind = Kind.MASK
    if kind not in kinds_for(channels):
        raise InputError(f"The output {spec.name!r} has {channels} channels, so it is no {kind}.")
    spec = replace(spec, kind=kind, why=why)
    if others:
        settled = f"--kind settles it ({kind}, or else {others})"
        spec = spec.with_warning(f"is taken for {_KIND_NAMES[kind]}, as {why}; {settled}.")
    return _with_range(spec, v, choices)


def kinds_for(channels: int) -> list[Kind]:
    if channels == 1:
        return [kind for kind in Kind if kind != Kind.SCORES]
    return [Kind.SCORES, *[Kind.PICTURE] * (channels in (3, 4)), Kind.FEATURES]


def classify_outputs(
    answers: Mapping[Tensor, object], picture: InputSpec | None, choices: Choices
) -> list[OutputSpec]:
    """Describes each output.

    `choices` applies to its `tensor`, or else the first that can be shown.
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
        spec = OutputSpec(name, sample.shape, sample.dtype, "", id_limit=tensor.id_limit)
        if name in detected and not (choices.kind or choices.output_layout):
            return replace(spec, why=detected[name], cause="a detector")
        return _infer_output(spec, sample, picture, choices, featured.get(name, ""))

    specs = [infer(tensor, Choices()) for tensor in answers]
    chosen = choices.tensor or (first_to_show(specs) or specs[0]).name
    return [
        infer(t, choices) if t.name == chosen else s for t, s in zip(answers, specs, strict=True)
    ]


def first_to_show(specs: Sequence[OutputSpec]) -> OutputSpec | None:
    """Returns the output to show by default, or None.

    Features come last, and are never chosen beside a classifier's or a detector's outputs.
    """
    if maps := [spec for spec in specs if spec.kind and spec.kind != Kind.FEATURES]:
        return maps[0]
    is_encoder = not any(spec.cause and not FEATURES.search(spec.name) for spec in specs)
    return next((spec for spec in specs if spec.kind and is_encoder), None)
