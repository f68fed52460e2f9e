"""Judges what a model's outputs are, from its answer to a test pattern."""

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
from maskscope.models.onnx.header import Tensor, shown
from maskscope.models.onnx.output_shapes import (
    FEATURES,
    detector_parts,
    features,
    readings,
    unflattened,
)
from maskscope.models.onnx.output_values import Judgement, Values, judge_kind
from maskscope.models.preprocessing.input_spec import InputSpec, Layout

_TIE = 0.02
_COARSE = 32  # pixels to a cell
_CALLED = {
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
    """One that cannot be shown has no `kind`, and `why` then says what it is."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None
    why: str
    kind: Kind | None = None
    layout: Layout | None = None
    doubts: tuple[str, ...] = ()
    probabilities: bool = False
    limits: tuple[float, float] | None = None  # black and white, or clear and opaque
    id_limit: int | None = None  # of a label map, if the graph shows it
    cause: str = ""  # what kind of model has such an output, where that is the trouble
    unflattened: tuple[int, ...] | None = None

    def doubting(self, doubt: str) -> "OutputSpec":
        return replace(self, doubts=(*self.doubts, f"{self.name!r} {doubt}"))

    def frame_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The first of the batch, as three axes in memory order."""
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


def _laid_out(spec: OutputSpec, fed: InputSpec | None, told: Layout | None) -> OutputSpec:
    if told:
        extra = spec.shape[: -len(told)]
        if len(spec.shape) < len(told) or math.prod(extra) != 1 or 0 in spec.shape:
            raise InputError(
                f"The output {spec.name!r} is {shown(spec.shape)}, not {told}; "
                "change --output-layout."
            )
        return replace(spec, layout=told)
    if whole := unflattened(spec.shape, fed):
        return replace(spec, layout=Layout.HWC, unflattened=whole)
    if not (found := readings(spec.shape, fed)):
        if fed and sum(n != 1 for n in spec.shape[1:]) < 2:
            return replace(spec, why="one number for each class", cause="a classifier")
        return replace(spec, why="no map with the input's proportions")
    (misfit, layout), *others = found
    spec, is_cube = (
        replace(spec, layout=layout),
        len(spec.shape) > 2 and len(set(spec.shape[-3:])) == 1,
    )
    if is_cube or (others and others[0][0] - misfit < _TIE):
        return spec.doubting(f"fits two layouts, and is taken as {layout}; set --output-layout.")
    return spec


def _with_levels(spec: OutputSpec, v: Values, said: Choices) -> OutputSpec:
    """How its numbers are to be read."""
    is_in_bytes = v.is_whole or 0 <= v.low < 16 < v.high <= 255.5
    if spec.kind == Kind.PICTURE or (spec.kind in (Kind.MASK, Kind.MATTE) and is_in_bytes):
        is_boolean = spec.dtype == bool or (spec.kind == Kind.MASK and v.high <= 1)
        spec = replace(spec, limits=(0, 1) if is_boolean else v.picture_limits)
    if spec.kind not in (Kind.SCORES, Kind.MASK):
        return replace(spec, probabilities=spec.kind == Kind.MATTE)
    if said.scores:
        given = said.scores == ScoreKind.PROBABILITIES
        return replace(spec, probabilities=given, limits=spec.limits if given else None)
    spec = replace(spec, probabilities=v.are_probabilities or spec.limits is not None)
    is_odd = not (v.are_shares or v.is_whole) and (spec.probabilities or v.low >= 0)
    if spec.kind == Kind.MASK and is_odd and not said.range:
        split = sum(spec.limits or (0, 1)) / 2 if spec.probabilities else 0
        return spec.doubting(
            f"runs from {v.span}, and is split at {split:g}; set --scores or --range."
        )
    return spec


def _judge(
    spec: OutputSpec, sample: HostArray, fed: InputSpec | None, said: Choices, is_features: str
) -> OutputSpec:
    spec = _laid_out(spec, fed, said.output_layout)
    if spec.layout is None:
        return spec
    channels, height, width = spec.shape_chw
    if channels > MAX_CLASSES or max(height, width) > MAX_SIDE:
        why = f"past the limit of {MAX_CLASSES} channels and {MAX_SIDE} a side"
        return replace(spec, why=why, layout=None)
    v = Values(np.asarray(spec.as_chw(spec.frame(sample))))
    kind, why, others = judge_kind(spec.name, v, fed is not None)
    if is_features:
        kind, why, others = Judgement(Kind.FEATURES, is_features)
    elif channels == 1 and spec.id_limit:
        kind, why, others = Judgement(Kind.LABELS, f"an ArgMax chooses among {spec.id_limit}")
    elif spec.dtype == bool and channels == 1:
        kind, why, others = Judgement(Kind.MASK, "it holds true and false")
    elif fed and kind == Kind.SCORES and fed.size[0] >= _COARSE * width:
        why, others = f"{why}, though on a grid as coarse as a detector's", "features"
    if said.kind or (said.scores and kind not in (Kind.SCORES, Kind.MASK, Kind.MATTE)):
        kind, why, others = Judgement(said.kind or Kind.SCORES, "it was said to be")
    if kind == Kind.SCORES and channels == 1:
        kind = Kind.MASK
    if kind not in kinds_for(channels):
        raise InputError(f"The output {spec.name!r} has {channels} channels, so it is no {kind}.")
    spec = replace(spec, kind=kind, why=why)
    if others:
        settled = f"--kind settles it ({kind}, or else {others})"
        spec = spec.doubting(f"is taken for {_CALLED[kind]}, as {why}; {settled}.")
    return _with_levels(spec, v, said)


def kinds_for(channels: int) -> list[Kind]:
    if channels == 1:
        return [kind for kind in Kind if kind != Kind.SCORES]
    return [Kind.SCORES, *[Kind.PICTURE] * (channels in (3, 4)), Kind.FEATURES]


def judge_outputs(
    answers: Mapping[Tensor, object], fed: InputSpec | None, said: Choices
) -> list[OutputSpec]:
    """`said` holds for its `tensor`, or else for the first output that can be shown."""
    arrays = {
        tensor.name: answer
        for tensor, answer in answers.items()
        if isinstance(answer, np.ndarray) and answer.dtype.kind in "fiub"
    }
    shapes = {t.name: arrays[t.name].shape for t in answers if t.name in arrays and not t.id_limit}
    featured = features(shapes, fed)
    detected = detector_parts({n: s for n, s in shapes.items() if n not in featured}, fed)

    def judged(tensor: Tensor, said: Choices) -> OutputSpec:
        if (sample := arrays.get(name := tensor.name)) is None:
            return OutputSpec(name, (), None, "no tensor of numbers")
        spec = OutputSpec(name, sample.shape, sample.dtype, "", id_limit=tensor.id_limit)
        if name in detected and not (said.kind or said.output_layout):
            return replace(spec, why=detected[name], cause="a detector")
        return _judge(spec, sample, fed, said, featured.get(name, ""))

    specs = [judged(tensor, Choices()) for tensor in answers]
    meant = said.tensor or (first_to_show(specs) or specs[0]).name
    return [judged(t, said) if t.name == meant else s for t, s in zip(answers, specs, strict=True)]


def first_to_show(specs: Sequence[OutputSpec]) -> OutputSpec | None:
    """Features come last, and beside a classifier's or a detector's outputs not at all."""
    if maps := [spec for spec in specs if spec.kind and spec.kind != Kind.FEATURES]:
        return maps[0]
    is_encoder = not any(spec.cause and not FEATURES.search(spec.name) for spec in specs)
    return next((spec for spec in specs if spec.kind and is_encoder), None)
