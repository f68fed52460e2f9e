"""Runs a model on a backend: it takes pictures, and returns results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.ring import Ring
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput, Result
from maskscope.interop.frames.rgba import DeviceConverter, for_model
from maskscope.interop.profiling.meter import FrameRecord, Meter
from maskscope.models.backends.backend import CPU, Backend, Execution
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.trial_result import TrialResult
from maskscope.models.model import Allocate, FrameContext, Model, ModelInfo, ModelSpec, Role
from maskscope.models.nn.workspace import DeviceWorkspace, HostWorkspace
from maskscope.models.tracking.annotations import Annotations

WAITING_RESULTS = 2
_SLOTS = WAITING_RESULTS + 3  # and one unfinished, one being written, and one being read


class Engine(ABC):
    """A model on a backend, which turns pictures into results.

    Any thread may make it. From `prepare` on it belongs to the inference thread.
    """

    runs_on: Backend
    is_asynchronous = False  # `process` returns before its result is computed
    _model: Model | None = None

    @property
    def model(self) -> ModelInfo | None:
        return self._model.info if self._model else None

    @property
    def companions(self) -> dict[Role, ModelInfo]:
        return self._model.companions if self._model else {}

    @property
    def backend(self) -> str:
        return self.runs_on.name

    @property
    def notes(self) -> tuple[str, ...]:
        return self.runs_on.notes

    def take_trial_result(self) -> TrialResult | None:
        """Returns the model's answer to a test pattern, once. Call it after `prepare`."""
        if self._model is None:
            return None
        trial_result, self._model.trial_result = self._model.trial_result, None
        return trial_result

    def prepare(self) -> None:
        if self._model:
            self._model.prepare()

    def apply_edits(self, model: ModelInfo, shows_input: bool, role: Role | None = None) -> None:
        """Applies edited choices from the next frame on. Any thread may call it."""
        if self._model:
            self._model.apply_edits(model, shows_input, role)

    def _infer(
        self,
        picture: Picture,
        rgba: Array,
        context: FrameContext | None,
        allocate: Allocate,
    ) -> ModelOutput:
        if self._model is None:
            return ModelOutput()
        return self._model.run(picture, rgba, context or FrameContext(Annotations()), allocate)

    def look_ahead(self, picture: Picture, record: FrameRecord) -> None:  # noqa: B027
        """May start on a picture that `process` is about to get. Any thread may call it."""

    def cancel_look_ahead(self) -> None:  # noqa: B027
        """Forgets the pictures that `look_ahead` was given. Any thread may call it."""

    @abstractmethod
    def process(self, picture: Picture, context: FrameContext | None = None) -> Result: ...

    def idle(self) -> None:
        """Waits for the work under way, so that it reaches the meter and the mask history."""
        if self._model:
            self._model.flush()

    @abstractmethod
    def close(self) -> None:
        """Frees the engine, after waiting until every result is released."""


def _allocate_on_host(_name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return np.empty(shape, dtype)


class HostEngine(Engine):
    """An engine that prepares pictures on the CPU, wherever its backend runs the model."""

    runs_on: HostBackend

    def __init__(
        self, spec: ModelSpec | None, meter: Meter, backend: HostBackend | None = None
    ) -> None:
        self._meter, self.runs_on = meter, (backend := backend or HostBackend())
        # A model on the CPU keeps two cores so busy that working ahead only slows it.
        self._looks_ahead = backend.name != CPU or (os.cpu_count() or 1) > 2
        with ExitStack() as rollback:
            rollback.callback(backend.close)
            self._model = spec.open(HostWorkspace(meter, backend)) if spec else None
            rollback.pop_all()

    def prepare(self) -> None:
        super().prepare()
        if self._looks_ahead:
            self.runs_on.look_ahead.warm_up()

    def look_ahead(self, picture: Picture, record: FrameRecord) -> None:
        if self._looks_ahead:
            self.runs_on.look_ahead.start(picture, record, self._meter)

    def cancel_look_ahead(self) -> None:
        self.runs_on.look_ahead.cancel()

    def process(self, picture: Picture, context: FrameContext | None = None) -> Result:
        rgba = self.runs_on.look_ahead.rgba(picture, self._meter)
        return Result(
            picture,
            rgba,
            self._infer(picture, for_model(picture, rgba), context, _allocate_on_host),
        )

    def close(self) -> None:
        self._model = None
        self.runs_on.close()


class CudaEngine(Engine):
    is_asynchronous = True

    def __init__(
        self,
        spec: ModelSpec | None,
        gpu: Gpu,
        meter: Meter,
        execution: Execution | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        with ExitStack() as parts:
            self._stream = self._ahead = parts.enter_context(
                closing(Stream(gpu, meter, urgent=True))
            )
            is_sliced = execution and execution.budget_ms  # pieces leave no gaps to fill
            if spec and spec.encodes_ahead and not is_sliced:
                # The next picture is encoded in the gaps that tracking this one leaves.
                self._ahead = parts.enter_context(closing(Stream(gpu, meter)))
                parts.callback(self._stream.finish)  # it reads what `ahead` frees
            self._converter = DeviceConverter(self._ahead)
            self._converted = Event(self._ahead)
            self.runs_on = backend = CudaBackend(self._stream, execution, progress)
            parts.callback(backend.close)
            self._model = spec.open(DeviceWorkspace(backend, self._ahead)) if spec else None
            self._ring = Ring(self._stream, _SLOTS)
            parts.callback(self._ring.close)
            parts.callback(gpu.bind)
            self._parts = parts.pop_all()

    def prepare(self) -> None:
        self._stream.gpu.bind()
        super().prepare()
        self.idle()

    def process(self, picture: Picture, context: FrameContext | None = None) -> Result:
        self._stream.gpu.bind()
        slot = self._ring.take()
        with ExitStack() as rollback:
            rollback.callback(slot.release)
            rgba = slot.rgba.array((*picture.size[::-1], 4), np.uint8)
            seen = self._converter.convert(picture, rgba)
            self._ahead.record(self._converted)
            self._stream.wait_for(self._converted)
            output = self._infer(picture, seen, context, slot.array)
            self._stream.record(slot.written)
            self._poll()
            rollback.pop_all()
        return Result(picture, rgba, output, slot)

    def _poll(self) -> None:
        self._ahead.timer.poll()
        self._stream.timer.poll()

    def idle(self) -> None:
        self._stream.finish()
        self._poll()
        super().idle()

    def close(self) -> None:
        self._parts.close()
