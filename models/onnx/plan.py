"""What is known of an ONNX model before it runs: its inputs, and their preprocessing."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import stamp_of
from maskscope.models.backends.agreement import COARSE_TOLERANCE, TOLERANCE
from maskscope.models.backends.backend import OnnxModel
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.model import Traits
from maskscope.models.onnx import hints
from maskscope.models.onnx.choices import (
    OTHER_MODEL,
    OUTPUT_KEYS,
    Choices,
    Layer,
    MergedChoices,
    OnnxRequest,
)
from maskscope.models.onnx.detectors.family import Family
from maskscope.models.onnx.header import Header, read_header
from maskscope.models.onnx.input_detection import Inputs, infer_inputs
from maskscope.models.onnx.sidecar import read_sidecar, referenced_files, sidecar_of
from maskscope.models.preprocessing.input_spec import Fit, InputSpec, Preprocessing
from maskscope.models.preprocessing.picture_file import read_rgba
from maskscope.models.preprocessing.preprocess import preprocess
from maskscope.models.preprocessing.resize import resized

NORMALISATION = "scale", "mean", "std"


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
    stored: tuple[Layer, ...]  # from the files; the last is its TOML file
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

    def with_defaults_of(self, family: Family) -> "Plan":
        """Returns the plan with what a family of detectors expects, where nothing else says."""
        inputs = {tensor.name for tensor in self.header.inputs}
        values = {name: (v,) for name, v in family.constant_inputs.items() if name in inputs}
        defaults = Choices(**family.defaults, values=values or None)
        layer = Layer(f"the defaults of {family.title}", defaults, is_hint=True)
        return replace(self, stored=(layer, *self.stored))

    @property
    def _layers(self) -> tuple[Layer, ...]:
        hints, own = self.stored[:-1], self.stored[-1:]
        return *hints, *self._inherited, *own, *self.request.layers

    @property
    def _inherited(self) -> list[Layer]:
        """What fits of the choices for the model that it runs beside."""
        theirs, header = self.request.inherited, self.header
        inputs, outputs = ({t.name for t in each} for each in (header.inputs, header.outputs))
        if not outputs.issuperset(theirs.tensors):
            theirs = theirs.without(["tensor", *OUTPUT_KEYS])
        named = *(theirs.values or ()), *(theirs.states or ()), *filter(None, [theirs.input])
        if not (inputs.issuperset(named) and outputs.issuperset((theirs.states or {}).values())):
            theirs = theirs.without(["input", "values", "states"])
        return [Layer(OTHER_MODEL, theirs, is_hint=True)] if theirs.explicit else []

    @property
    def inherits(self) -> bool:
        """Whether any choice in effect is that of the model that it runs beside."""
        return any(layer.origin == OTHER_MODEL for layer in self.merged.layers.values())

    @property
    def own_choices(self) -> Choices:
        """The user's choices, without what came with the model."""
        own = [layer for layer in self._layers if not layer.is_hint]
        return MergedChoices.of(own, self.header.outputs[0].name).choices

    @property
    def overridden_hints(self) -> list[str]:
        """The preprocessing in which the model beside it has overruled what came with this one."""
        hinted = MergedChoices.of(self.stored[:-1], self.header.outputs[0].name).choices.explicit
        return [
            key
            for key, layer in self.merged.layers.items()
            if layer.origin == OTHER_MODEL
            and key in Preprocessing.__dataclass_fields__
            and hinted.get(key) not in (None, getattr(layer.choices, key))
        ]

    @property
    def overrides(self) -> Choices:
        """The merged choices of the project, the command line and the window."""
        before = MergedChoices.of(self.stored, first := self.header.outputs[0].name).choices
        return MergedChoices.of(self.request.layers, before.last_tensor or first).choices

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
        if frame_size and (how.crop or how.fit != Fit.STRETCH):
            rgba = resized(rgba, frame_size, how.resize)
        return preprocess(rgba, spec, how)

    def explaining_errors(self, where: str) -> AbstractContextManager[None]:
        picture = self.inputs.picture
        if picture and self.inputs.has_free_size:
            where += f" at --size {picture.size[0]}x{picture.size[1]}"
        return explaining_errors(self.request.name, where)

    def choices_to_save(self) -> Choices:
        """Returns the user's choices and the preprocessing in use, which is then no guess."""
        own = self.own_choices
        if not (picture := self.inputs.picture):
            return own
        keys = *NORMALISATION, "bgr", "fit", "resize"
        size = picture.size if self.inputs.has_free_size else None
        return own.overridden_by(Choices(size=size, **{k: getattr(self.how, k) for k in keys}))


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
