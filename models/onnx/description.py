"""Describes an ONNX model that has been tried: what it shows, its classes, and the doubts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from maskscope.interop.system.errors import InputError
from maskscope.models.model import Traits
from maskscope.models.onnx.choices import (
    Choices,
    OnnxRequest,
)
from maskscope.models.onnx.free_sizes import size_doubts
from maskscope.models.onnx.header import format_shape
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.labels import names_for_channels, without_surplus
from maskscope.models.onnx.output_detection import first_to_show
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.plan import Plan
from maskscope.models.preprocessing.input_spec import InputSpec


def _choose(plan: Plan, outputs: Sequence[OutputSpec]) -> OutputSpec:
    model, wanted = plan.request.name, plan.merged.choices.tensor
    candidates = [spec for spec in outputs if wanted in (None, spec.name)]
    if found := first_to_show(candidates):
        return found
    spec = max(candidates, key=lambda spec: (spec.cause == "a detector", bool(spec.cause)))
    what = f"{spec.name!r} is {format_shape(spec.shape)}, {spec.why}"
    if wanted and (others := [other.name for other in outputs if other.kind]):
        raise InputError(f"The output {what}; --tensor can show {', '.join(others)}.")
    verdict = f"looks like {spec.cause}" if spec.cause else "gives nothing to show"
    raise InputError(
        f"{model} {verdict}: its output {what}; use a model that gives a map or picture, "
        "or say what it is with --tensor and --kind."
    )


def _names(plan: Plan, output: OutputSpec) -> tuple[tuple[str, ...], str | None]:
    """Returns the class names, and a doubt if those that came with the model do not fit."""
    given = plan.merged.choices.labels or ()
    if output.kind != "labels" or output.id_limit:
        given = names_for_channels(given, output.shape_chw[0])
    names, classes = HEADS[str(output.kind)].class_names(output, given)
    names = without_surplus(names, classes)
    if len(names) in (0, classes):
        return names, None
    trouble = f"has {classes} classes but {plan.merged.setting_name('labels')} names {len(names)}"
    if plan.merged.is_hinted("labels"):
        return (), f"{output.name!r} {trouble}, so they are not used; give --labels."
    raise InputError(
        f"The output {output.name!r} of {plan.request.name} {trouble}; "
        "give one name a line, class 0 first."
    )


@dataclass(frozen=True, eq=False)
class Description:
    """The `ModelInfo` of an ONNX model."""

    kind: ClassVar[str] = "onnx"
    attention: ClassVar[None] = None
    needs_tensor_cores: ClassVar[bool] = False

    plan: Plan
    outputs: tuple[OutputSpec, ...]
    output: OutputSpec  # the one that is shown
    names: tuple[str, ...]
    names_doubt: str | None

    @classmethod
    def of(cls, plan: Plan, outputs: tuple[OutputSpec, ...]) -> "Description":
        output = _choose(plan, outputs)
        return cls(plan, outputs, output, *_names(plan, output))

    def with_edits(self, edited: Choices) -> "Description":
        """Returns a copy with these edits, without reading files. Only `LIVE_KEYS` may differ."""
        return replace(self, plan=replace(self.plan, request=replace(self.request, edited=edited)))

    @property
    def request(self) -> OnnxRequest:
        return self.plan.request

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def short_name(self) -> str:
        return Path(self.name).stem

    @cached_property
    def traits(self) -> Traits:
        return replace(self.plan.traits, gives_masks=self.has_classes)

    @property
    def class_set(self) -> Hashable:
        return self.request.path, self.output.name, self.output.kind, self.names

    @property
    def why_no_masks(self) -> str:
        return (not self.has_classes) * (
            f"The output {self.output.name!r} is taken as {self.output.kind}, which has no "
            "masks; choose another with --tensor, or say what it is with --kind."
        )

    @property
    def input(self) -> InputSpec | None:
        return self.plan.inputs.picture

    @property
    def output_size(self) -> tuple[int, int]:
        _, height, width = self.output.shape_chw
        return width, height

    @property
    def head(self) -> Head:
        return HEADS[str(self.output.kind)]

    @property
    def has_classes(self) -> bool:
        return self.head.has_classes

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.plan.merged.choices.range or self.output.limits

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.output, self.names, self.limits, self.plan.how.bgr)

    @property
    def probabilities(self) -> bool:
        return self.head.holds_probabilities(self.reading)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Messages about what is uncertain. Each names the option that settles it."""
        return doubts_of(self.plan, self.output) + tuple(filter(None, [self.names_doubt]))


def doubts_of(plan: Plan, output: OutputSpec | None) -> tuple[str, ...]:
    guess = (
        f"The preprocessing is a guess ({'BGR' if plan.how.bgr else 'RGB'} from 0 to 1), since "
        "nothing that came with the model says; set --scale, --mean, --std and --bgr."
    )
    off_scale = "The mean is above white, so it is in other units than the pixels; check --scale."
    return (
        *([guess] if plan.is_guessed else []),
        *([off_scale] if max(plan.how.mean) > 255 * abs(plan.how.scale) else []),
        *plan.stored_doubts,
        *plan.inputs.doubts,
        *(output.doubts if output else ()),
        *(size_doubts(plan.inputs, output) if output else ()),
    )
