"""Describes one output of an ONNX model."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.models.onnx.detectors.families import Detector
from maskscope.models.preprocessing.input_spec import Layout

UNKNOWN_DETECTOR = "a detector"


@dataclass(frozen=True)
class OutputSpec:
    """Describes one output. If it cannot be shown, `kind` is None and `why` says what it is."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None
    why: str
    kind: str | None = None  # a key of `HEADS` or `FAMILIES`
    layout: Layout | None = None
    doubts: tuple[str, ...] = ()
    probabilities: bool = False
    limits: tuple[float, float] | None = None  # the values of black and white, or clear and opaque
    id_limit: int | None = None  # of a label map, if the graph shows it
    sigmoid_range: tuple[int, int] | None = None  # of 0 and 1, after a sigmoid or a comparison
    is_before_sigmoid: bool = False  # another output is its sigmoid
    is_0_or_255: bool = False  # the graph shows it
    cause: str = ""  # the unsupported kind of model that has such an output
    unflattened: tuple[int, ...] | None = None
    detector: Detector | None = None  # whose boxes it holds; it then has no layout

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
