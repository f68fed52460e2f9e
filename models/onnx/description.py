"""Describes an ONNX model: first from its files, then from a trial run."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.interop.system.files import stamp_of
from maskscope.models.backends.agreement import COARSE_TOLERANCE, TOLERANCE
from maskscope.models.backends.backend import OnnxModel, Run
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.model import Traits
from maskscope.models.onnx import hints
from maskscope.models.onnx.choices import (
    Choices,
    Layer,
    MergedChoices,
    OnnxRequest,
)
from maskscope.models.onnx.free_sizes import size_doubts
from maskscope.models.onnx.header import Header, format_shape, read_header
from maskscope.models.onnx.heads.base import Head, Reading
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.input_detection import Inputs, fill_free_axes, infer_inputs
from maskscope.models.onnx.labels import names_for_channels, without_surplus
from maskscope.models.onnx.output_detection import classify_outputs, first_to_show
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import colour_bars
from maskscope.models.onnx.sidecar import read_sidecar, referenced_files, sidecar_of
from maskscope.models.preprocessing.input_spec import Fit, InputSpec, Preprocessing
from maskscope.models.preprocessing.picture_file import read_rgba
from maskscope.models.preprocessing.preprocess import preprocess
from maskscope.models.preprocessing.resize import resized

NORMALISATION = "scale", "mean", "std"
_STRIDES = 32, 16, 8, 4, 2, 1


def companion_files(model: Path, header: Header | None) -> list[Path]:
    """Returns the files that are read along with a model, if they exist."""
    names = hints.CONFIG, hints.PREPROCESSOR
    configs = [path for name in names for path in hints.config_paths(model, name)]
    weights = [model.parent / location for location in header.weight_files] if header else []
    return [sidecar_of(model), *configs, *weights, *referenced_files(model)]


@dataclass(eq=False)
class Plan:
    """What is known of a model from the request and its files, without a backend. Never changed."""

    request: OnnxRequest
    header: Header
    stored: tuple[Layer, ...]  # from the files
    stored_doubts: tuple[str, ...]
    stamps: Mapping[Path, object]  # of the files that were read, and of those that were missing
    pictures: Mapping[Path, HostArray] = field(default_factory=dict)  # RGBA, for further inputs
    merged: MergedChoices = field(init=False)
    inputs: Inputs = field(init=False)
    how: Preprocessing = field(init=False)

    def __post_init__(self) -> None:
        request = self.request
        self.merged = MergedChoices.of(self._layers, self.header.outputs[0].name)
        self.inputs = infer_inputs(request.name, self.header, self.merged)
        self.how = _preprocessing(request.name, self.merged, self.inputs.picture)

    @classmethod
    def read(cls, request: OnnxRequest) -> "Plan":
        path = request.path
        stamps = {path: stamp_of(path)}  # before each is read, so that no change is missed
        header = read_header(path)
        stamps |= {file: stamp_of(file) for file in companion_files(path, header)}
        layers, doubts = hints.read_hints(path, header.metadata)
        own = Layer(sidecar_of(path).name, read_sidecar(path))
        plan = cls(request, header, (*layers, own), doubts, stamps)
        stamps |= {file: stamp_of(file) for file in plan.merged.choices.pictures}
        plan.pictures = {file: read_rgba(file) for file in plan.merged.choices.pictures}
        return plan

    @property
    def _layers(self) -> tuple[Layer, ...]:
        return *self.stored, *self.request.layers

    @property
    def overrides(self) -> Choices:
        """The merged choices of the project, the command line and the window."""
        before = MergedChoices.of(self.stored, first := self.header.outputs[0].name).choices
        return MergedChoices.of(self.request.layers, before.tensor or first).choices

    @property
    def traits(self) -> Traits:
        """The model's traits. `gives_masks` is assumed, since only a trial run can tell."""
        has_state, needs_picture = bool(self.inputs.states), self.inputs.picture is not None
        return Traits(False, has_state, needs_picture, gives_masks=True, is_editable=True)

    @property
    def takes_bytes(self) -> bool:
        return self.inputs.picture is not None and self.inputs.picture.dtype == np.uint8

    @property
    def is_guessed(self) -> bool:
        is_explicit = any(key in self.merged.layers for key in NORMALISATION)
        return self.inputs.picture is not None and not (self.takes_bytes or is_explicit)

    @cached_property
    def model(self) -> OnnxModel:
        request, header = self.request, self.header
        is_fixed = not any(None in state.declared for state in self.inputs.states)
        files = tuple(header.weight_files)
        return OnnxModel(request.name, request.path, files, header.opset, has_fixed_inputs=is_fixed)

    @property
    def tolerance(self) -> float:
        """The tolerance for comparing two backends' outputs."""
        return COARSE_TOLERANCE if self.header.is_low_precision else TOLERANCE

    def value_feed(self, frame_size: tuple[int, int] | None = None) -> dict[str, HostArray]:
        """Returns the arrays of the inputs that get neither the frame nor state."""
        return {
            value.name: self._fitted(self.pictures[value.file], value.as_picture, frame_size)
            if value.file and value.as_picture
            else value.array
            for value in self.inputs.values
        }

    def _fitted(
        self, rgba: HostArray, spec: InputSpec, frame_size: tuple[int, int] | None
    ) -> HostArray:
        """Preprocesses a further picture so that it lies on a frame of that size."""
        how, main = self.how if frame_size else replace(self.how, crop=None), self.inputs.picture
        takes_bytes = spec.dtype == np.uint8
        if not main or (main.channels, self.takes_bytes) != (spec.channels, takes_bytes):
            how = replace(how, scale=1.0 if takes_bytes else 1 / 255, mean=(0.0,), std=(1.0,))
        if frame_size and (how.crop or how.fit == Fit.LETTERBOX):
            rgba = resized(rgba, frame_size, how.resize)
        return preprocess(rgba, spec, how)

    def explaining_errors(self, where: str) -> AbstractContextManager[None]:
        picture = self.inputs.picture
        if picture and self.inputs.has_free_size:
            where += f" at --size {picture.size[0]}x{picture.size[1]}"
        return explaining_errors(self.request.name, where)

    def choices_to_save(self) -> Choices:
        """Returns the user's choices and the preprocessing in use, which is then no guess."""
        own = MergedChoices.of(
            [x for x in self._layers if not x.is_hint], self.header.outputs[0].name
        )
        if not (picture := self.inputs.picture):
            return own.choices
        keys = *NORMALISATION, "bgr", "fit", "resize"
        size = picture.size if self.inputs.has_free_size else None
        return own.choices.overridden_by(
            Choices(size=size, **{k: getattr(self.how, k) for k in keys})
        )


def _preprocessing(model: str, merged: MergedChoices, picture: InputSpec | None) -> Preprocessing:
    explicit = {
        k: v for k, v in merged.choices.explicit.items() if k in Preprocessing.__dataclass_fields__
    }
    how = Preprocessing(**{**explicit, "crop": explicit.get("crop") or None})
    if picture is None:
        return how
    if picture.dtype == np.uint8:  # the graph normalises for itself
        for key, neutral in zip(NORMALISATION, (1, 0, 1), strict=True):
            if np.any(np.array(explicit.get(key, neutral)) != neutral) and not merged.is_hinted(
                key
            ):
                raise InputError(
                    f"{model} takes bytes as they are; drop {merged.setting_name(key)}."
                )
        return replace(how, scale=1.0, mean=(0.0,), std=(1.0,))
    for key in ("mean", "std"):
        values = getattr(how, key)
        if len(set(values)) > 1 and len(values) not in (picture.channels, min(picture.channels, 3)):
            raise InputError(
                f"{merged.setting_name(key)} has {len(values)} values, but {model} takes "
                f"{picture.channels} channel(s); give --{key} one value, or one for each."
            )
        if len(set(values)) == 1 and len(values) not in (3, picture.channels):
            how = replace(how, **{key: values[:1]})
    return how


class Trial(NamedTuple):
    feed: dict[str, HostArray]
    answers: dict[str, Any]


def _starting_shapes(inputs: Inputs) -> list[list[tuple[int, ...]]]:
    """Returns the shapes to try for the initial states, in order.

    Most models with a free state take a single zero; the others need the input's size at a stride.
    """
    templates: list[InputSpec | None] = [None]
    if picture := inputs.picture:
        width, height = picture.size
        templates += [replace(picture, size=(-(-width // n), -(-height // n))) for n in _STRIDES]
    shapes = (
        tuple(fill_free_axes(state.declared, template) for state in inputs.states)
        for template in templates
    )
    return [list(each) for each in dict.fromkeys(shapes)]


def trial_run(plan: Plan, run: Run, outputs: Sequence[str], rgba: HostArray | None = None) -> Trial:
    """Runs the model on `rgba` or a test pattern, with zero states at the shapes they settle on."""
    inputs, picture = plan.inputs, plan.inputs.picture
    feed = plan.value_feed(None if rgba is None else (rgba.shape[1], rgba.shape[0]))
    for array in feed.values() if rgba is None and not picture else ():  # at 0 it may give zeros
        if array.dtype.kind == "f" and not array.any():
            array[...] = np.random.default_rng(0).standard_normal(array.shape)
    if picture:
        how = replace(plan.how, crop=None) if rgba is None else plan.how
        rgba = colour_bars(picture.size) if rgba is None else rgba
        feed[picture.name] = preprocess(rgba, picture, how)
    names = list(dict.fromkeys([*outputs, *(state.output for state in inputs.states)]))

    def answers(shapes: list[tuple[int, ...]]) -> dict[str, Any]:
        pairs = zip(inputs.states, shapes, strict=True)
        feed.update({state.name: np.zeros(shape, state.dtype) for state, shape in pairs})
        return dict(zip(names, run(names, feed), strict=True))

    def fed_back(found: dict[str, Any]) -> list[tuple[int, ...]]:
        return [found[state.output].shape for state in inputs.states]

    *earlier, last = _starting_shapes(inputs)
    for shapes in earlier:
        try:
            found = answers(shapes)
            break
        except MaskscopeError:
            raise
        except Exception:  # ONNX Runtime's errors share no base class
            continue
    else:
        found = answers(shapes := last)
    if fed_back(found) != shapes:
        found = answers(shapes := fed_back(found))
    if fed_back(found) != shapes:
        raise InputError(
            f"The state of {plan.request.name} changes its shape with every frame; "
            "export it with a state of a fixed size."
        )
    return Trial(feed, found)


def infer_outputs(plan: Plan, run: Run) -> tuple[tuple[OutputSpec, ...], Trial]:
    header, merged = plan.header, plan.merged
    names = [tensor.name for tensor in header.outputs]
    if merged.choices.tensor not in (None, *names):
        raise InputError(
            f"{plan.request.name} has no output {merged.choices.tensor!r}; "
            f"{merged.setting_name('tensor')} takes {', '.join(names)}."
        )
    trial = trial_run(plan, run, names)
    answers = trial.answers
    fed_back = {state.output: state.name for state in plan.inputs.states}
    # A mask that is fed back is still what the user came to see.
    meant = merged.choices.tensor or (names[0] if len(fed_back) == len(names) else None)
    shown_ones = {
        t: answers[t.name] for t in header.outputs if t.name not in fed_back or t.name == meant
    }
    classified = {
        s.name: s for s in classify_outputs(shown_ones, plan.inputs.picture, merged.choices)
    }
    return tuple(
        classified.get(name)
        or OutputSpec(
            name, answers[name].shape, answers[name].dtype, f"fed back to {fed_back[name]!r}"
        )
        for name in names
    ), trial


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
