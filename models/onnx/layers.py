"""Places a model's output on the picture, as a layer."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.result import Detections, Layer
from maskscope.interop.frames.sampling import Placement
from maskscope.models.model import Allocate
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.detectors import select_host
from maskscope.models.onnx.detectors.select_device import DeviceSelector

_KERNELS = Path(__file__).with_name("convert.cu")


class Layers:
    """Converts the output that a description shows into layers. It belongs to one thread."""

    def __init__(self, model: Description) -> None:
        self.model = model
        self._placed: tuple[tuple[int, int], Placement] | None = None
        # The offset to subtract and the gain to apply, if a map cannot be shown as it is.
        self.rescaling: tuple[float, float] | None = None
        if head := model.head:
            is_float = model.output.dtype in (np.float32, np.float16)
            self.rescaling = head.rescaling(model.reading) or (None if is_float else (0.0, 1.0))

    def placement(self, size: tuple[int, int]) -> Placement:
        """Returns where the model's input lies on a picture of that size."""
        if self._placed is None or self._placed[0] != size:
            how, fed = self.model.plan.how, self.model.input
            self._placed = size, how.place(size, fed.size) if fed else Placement.over(size)
        return self._placed[1]

    def from_answers(self, answers: Mapping[str, HostArray], size: tuple[int, int]) -> Layer | None:
        """Converts the outputs on the host, as `DeviceLayers` does on the GPU."""
        if how := self.model.selection:
            table, masks = select_host.select(how, answers, self.placement(size)), how.layout.masks
            logits = select_host.mask_logits(masks, answers, table) if masks else None
            return self.from_table(table, logits, size)
        frame = self.model.output.frame(answers[self.model.output.name])
        if self.rescaling:
            low, gain = map(np.float32, self.rescaling)
            with np.errstate(over="ignore"):
                frame = (frame.astype(np.float32) - low) * gain
        return self.from_floats(frame, size)

    def from_floats(self, frame: Array, size: tuple[int, int]) -> Layer | None:
        """Wraps one frame of a map, for a picture of that size."""
        model, placement = self.model, self.placement(size) if self.model.input else None
        assert model.head is not None
        return model.head.layer(model.output.as_chw(frame), model.reading, placement)

    def from_table(self, table: Array, logits: Array | None, size: tuple[int, int]) -> Detections:
        how, names = self.model.selection, self.model.names
        assert how is not None
        crops_masks = bool(how.layout.masks and how.layout.masks.weights)
        return Detections(table, logits, self.placement(size), how.classes, names, crops_masks)


class DeviceLayers:
    """Converts outputs on the GPU. A layer is a copy, since a CUDA graph's outputs do not move."""

    def __init__(self, stream: Stream, has_detector: bool) -> None:
        self._stream, self._convert = stream, stream.gpu.kernel(_KERNELS, "to_floats")
        self._selector = DeviceSelector(stream) if has_detector else None

    def convert(
        self,
        layers: Layers,
        outputs: Mapping[str, DeviceArray],
        size: tuple[int, int],
        allocate: Allocate,
    ) -> Layer | None:
        if (how := layers.model.selection) and (selector := self._selector):
            table = selector.select(how, outputs, layers.placement(size), allocate)
            masks = how.layout.masks
            logits = selector.mask_logits(masks, outputs, table, allocate) if masks else None
            return layers.from_table(table, logits, size)
        output, rescaling = layers.model.output, layers.rescaling
        whole = outputs[output.name]
        source = whole.memory.view(output.frame_shape(whole.shape), whole.dtype)
        dtype = np.float32 if rescaling else source.dtype
        frame = allocate(f"layer {output.name}", source.shape, dtype)
        if rescaling:
            sides = source.shape[1] * source.shape[2], source.shape[0]
            kind = ord(source.dtype.kind), source.dtype.itemsize
            self._stream.launch(self._convert, sides, source, *kind, *sides, *rescaling, frame)
        else:
            self._stream.copy(frame, source)
        return layers.from_floats(frame, size)
