"""The settings of an ONNX model, from the command line, its TOML file or the window."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path
from maskscope.models.onnx.detectors.families import FAMILIES
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.labels import NamesFromFile
from maskscope.models.preprocessing.input_spec import Crop, Fit, Layout, Resize

NO_PICTURE = "none"
OTHER_MODEL = "the model beside it"
PROJECT, COMMAND_LINE, WINDOW = "the project", "the command line", "the window"
DETECTOR_KEYS = "threshold", "classes"
# Choices that apply between two frames. The others reload the model.
LIVE_KEYS = frozenset(
    {"scale", "mean", "std", "bgr", "crop", "fit", "pad", "resize", "values", "range"}
).union(DETECTOR_KEYS)
KIND_KEYS = "scores", "range"
OUTPUT_KEYS = "kind", "output_layout", "labels", *KIND_KEYS


class ScoreKind(StrEnum):
    LOGITS = "logits"
    PROBABILITIES = "probabilities"


@dataclass(frozen=True)
class Choices:
    """A model's settings. None defers to a lower layer; an empty tuple explicitly means none."""

    scale: float | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool | None = None
    size: tuple[int, int] | None = None
    crop: Crop | tuple[()] | None = None
    fit: Fit | None = None
    pad: int | None = None
    resize: Resize | None = None
    input: str | None = None
    layout: Layout | None = None
    tensor: str | tuple[str, ...] | None = None  # of several, the other choices are for the last
    kind: str | None = None  # a key of `HEADS` or `FAMILIES`
    scores: ScoreKind | None = None
    output_layout: Layout | None = None
    range: tuple[float, float] | tuple[()] | None = None
    labels: tuple[str, ...] | None = None
    values: Mapping[str, tuple[float, ...] | Path] | None = None  # of the other inputs
    states: Mapping[str, str] | None = None  # for an input, the output that is fed back to it
    threshold: float | None = None
    classes: tuple[str, ...] | None = None  # names or numbers

    @property
    def tensors(self) -> tuple[str, ...]:
        return (self.tensor,) if isinstance(self.tensor, str) else self.tensor or ()

    @property
    def last_tensor(self) -> str | None:
        return self.tensors[-1] if self.tensors else None

    @property
    def explicit(self) -> dict[str, Any]:
        every = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {key: value for key, value in every if value is not None}

    @property
    def pictures(self) -> list[Path]:
        """The picture files that are given to inputs."""
        return [value for value in (self.values or {}).values() if isinstance(value, Path)]

    @property
    def files(self) -> list[Path]:
        """The files that the settings were read from, or that they name."""
        labels = [self.labels.path] if isinstance(self.labels, NamesFromFile) else []
        return [*labels, *self.pictures]

    def without(self, keys: Iterable[str]) -> "Choices":
        return replace(self, **dict[str, Any].fromkeys(keys))

    def overridden_by(self, other: "Choices") -> "Choices":
        explicit = other.explicit
        for key in ("values", "states"):
            if key in explicit:
                explicit[key] = {**(getattr(self, key) or {}), **explicit[key]}
        return replace(self, **explicit)


@dataclass(frozen=True)
class OnnxRequest:
    """A model's file, with what the user has chosen for it. `OnnxSpec` can load it."""

    path: Path
    given: Choices = Choices()  # on the command line
    edited: Choices = Choices()  # in the window
    title: str | None = None  # of a model from the hub, where most files have the same name
    kept: Choices = Choices()  # in a project
    address: str | None = None  # on the hub, or in the catalogue
    inherited: Choices = Choices()  # from the model that it runs beside

    @property
    def name(self) -> str:
        return self.title or self.path.name

    @property
    def layers(self) -> "tuple[Layer, ...]":
        explicit = (PROJECT, self.kept), (COMMAND_LINE, self.given), (WINDOW, self.edited)
        return tuple(Layer(*layer) for layer in explicit)


class Layer(NamedTuple):
    """The choices from one origin, such as a file or the command line."""

    origin: str
    choices: Choices
    is_hint: bool = False  # it came with the model, and gives way where it does not fit


@dataclass(frozen=True)
class MergedChoices:
    """The result of merging the layers of choices."""

    choices: Choices
    layers: Mapping[str, Layer]  # the layer that set each key

    @classmethod
    def of(cls, layers: Sequence[Layer], first_output: str) -> "MergedChoices":
        """Merges the layers; the last one wins.

        Choosing another output or kind drops what the user chose for the previous one.
        """
        choices, origins = Choices(), dict[str, Layer]()
        for layer in layers:
            stale: Sequence[str] = ()
            if layer.choices.last_tensor not in (None, choices.last_tensor or first_output):
                stale = OUTPUT_KEYS
            elif layer.choices.kind not in (None, choices.kind):
                stale = KIND_KEYS
            stale = [key for key in stale if key in origins and not origins[key].is_hint]
            choices = choices.without(stale)
            origins = {key: origin for key, origin in origins.items() if key not in stale}
            choices = choices.overridden_by(layer.choices)
            origins |= dict.fromkeys(layer.choices.explicit, layer)
        return cls(choices, origins)

    def is_hinted(self, key: str) -> bool:
        return key in self.layers and self.layers[key].is_hint

    def setting_name(self, key: str) -> str:
        """Returns the setting's name as the user gave it, for use in an error message."""
        origin = self.layers[key].origin if key in self.layers else COMMAND_LINE
        return option_for(key) if origin == COMMAND_LINE else f"{option_name(key)} in {origin}"


def option_name(key: str) -> str:
    return {"values": "set", "states": "state"}.get(key, key.replace("_", "-"))


def option_for(key: str) -> str:
    return f"--{option_name(key)}"


def _numbers(text: str, counts: Iterable[int] | None = None) -> tuple[float, ...]:
    values = tuple(float(Fraction(p.replace(" ", "")) if "/" in p else p) for p in text.split(","))
    if not all(map(math.isfinite, values)) or (counts and len(values) not in counts):
        raise ValueError
    return values


def _require(value: Any, holds: bool) -> Any:
    if not holds:
        raise ValueError
    return value


def _std(text: str) -> Any:
    return _require(std := _numbers(text, range(1, 5)), 0 not in std)


def _size(text: str) -> Any:
    sides = [int(side.removesuffix(".0")) for side in re.split("[x×]", text.lower())]
    return _require((sides[0], sides[-1]), len(sides) < 3 and min(sides) > 0)


def _crop(text: str) -> Any:
    if text == "none":
        return ()
    left, top, right, bottom = crop = tuple(int(edge) for edge in text.split(","))
    return _require(crop, 0 <= left < right and 0 <= top < bottom)


def _range(text: str) -> Any:
    if text == "auto":
        return ()
    low, high = _numbers(text)
    return _require((low, high), -1e30 < low < high - 1e-30 < 1e30)


def _threshold(text: str) -> Any:
    (score,) = _numbers(text)
    return _require(score, 0 <= score <= 1)


def _classes(text: str) -> Any:
    words = tuple(filter(None, (word.strip() for word in re.split("[,;]", text))))
    return () if text.strip().lower() == "all" else _require(words, bool(words))


def tensor_choice(names: Sequence[str]) -> str | tuple[str, ...] | None:
    """Returns the `tensor` that shows those outputs."""
    distinct = tuple(dict.fromkeys(reversed(names)))[::-1]
    return distinct[0] if len(distinct) == 1 else distinct or None


def _one_of(words: Iterable[str]) -> tuple[Callable[[str], str], str]:
    *most, last = known = {word.lower(): word for word in words}
    return lambda text: known[text.lower()], f"{', '.join(known[w] for w in most)} or {known[last]}"


_SEVERAL = "one number, or one for each channel with commas"
_GRAMMAR: dict[str, tuple[Callable[[str], Any], str]] = {
    "scale": (lambda text: _numbers(text, [1])[0], "one number, such as 1 or 1/255"),
    "mean": (lambda text: _numbers(text, range(1, 5)), _SEVERAL),
    "std": (_std, f"{_SEVERAL}, and no 0"),
    "bgr": (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    "size": (_size, "N or WxH, such as 512 or 640x360"),
    "crop": (_crop, "X0,Y0,X1,Y1 in whole pixels with X0 < X1 and Y0 < Y1, or none"),
    "fit": _one_of(Fit),
    "pad": (lambda text: _require(int(text), 0 <= int(text) < 256), "a grey from 0 to 255"),
    "resize": _one_of(Resize),
    "input": (str, "a name"),
    "layout": _one_of(Layout),
    "tensor": (str, "a name"),
    "kind": _one_of([*HEADS, *FAMILIES]),
    "scores": _one_of(ScoreKind),
    "output_layout": _one_of(Layout),
    "range": (_range, "LOW,HIGH such as 0,255, or auto"),
    "values": (_numbers, "numbers with commas, or a picture file"),  # for each name
    "threshold": (_threshold, "a score from 0 to 1, such as 0.3"),
    "classes": (_classes, "names or numbers with commas, or all"),
}


def parse(key: str, text: str, subject: str | None = None) -> Any:
    """Parses the value of a choice. An error names `subject`, or else the option."""
    read, form = _GRAMMAR[key]
    try:
        return read(text)
    except (ValueError, KeyError, ArithmeticError):
        raise InputError(f"{subject or option_for(key)} takes {form}, not {text!r}.") from None


def parse_value(text: str, folder: Path, subject: str | None = None) -> tuple[float, ...] | Path:
    """Parses what `--set` gives to one input: numbers, or else a picture file in `folder`."""
    try:
        numbers: tuple[float, ...] = parse("values", text, subject)
    except InputError:
        if "\0" in text or not any(map(str.isalpha, text)):
            raise
        return absolute_path(folder / os.path.expanduser(text))  # noqa: PTH111 (Path's can raise)
    return numbers
