"""A model's answer as a layer for the screen."""

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.result import Field, Form, Layer, Scores
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.choices import Kind
from maskscope.models.onnx.description import Description

_FORMS = {Kind.MASK: Form.SCORES}  # the others have the same names


class Layers:
    """Belongs to one thread."""

    def __init__(self, model: Description) -> None:
        self.model = model
        self._placed: tuple[tuple[int, int], Placement] | None = None
        # What to take off the output and then multiply it by, if it cannot be shown as it is.
        self.stretch = None if model.output.dtype in (np.float32, np.float16) else (0.0, 1.0)
        low, high = model.limits or (0, 1)
        if model.output.kind in (Kind.MASK, Kind.MATTE) and (low, high) != (0, 1):
            self.stretch = float(low), 1 / (high - low)

    def from_output(self, answer: HostArray, size: tuple[int, int]) -> Layer | None:
        """The twin of convert.cu."""
        frame = self.model.output.frame(answer)
        if self.stretch:
            low, gain = map(np.float32, self.stretch)
            with np.errstate(over="ignore"):
                frame = (frame.astype(np.float32) - low) * gain
        return self.from_floats(frame, size)

    def from_floats(self, frame: Array, size: tuple[int, int]) -> Layer | None:
        """For a picture of that size."""
        model, output, placement = self.model, self.model.output, None
        if output.kind in (None, Kind.FEATURES):
            return None
        if model.input:
            if self._placed is None or self._placed[0] != size:
                self._placed = size, model.plan.how.place(size, model.input.size)
            placement = self._placed[1]
        assert output.kind is not None
        values, form = output.as_chw(frame), _FORMS.get(output.kind) or Form[output.kind.upper()]
        if not model.has_classes:
            return Field(values, form, model.limits, model.plan.how.bgr, placement=placement)
        given = model.probabilities
        return Scores(values, given, model.names, (), form, model.id_limit, placement=placement)
