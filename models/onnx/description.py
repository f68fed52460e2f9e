"""Describes an ONNX model that has been tried: what it shows, its classes, and the doubts."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from maskscope.interop.system.errors import InputError
from maskscope.models.model import Traits
from maskscope.models.onnx.choices import (
    DETECTOR_KEYS,
    LIVE_KEYS,
    Choices,
    OnnxRequest,
)
from maskscope.models.onnx.detector_outputs import assumed_names, detector_names, selection_of
from maskscope.models.onnx.detectors.comparable import comparable
from maskscope.models.onnx.detectors.families import FAMILIES, POSE, ROTATED
from maskscope.models.onnx.detectors.select_host import Selection
from maskscope.models.onnx.free_sizes import size_doubts
from maskscope.models.onnx.header import format_shape
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.labels import names_for_channels, without_surplus
from maskscope.models.onnx.output_detection import first_to_show
from maskscope.models.onnx.output_spec import UNKNOWN_DETECTOR, OutputSpec
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.sidecar import sidecar_of
from maskscope.models.preprocessing.input_spec import InputSpec


def _choose(plan: Plan, outputs: Sequence[OutputSpec], wanted: str | None) -> OutputSpec:
    """Returns the output of that name, or the one to show by default. It must have a kind."""
    model, kind = plan.request.name, plan.merged.choices.kind
    candidates = [spec for spec in outputs if wanted in (None, spec.name)]
    said = [spec for spec in candidates if spec.detector and spec.kind == kind]
    if found := first_to_show(said or candidates):
        return found
    spec = max(
        candidates, key=lambda spec: (spec.cause not in ("", "a classifier"), bool(spec.cause))
    )
    what = f"{spec.name!r} is {format_shape(spec.shape)}, {spec.why}"
    if wanted and (others := [other.name for other in outputs if other.kind]):
        raise InputError(f"The output {what}; --tensor can show {', '.join(others)}.")
    if spec.cause in (POSE, ROTATED):
        raise InputError(
            f"{model} is {spec.cause}, which maskscope cannot draw; use one that gives upright "
            "boxes, masks or a map."
        )
    if spec.cause == UNKNOWN_DETECTOR:
        raise InputError(
            f"{model} looks like a detector of no known family: its output {what}; if it is one, "
            f"name it with --kind ({', '.join(FAMILIES)}), and give the --size that it is for."
        )
    verdict = f"looks like {spec.cause}" if spec.cause else "gives nothing to show"
    raise InputError(
        f"{model} {verdict}: its output {what}; use a model that gives a map or picture, "
        "or say what it is with --tensor and --kind."
    )


def _names(plan: Plan, output: OutputSpec) -> tuple[tuple[str, ...], str | None]:
    """Returns the class names, and a doubt if those that came with the model do not fit."""
    given = plan.merged.choices.labels or ()
    if output.detector and not given:
        return assumed_names(output.detector)
    if output.detector:
        names, classes = detector_names(output.detector, given)
    else:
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
    is_beneath: bool = False  # another output is the last named, which the choices describe
    selection: Selection | None = field(init=False)  # of a detector

    def __post_init__(self) -> None:
        found, merged = self.output.detector, self.plan.merged
        object.__setattr__(self, "selection", found and selection_of(self.plan, found, self.names))
        for key in merged.choices.explicit.keys() & DETECTOR_KEYS:
            if not (merged.is_hinted(key) or any(output.detector for output in self.outputs)):
                raise InputError(
                    f"{self.name} is no detector, so it takes no {merged.setting_name(key)}."
                )

    @classmethod
    def of(cls, plan: Plan, outputs: tuple[OutputSpec, ...]) -> "Description":
        *_, output = (_choose(plan, outputs, n) for n in plan.merged.choices.tensors or [None])
        return cls(plan, outputs, output, *_names(plan, output))

    @cached_property
    def shown(self) -> "tuple[Description, ...]":
        """This one, and then one for each further output that is shown."""
        by_name, found = {output.name: output for output in self.outputs}, [self]
        for output in map(by_name.__getitem__, self.plan.merged.choices.tensors[:-1]):
            names = assumed_names(output.detector) if output.detector else ((), None)
            found.append(Description(self.plan, self.outputs, output, *names, is_beneath=True))
        return tuple(found)

    def comparable(self, answers: dict[str, Any]) -> dict[str, Any]:
        """Returns all outputs, in the form in which two backends' are compared."""
        found = next(filter(None, (output.detector for output in self.outputs)), None)
        return comparable(found.layout, answers) if found else answers

    @property
    def needed_outputs(self) -> list[str]:
        """The names of the outputs that are shown, or are part of a detector that is."""
        specs = (each.output for each in self.shown)
        return [n for s in specs for n in (s.detector.layout.outputs if s.detector else [s.name])]

    def with_edits(self, edited: Choices) -> "Description":
        """Returns a copy with these edits, without reading files. Only `LIVE_KEYS` may differ."""
        return replace(self, plan=replace(self.plan, request=replace(self.request, edited=edited)))

    def following(self, other: "Description") -> "Description":
        """Returns a copy with the `LIVE_KEYS` of the model that it runs beside, if they fit."""
        theirs = other.plan.own_choices
        live = theirs.without(theirs.explicit.keys() - LIVE_KEYS)
        inherited = self.request.inherited.without(LIVE_KEYS).overridden_by(live)
        with suppress(InputError):
            request = replace(self.request, inherited=inherited)
            return replace(self, plan=replace(self.plan, request=request))
        return self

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
        return replace(self.plan.traits, gives_masks=self.has_classes, detects=bool(self.selection))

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
        if self.output.detector and self.input:
            return self.output.detector.mask_size or self.input.size
        _, height, width = self.output.shape_chw
        return width, height

    @property
    def head(self) -> Head | None:
        """What turns a map into a layer. A detector has none."""
        return HEADS.get(str(self.output.kind))

    @property
    def has_classes(self) -> bool:
        return self.head is None or self.head.has_classes

    @property
    def limits(self) -> tuple[float, float] | None:
        return (None if self.is_beneath else self.plan.merged.choices.range) or self.output.limits

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.output, self.names, self.limits, self.plan.how.bgr)

    @property
    def probabilities(self) -> bool:
        return self.head is not None and self.head.holds_probabilities(self.reading)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Messages about what is uncertain. Each names the option that settles it."""
        beneath = (doubt for each in self.shown[1:] for doubt in each.output.doubts)
        return *doubts_of(self.plan, self.output), *filter(None, [self.names_doubt]), *beneath


def doubts_of(plan: Plan, output: OutputSpec | None) -> tuple[str, ...]:
    guess = (
        f"The preprocessing is a guess ({'BGR' if plan.how.bgr else 'RGB'} from 0 to 1), since "
        "nothing that came with the model says; set --scale, --mean, --std and --bgr."
    )
    overruled = (
        f"It gets the {', '.join(plan.overridden_hints)} of the model beside it, in place of what "
        f"came with it; {sidecar_of(plan.request.path).name} can say otherwise."
    )
    off_scale = "The mean is above white, so it is in other units than the pixels; check --scale."
    return (
        *([guess] if plan.is_guessed else []),
        *([off_scale] if max(plan.how.mean) > 255 * abs(plan.how.scale) else []),
        *([overruled] if plan.overridden_hints else []),
        *plan.stored_doubts,
        *plan.inputs.doubts,
        *(output.doubts if output else ()),
        *(size_doubts(plan.inputs, output) if output and output.layout else ()),
    )
