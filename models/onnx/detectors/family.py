"""What each family of detectors must say about itself, and what it has to go by."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.onnx.detectors.layout import DetectorLayout, grid_cells
from maskscope.models.preprocessing.input_spec import IMAGENET, Fit, Resize

_STRIDES = (8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)
_SLACK = 0.02  # a quantised probability may lie a little outside its range

UNIT_RANGE = {"scale": 1 / 255, "mean": (0.0,), "std": (1.0,), "bgr": False}
IMAGENET_RANGE = UNIT_RANGE | {"mean": IMAGENET.mean, "std": IMAGENET.std}
YOLO_INPUT = UNIT_RANGE | {
    "size": (640, 640),
    "fit": Fit.LETTERBOX,
    "pad": 114,
    "resize": Resize.OPENCV,
}


@dataclass(frozen=True)
class Evidence:
    """A model's outputs for a test pattern, and what came with it."""

    answers: Mapping[str, HostArray]
    feed: Mapping[str, HostArray]
    size: tuple[int, int]  # of the input
    metadata: Mapping[str, str]
    model_type: str  # from Hugging Face's configuration
    names: int  # how many classes are named
    free_rows: frozenset[str]  # the outputs whose second axis is free
    is_told: bool = False  # the user named the family, so only the shapes must fit

    def floats(self, rank: int) -> dict[str, HostArray]:
        """Returns the outputs of floats with that many axes."""
        kinds = np.float32, np.float16
        return {n: a for n, a in self.answers.items() if a.ndim == rank and a.dtype in kinds}

    def strides_for(self, rows: int, anchors: int = 1) -> tuple[int, ...]:
        """Returns the strides of the grids that have so many rows in all, if there are such."""
        return next((s for s in _STRIDES if len(grid_cells(self.size, s)) * anchors == rows), ())


def are_probabilities(values: HostArray) -> bool:
    """Values that are not finite say nothing against it."""
    finite = values[np.isfinite(values)]
    return bool(((finite >= -_SLACK) & (finite <= 1 + _SLACK)).all())


def largest(values: HostArray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


@dataclass(frozen=True)
class Match:
    layout: DetectorLayout
    why: str
    otherwise: str = ""  # the kind that it might be instead


class Family(ABC):
    """Recognises one way of exporting detectors."""

    kind: ClassVar[str]  # its word in `--kind`, the TOML file and the window
    title: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]]  # fields of `Choices`, which all else overrides
    constant_inputs: ClassVar[Mapping[str, float]] = {}  # what these get, if the model has them

    @abstractmethod
    def match(self, evidence: Evidence) -> Match | None: ...
