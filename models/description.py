"""Judges from shapes and values what a segmentation model takes and gives."""

import math
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from maskscope.interop.arrays import Array, HostArray
from maskscope.interop.errors import InputError
from maskscope.interop.result import MAX_CLASSES
from maskscope.interop.sampling import MAX_SIDE

DEFAULT_SIZE = (512, 512)
_FLOATS: dict[str, np.dtype[np.floating]] = {
    "tensor(float)": np.dtype(np.float32),
    "tensor(float16)": np.dtype(np.float16),
}
_MOST_STRETCH = math.log(3)  # between the shapes of the input and of the scores


class Layout(StrEnum):
    NCHW = "NCHW"
    NHWC = "NHWC"


class ScoreKind(StrEnum):
    AUTO = "auto"
    LOGITS = "logits"
    PROBABILITIES = "probabilities"


@dataclass(frozen=True)
class Normalisation:
    """input = (pixel × scale − mean) / std, in the model's channel order."""

    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False


@dataclass(frozen=True)
class ModelRequest:
    """What the user said about a model."""

    path: Path
    normalisation: Normalisation = Normalisation()
    size: tuple[int, int] | None = None
    tensor: str | None = None
    kind: ScoreKind = ScoreKind.AUTO
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class InputSpec:
    name: str
    layout: Layout
    size: tuple[int, int]
    dtype: np.dtype[np.floating]

    @property
    def shape(self) -> tuple[int, ...]:
        width, height = self.size
        return (1, 3, height, width) if self.layout == Layout.NCHW else (1, height, width, 3)


@dataclass(frozen=True)
class OutputSpec:
    name: str
    layout: Layout
    shape: tuple[int, ...]
    dtype: np.dtype[np.floating]
    probabilities: bool

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Three axes in memory order: without the batch, or with it as the one channel."""
        return self.shape[-3:]

    @property
    def shape_chw(self) -> tuple[int, ...]:
        return tuple(self.frame_shape[axis] for axis in _chw_axes(self.layout))

    def as_chw(self, frame: Array) -> Array:
        return frame.transpose(*_chw_axes(self.layout))


@dataclass(frozen=True)
class Description:
    request: ModelRequest
    input: InputSpec
    output: OutputSpec
    output_names: tuple[str, ...]


def _chw_axes(layout: Layout) -> tuple[int, int, int]:
    return (0, 1, 2) if layout == Layout.NCHW else (2, 0, 1)


def _shown(shape: tuple[int | None, ...]) -> str:
    return "×".join("?" if n is None else str(n) for n in shape) or "a scalar"


def judge_input(
    request: ModelRequest, name: str, shape: tuple[int | None, ...], element: str
) -> InputSpec:
    """`shape` has None for a free axis."""
    model = request.path.name
    if len(shape) != 4 or shape[0] not in (1, None) or 3 not in (shape[1], shape[3]):
        raise InputError(
            f"{model} takes {_shown(shape)}, which is not one RGB picture; "
            "use a model that takes 1×3×H×W or 1×H×W×3."
        )
    if element not in _FLOATS:
        raise InputError(f"{model} takes {element}; export it with a float32 or float16 input.")
    layout = Layout.NCHW if shape[1] == 3 else Layout.NHWC
    height, width = shape[2:] if layout == Layout.NCHW else shape[1:3]
    wanted = request.size or DEFAULT_SIZE
    size = width or wanted[0], height or wanted[1]
    if request.size and size != request.size:
        raise InputError(f"{model} has a fixed size of {_shown((width, height))}; drop --size.")
    if max(size) > MAX_SIDE:
        raise InputError(f"An input of {_shown(size)} is past the limit of {MAX_SIDE} a side.")
    return InputSpec(name, layout, size, _FLOATS[element])


def judge_output(request: ModelRequest, fed: InputSpec, name: str, sample: object) -> OutputSpec:
    """`sample` is the model's answer to a test pattern."""
    what = f"The output {name!r} of {request.path.name}"
    if not isinstance(sample, np.ndarray) or sample.dtype not in _FLOATS.values():
        kind = sample.dtype if isinstance(sample, np.ndarray) else type(sample).__name__
        raise InputError(f"{what} holds {kind}, not scores; use a float32 or float16 output.")
    layout = _output_layout(sample.shape, fed)
    if layout is None:
        raise InputError(
            f"{what} is {_shown(sample.shape)}, which is not a map of scores; "
            "use a segmentation model, or another output with --tensor."
        )
    values = sample.reshape(sample.shape[-3:]).transpose(_chw_axes(layout))
    if len(values) > MAX_CLASSES or max(values.shape[1:]) > MAX_SIDE:
        raise InputError(
            f"{what} is {_shown(sample.shape)}, past the limit of {MAX_CLASSES} classes and "
            f"{MAX_SIDE} scores a side."
        )
    classes = max(2, len(values))
    if request.names and len(request.names) != classes:
        raise InputError(
            f"{what} has {classes} classes but --labels names {len(request.names)}; "
            "give one name a line, class 0 first."
        )
    given = request.kind == ScoreKind.PROBABILITIES
    if request.kind == ScoreKind.AUTO:
        given = _look_like_probabilities(values)
    return OutputSpec(name, layout, sample.shape, sample.dtype, given)


def _output_layout(shape: tuple[int, ...], fed: InputSpec) -> Layout | None:
    """The layout in which the scores have the input's proportions. A tie follows the input."""
    if len(shape) not in (3, 4) or shape[0] != 1 or 0 in shape:
        return None
    readings = {Layout.NCHW: shape[-2:]}
    if len(shape) == 4:
        readings[Layout.NHWC] = shape[1:3]

    def stretch(layout: Layout) -> float:
        height, width = readings[layout]
        return abs(math.log(width * fed.size[1] / (height * fed.size[0])))

    best = min(readings, key=lambda layout: (stretch(layout), layout != fed.layout))
    is_classifier = readings[best] == (1, 1) != fed.size
    return None if is_classifier or stretch(best) > _MOST_STRETCH else best


def _look_like_probabilities(values_chw: HostArray) -> bool:
    values = values_chw[:, np.isfinite(values_chw).all(axis=0)].astype(np.float32)
    if not values.size or values.min() < -1e-3 or values.max() > 1 + 1e-3:
        return False
    return len(values) == 1 or bool(np.abs(values.sum(axis=0) - 1).max() < 0.02)


def colour_bars(size: tuple[int, int]) -> HostArray:
    """RGBA with black, white, pure colours and noise: logits seldom stay within 0 to 1 on it."""
    width, height = size
    rgba = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    bar = np.arange(width) * 8 // width
    rgba[: height // 2, :, :3] = (bar[:, None] >> np.arange(3) & 1) * 255
    return rgba
