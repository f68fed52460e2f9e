"""Infers which of a model's inputs is the picture, which are state, and which get sliders."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.sampling import MAX_SIDE
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.choices import NO_PICTURE, MergedChoices
from maskscope.models.onnx.header import Header, Shape, Tensor, format_shape, require_memory
from maskscope.models.preprocessing.input_spec import InputSpec, Layout

DEFAULT_SIZE = (512, 512)
MAX_SLIDERS = 1024  # per input; a larger input is filled with a single value
_PIXEL_TYPES = np.float32, np.float16, np.uint8
_MAX_CONDITION_CLASSES = 2000  # for a conditional decoder; a longer table is a text vocabulary
_MAX_BATCH = 128
_MIN_SIDE = 5  # so that no side can be taken for channels
_TEXT = re.compile(r"input_ids|attention_mask|token|text", re.IGNORECASE)
_FACTOR = re.compile(r"ratio|scale|factor", re.IGNORECASE)
_REFERENCE = re.compile(
    r"bgr|back|plate|empty|trimap|(?<![a-z])(bg|ref|reference)(?![a-z])", re.IGNORECASE
)
_EARLIER = re.compile(r"prev|last|past|state|hidden|mem", re.IGNORECASE)
_DIRECTIONS = {"in", "input", "out", "output", "prev", "previous", "next", "new", "past", "present"}


@dataclass(frozen=True)
class ValueInput:
    """An input that gets neither the frame nor state. The user gives it values or a picture."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    values: tuple[float, ...]  # one for each slider
    limits: tuple[float, float]  # of the sliders
    as_picture: InputSpec | None = None  # if it could take one
    file: Path | None = None  # of the picture that it gets in place of the values
    is_missing: bool = False  # it needs a picture, and was given nothing

    @property
    def array(self) -> HostArray:
        flat = np.array(self.values, self.dtype)
        return np.full(self.shape, flat[0]) if len(flat) == 1 else flat.reshape(self.shape)


@dataclass(frozen=True)
class StateInput:
    """A recurrent input, which is fed the previous frame's `output`."""

    name: str
    output: str
    declared: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Inputs:
    picture: InputSpec | None
    values: tuple[ValueInput, ...]
    states: tuple[StateInput, ...]
    reasons: dict[str, str]
    doubts: tuple[str, ...]
    free_sides: tuple[bool, bool]  # width and height

    @property
    def has_free_size(self) -> bool:
        return any(self.free_sides)


def _axes(tensor: Tensor, layout: Layout) -> dict[str, int | None] | None:
    """Returns the length of each axis in `layout`, or None if the tensor has another rank."""
    shape = (None,) * len(layout) if tensor.shape is None else tensor.shape
    fits = len(shape) == len(layout)
    return {"N": 1, "C": 1, **dict(zip(layout, shape, strict=True))} if fits else None


def _channels(tensor: Tensor, layout: Layout) -> int | None:
    return (_axes(tensor, layout) or {})["C"]


def _layouts(tensor: Tensor) -> list[Layout]:
    """Returns the layouts in which the tensor could be a picture, the likeliest first."""
    found = []
    for layout in Layout:
        if (axes := _axes(tensor, layout)) and (axes["C"] or 0) <= 4:
            # With no axis for channels, only fixed sides tell a picture from a list of points.
            sides_fit = (n >= _MIN_SIDE if n else "C" in layout for n in (axes["H"], axes["W"]))
            found += [layout] * (all(sides_fit) and (axes["N"] or 1) <= _MAX_BATCH)
    return sorted(found, key=lambda x: (_channels(tensor, x) is None, "C" not in x))


def _stem(name: str) -> str:
    """Returns a name without its direction, so r1i matches r1o, h0 hn, and state new_state."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    kept = "".join(word for word in words if word not in _DIRECTIONS)
    return re.sub(r"(?<=\d)[io]$|(?<=^[hc])[0n]$", "", kept)


def _may_feed(output: Tensor, fed: Tensor) -> bool:
    if output.shape is None or fed.shape is None:
        return bool(output.dtype == fed.dtype)
    agree = all(None in p or p[0] == p[1] for p in zip(output.shape, fed.shape, strict=False))
    return agree and (output.dtype, len(output.shape)) == (fed.dtype, len(fed.shape))


def _as_picture(tensor: Tensor, frame: InputSpec | None) -> InputSpec | None:
    """Describes a further input as a picture, if it could be one. Free sides follow the frame's."""
    layouts, dtype = _layouts(tensor), tensor.dtype
    if not layouts or dtype is None or dtype not in _PIXEL_TYPES:
        return None
    layout = frame.layout if frame and frame.layout in layouts else layouts[0]
    axes, (width, height) = _axes(tensor, layout) or {}, frame.size if frame else DEFAULT_SIZE
    size, batch = (axes["W"] or width, axes["H"] or height), frame.batch if frame else 1
    return InputSpec(tensor.name, layout, size, dtype, axes["C"] or 3, axes["N"] or batch)


def _needs_picture(tensor: Tensor, frame: InputSpec | None) -> bool:
    """Returns whether zeros make no sense for a further input, as they do for an earlier mask."""
    own = _as_picture(tensor, frame)
    if not (own and frame and own.layout == frame.layout) or _EARLIER.search(tensor.name):
        return False
    return _channels(tensor, own.layout) == 3 or bool(_REFERENCE.search(tensor.name))


class _InputClassifier:
    def __init__(self, model: str, header: Header, merged: MergedChoices) -> None:
        self.model, self.header, self.merged, self.choices = model, header, merged, merged.choices
        self.reasons: dict[str, str] = {}
        self.doubts: list[str] = []
        self.free_sides = False, False

    def named(self, key: str, name: str, is_input: bool = True) -> Tensor:
        tensors = {t.name: t for t in (self.header.inputs if is_input else self.header.outputs)}
        if name not in tensors:
            raise InputError(
                f"{self.model} has no {'input' if is_input else 'output'} {name!r}; "
                f"{self.merged.setting_name(key)} takes {', '.join(tensors)}."
            )
        return tensors[name]

    def refuse_text(self) -> None:
        for tensor in self.header.inputs:
            name, dtype, shape = tensor.name, tensor.dtype, tensor.shape or ()
            # ONNX's bfloat16 and float8 are no types of NumPy's own.
            kind = dtype.kind if dtype is not None and dtype.isbuiltin == 1 else "?"
            has_words = (tensor.id_limit or 0) > _MAX_CONDITION_CLASSES and shape[-1:] != (1,)
            is_sequence = len(shape) == 2 and (shape[1] is None or _TEXT.search(name) or has_words)
            is_tokens = kind == "i" and is_sequence and name not in (self.choices.values or {})
            if kind == "O" or is_tokens:
                raise InputError(
                    f"{self.model} is a text model: its input {name!r} takes "
                    f"{'tokens' if is_tokens else 'strings'}; use a model that takes a picture."
                )
            if kind not in "fiub":
                raise InputError(
                    f"The input {name!r} of {self.model} is no tensor of plain numbers; "
                    "export the model with float32, float16 or integer inputs."
                )

    def find_picture(self) -> Tensor | None:
        if self.choices.input:
            is_none = self.choices.input == NO_PICTURE
            return None if is_none else self.named("input", self.choices.input)
        taken = {*(self.choices.values or ()), *(self.choices.states or ())}
        free = [tensor for tensor in self.header.inputs if tensor.name not in taken]
        likely = [t for t in free if _layouts(t) or self.choices.layout]

        def unlikeliness(tensor: Tensor) -> tuple[bool, ...]:
            channels = [_channels(tensor, layout) for layout in _layouts(tensor)[:1]]
            is_reference = bool(_REFERENCE.search(tensor.name))
            return not channels, channels != [3], channels == [None], is_reference

        return min(likely, key=unlikeliness, default=None)

    def picture(self, tensor: Tensor) -> InputSpec:
        name, specified = tensor.name, self.choices.layout
        layout = specified or next(iter(_layouts(tensor)), None)
        axes = _axes(tensor, layout) if layout else None
        if layout is None or axes is None or (axes["C"] or 0) > 4:
            raise InputError(
                f"The input {name!r} of {self.model} is {format_shape(tensor.shape)}, which is no "
                f"{f'{specified} ' if specified else ''}picture of one to four channels; "
                f"change {self.merged.setting_name('layout' if specified else 'input')}."
            )
        if tensor.dtype is None or tensor.dtype not in _PIXEL_TYPES:
            raise InputError(
                f"The input {name!r} of {self.model} takes {tensor.dtype}; "
                "export it for float32, float16 or uint8."
            )
        size, batch = self._size((axes["W"], axes["H"])), axes["N"] or 1
        spec = InputSpec(name, layout, size, tensor.dtype, axes["C"] or 3, batch)
        require_memory(self.model, "inputs", math.prod(spec.shape) * spec.dtype.itemsize)
        why = (
            f"from {self.merged.setting_name('layout')}"
            if specified
            else self._layout_reason(tensor, layout)
        )
        self.reasons[name] = why + f"; all {batch} of its batch get the picture" * (batch > 1)
        if spec.channels in (2, 4):
            self.doubts.append(
                f"The last of the {spec.channels} channels of {name!r} is taken for an opaque "
                "alpha; a --mean for each channel gives it another value."
            )
        return spec

    def _layout_reason(self, tensor: Tensor, layout: Layout) -> str:
        channels = _channels(tensor, layout)
        if channels is None or ("C" not in layout and len(_layouts(tensor)) > 1):
            self.doubts.append(
                f"{tensor.name!r} is {format_shape(tensor.shape)}, "
                "which leaves the channels open. It is "
                f"taken as {layout} {'grey' if channels else 'RGB'}; --layout settles it."
            )
            return "its shape leaves the channels open"
        if "C" not in layout:
            return "it has two sides and no channels, so it is grey"
        place = {0: "first", 1: "second"}.get(layout.index("C"), "last")
        return f"its {place} axis, of {channels}, is the one short enough for channels"

    def _size(self, fixed: tuple[int | None, int | None]) -> tuple[int, int]:
        wanted = self.choices.size or DEFAULT_SIZE
        size = fixed[0] or wanted[0], fixed[1] or wanted[1]
        self.free_sides = fixed[0] is None, fixed[1] is None
        if self.choices.size and size != wanted and not self.merged.is_hinted("size"):
            raise InputError(
                f"{self.model} has a fixed size of {format_shape(fixed)}; "
                f"drop {self.merged.setting_name('size')}."
            )
        if max(size) > MAX_SIDE:
            raise InputError(
                f"An input of {format_shape(size)} is past the limit of {MAX_SIDE} a side."
            )
        if None in fixed and not self.choices.size:
            self.doubts.append(
                f"The input's size is free, and {format_shape(size)} is a guess; set --size."
            )
        return size

    def state(
        self, tensor: Tensor, unused_outputs: list[Tensor], picture: InputSpec | None
    ) -> StateInput | None:
        """Returns the input as a state if one of `unused_outputs` feeds it, and removes that."""
        name, stem = tensor.name, _stem(tensor.name)
        fitting = [output for output in unused_outputs if _may_feed(output, tensor)]
        same_name = [output for output in fitting if stem and _stem(output.name) == stem]
        is_fixed = tensor.shape and None not in tensor.shape[1:] and len(tensor.shape) > 1
        is_fixed = is_fixed and not _needs_picture(tensor, picture)  # a matte's `fgr` is no state
        same_shape = [
            o for o in fitting if is_fixed and o.shape == tensor.shape and len(unused_outputs) > 1
        ]
        if specified := (self.choices.states or {}).get(name):
            output, why = (
                self.named("states", specified, False),
                f"from {self.merged.setting_name('states')}",
            )
            if not _may_feed(output, tensor):
                raise InputError(
                    f"The output {specified!r} has not the shape and type of {name!r}."
                )
        elif name in (self.choices.values or {}) or not (same_name or same_shape):
            return None
        elif same_name:
            output, why = same_name[0], f"it is named like the output {same_name[0].name!r}"
        else:
            later = [candidate for candidate in same_shape if candidate != self.header.outputs[0]]
            if not later:
                return None
            output, why = later[0], f"it is shaped like the output {later[0].name!r}"
            self.doubts.append(
                f"{output.name!r} is fed back to {name!r}, because their shapes match; "
                "--state INPUT=OUTPUT or --set settles it."
            )
        unused_outputs[:] = [other for other in unused_outputs if other is not output]
        self.reasons[name] = why
        assert tensor.dtype is not None
        return StateInput(
            name, output.name, tensor.shape or output.shape or (None,) * 4, tensor.dtype
        )

    def value(self, tensor: Tensor, picture: InputSpec | None) -> ValueInput:
        name, dtype, declared = tensor.name, tensor.dtype, tensor.shape
        assert dtype is not None
        specified, as_picture = (self.choices.values or {}).get(name), _as_picture(tensor, picture)
        if isinstance(specified, Path):
            return self._given_picture(tensor, as_picture, specified)
        shape = fill_free_axes(declared if declared is not None else (None,), picture)
        if specified and declared and len(specified) > math.prod(shape) and None in declared:
            axis = len(declared) - 1 - declared[::-1].index(None)  # the last free one grows
            shape = (*shape[:axis], max(1, len(specified) // math.prod(shape)), *shape[axis + 1 :])
        count = math.prod(shape)
        require_memory(self.model, "inputs", count * dtype.itemsize)
        is_factor = bool(_FACTOR.search(name))
        limits = (0.05, 1.0) if is_factor else (-3.0, 3.0)
        if dtype.kind != "f":
            limits = 0, (tensor.id_limit or (2 if dtype.kind == "b" else 10)) - 1
        values = specified or (float(is_factor),)
        if len(values) not in (1, count) or not _fit_dtype(values, dtype, tensor.id_limit):
            ids = f" from 0 to {tensor.id_limit - 1}" if tensor.id_limit else ""
            raise InputError(
                f"{self.merged.setting_name('values')} gives {name!r} what it cannot take: it is "
                f"{format_shape(declared)} of {dtype}{ids}, "
                f"so give {count} such values or one for all."
            )
        self.reasons[name] = "it is no picture"
        is_missing = not specified and _needs_picture(tensor, picture)
        if as_picture:
            self.reasons[name] = "only one input gets the frame"
        if is_missing:
            self.doubts.append(needs_picture_text(self.model, name))
        elif as_picture and not specified:
            self.doubts.append(
                f"{name!r} could be a picture too, and gets zeros; --input or --set settles it."
            )
        values *= count if len(values) == 1 and count <= MAX_SLIDERS else 1
        return ValueInput(name, shape, dtype, values, limits, as_picture, is_missing=is_missing)

    def _given_picture(self, tensor: Tensor, spec: InputSpec | None, file: Path) -> ValueInput:
        name, setting = tensor.name, self.merged.setting_name("values")
        if spec is None:
            raise InputError(
                f"{name!r} is {format_shape(tensor.shape)} of {tensor.dtype}, which is no picture; "
                f"for it {setting} takes numbers with commas, not {file.name!r}."
            )
        require_memory(self.model, "inputs", math.prod(spec.shape) * spec.dtype.itemsize)
        self.reasons[name] = f"it gets {file.name}, from {setting}"
        return ValueInput(name, spec.shape, spec.dtype, (), (0, 0), spec, file)


def needs_picture_text(model: str, name: str) -> str:
    return (
        f"{model} needs a second picture for {name!r}; give it with --set {name}=FILE, or zeros "
        f"with --set {name}=0. --input says which input gets the frame."
    )


def _fit_dtype(values: tuple[float, ...], dtype: np.dtype[Any], id_limit: int | None) -> bool:
    if dtype.kind == "f":
        return max(map(abs, values)) <= float(np.finfo(dtype).max)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = (0, id_limit - 1) if id_limit else (low, high)
    return all(value == int(value) and low <= value <= high for value in values)


def fill_free_axes(shape: Shape, picture: InputSpec | None) -> tuple[int, ...]:
    """Fills a shape's free axes from the picture's shape if their ranks match, or else with 1."""
    like = (1,) * len(shape)
    if picture and len(shape) == len(picture.layout) > 2:
        like = tuple(
            1 if axis == "C" else n for axis, n in zip(picture.layout, picture.shape, strict=True)
        )
    return tuple(n or other for n, other in zip(shape, like, strict=True))


def infer_inputs(model: str, header: Header, merged: MergedChoices) -> Inputs:
    classifier = _InputClassifier(model, header, merged)
    for key in ("values", "states"):
        for name in getattr(merged.choices, key) or ():
            classifier.named(key, name)
    classifier.refuse_text()
    chosen = classifier.find_picture()
    picture = classifier.picture(chosen) if chosen else None
    values, states, unused_outputs = [], [], list(header.outputs)
    for tensor in header.inputs:
        if tensor is chosen:
            continue
        if state := classifier.state(tensor, unused_outputs, picture):
            states.append(state)
        else:
            values.append(classifier.value(tensor, picture))
    if not picture and not merged.choices.input:
        for value in values:
            if len(value.values) < math.prod(value.shape) and not value.file:
                raise InputError(
                    f"{model} takes {format_shape(value.shape)}, "
                    "which is no picture of one to four "
                    f"channels; --input {NO_PICTURE} runs it on one value throughout."
                )
    found = tuple(values), tuple(states), classifier.reasons, tuple(classifier.doubts)
    return Inputs(picture, *found, classifier.free_sides)
