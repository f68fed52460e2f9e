"""A backend with its model: pictures in, results out."""

from contextlib import ExitStack
from typing import Protocol

import numpy as np

from maskscope.interop.gpu import Gpu
from maskscope.interop.meter import Meter
from maskscope.interop.picture import Picture
from maskscope.interop.result import Result
from maskscope.interop.rgba import DeviceConverter, to_rgba
from maskscope.interop.ring import Ring
from maskscope.interop.stream import Stream
from maskscope.models.backend_check import CPU, CUDA
from maskscope.models.description import Description, ModelRequest
from maskscope.models.segmenter import CpuSegmenter, CudaSegmenter

WAITING_RESULTS = 2
_SLOTS = WAITING_RESULTS + 2  # and one being written, and one being read


class Engine(Protocol):
    """Made on any thread. From `prepare` on it belongs to the inference thread."""

    backend: str
    model: Description | None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about where the model runs."""

    def prepare(self) -> None: ...

    def process(self, picture: Picture) -> Result: ...

    def idle(self) -> None:
        """Waits for the work under way, so that its timings reach the meter."""

    def close(self) -> None:
        """Waits until every result is released."""


class CpuEngine:
    backend = CPU
    notes: tuple[str, ...] = ()

    def __init__(self, request: ModelRequest | None, meter: Meter) -> None:
        self._meter = meter
        self._segmenter = CpuSegmenter(request, meter) if request else None
        self.model = self._segmenter.model if self._segmenter else None

    def prepare(self) -> None:
        """Describing the model has warmed it up."""

    def process(self, picture: Picture) -> Result:
        with self._meter.stage("colour"):
            rgba = to_rgba(picture)
        return Result(picture, rgba, self._segmenter.run(rgba) if self._segmenter else None)

    def idle(self) -> None:
        """Nothing runs after `process` returns."""

    def close(self) -> None:
        self._segmenter = None


class CudaEngine:
    backend = CUDA

    def __init__(self, request: ModelRequest | None, gpu: Gpu, meter: Meter) -> None:
        with ExitStack() as parts:
            self._stream = Stream(gpu, meter)
            parts.callback(self._stream.close)
            self._converter = DeviceConverter(self._stream)
            self._segmenter = CudaSegmenter(request, self._stream) if request else None
            if self._segmenter:
                parts.callback(self._segmenter.close)
            self._ring = Ring(self._stream, _SLOTS)
            parts.callback(self._ring.close)
            parts.callback(gpu.bind)
            self._parts = parts.pop_all()
        self.model = self._segmenter.model if self._segmenter else None

    @property
    def notes(self) -> tuple[str, ...]:
        return self._segmenter.notes if self._segmenter else ()

    def prepare(self) -> None:
        if self._segmenter:
            self._segmenter.prepare()

    def process(self, picture: Picture) -> Result:
        self._stream.gpu.bind()
        slot = self._ring.take()
        with ExitStack() as rollback:
            rollback.callback(slot.give_back)
            rgba = slot.rgba.array((*picture.size[::-1], 4), np.uint8)
            self._converter.convert(picture, rgba)
            scores = self._segmenter.run(rgba, slot.scores) if self._segmenter else None
            self._stream.record(slot.written)
            self._stream.timer.poll()
            rollback.pop_all()
        return Result(picture, rgba, scores, slot)

    def idle(self) -> None:
        self._stream.finish()
        self._stream.timer.poll()

    def close(self) -> None:
        self._parts.close()
