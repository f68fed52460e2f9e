"""Keeps a detector's outputs for the last few pictures, so a new threshold needs no inference."""

import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from maskscope.interop.frames.picture import Picture
from maskscope.models.onnx.description import Description

_DEPTH = 6  # the frame that is shown, and as many as playback can have run ahead at a pause


class _Entry(NamedTuple):
    picture: "weakref.ref[Picture]"
    fed: object
    outputs: Mapping[str, Any]


def _fed(model: Description) -> object:
    return model.plan.how, model.plan.inputs.values


class RecentOutputs:
    def __init__(self, model: Description) -> None:
        detectors = [each.output.detector for each in model.shown if each.output.detector]
        is_large = any(each.layout.has_varying_rows and each.mask_size for each in detectors)
        self.depth = 0 if model.traits.has_state or not detectors else 1 if is_large else _DEPTH
        self._entries = deque[_Entry](maxlen=self.depth)

    def add(self, picture: Picture, model: Description, outputs: Mapping[str, Any]) -> None:
        if self.depth:
            self._entries.append(_Entry(weakref.ref(picture), _fed(model), outputs))

    def find(self, picture: Picture, model: Description) -> Mapping[str, Any] | None:
        same = (e for e in self._entries if e.picture() is picture and e.fed == _fed(model))
        return next((entry.outputs for entry in same), None)

    def clear(self) -> None:
        self._entries.clear()
