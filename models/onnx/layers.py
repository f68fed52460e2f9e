"""Places a model's output on the picture, as a layer."""

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.result import Layer
from maskscope.interop.frames.sampling import Placement
from maskscope.models.onnx.description import Description


class Layers:
    """Converts a model's outputs into layers. It belongs to one thread."""

    def __init__(self, model: Description) -> None:
        self.model = model
        self._placed: tuple[tuple[int, int], Placement] | None = None
        # The offset to subtract and the gain to apply, if the output cannot be shown as it is.
        is_float = model.output.dtype in (np.float32, np.float16)
        self.rescaling = model.head.rescaling(model.reading) or (None if is_float else (0.0, 1.0))

    def from_output(self, answer: HostArray, size: tuple[int, int]) -> Layer | None:
        """Converts the output on the host, as convert.cu does on the GPU, and wraps it."""
        frame = self.model.output.frame(answer)
        if self.rescaling:
            low, gain = map(np.float32, self.rescaling)
            with np.errstate(over="ignore"):
                frame = (frame.astype(np.float32) - low) * gain
        return self.from_floats(frame, size)

    def from_floats(self, frame: Array, size: tuple[int, int]) -> Layer | None:
        """Wraps one frame of the output, for a picture of that size."""
        model, output, placement = self.model, self.model.output, None
        if model.input:
            if self._placed is None or self._placed[0] != size:
                self._placed = size, model.plan.how.place(size, model.input.size)
            placement = self._placed[1]
        return model.head.layer(output.as_chw(frame), model.reading, placement)
