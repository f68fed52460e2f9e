"""Runs a segmentation model on upright RGBA, on the CPU or with CUDA."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from maskscope.interop.arrays import Array, DeviceArray, HostArray
from maskscope.interop.buffers import DeviceBuffer
from maskscope.interop.errors import InputError
from maskscope.interop.meter import Meter
from maskscope.interop.picture import Picture
from maskscope.interop.result import Scores
from maskscope.interop.stream import Stream
from maskscope.models.description import (
    Description,
    ModelRequest,
    colour_bars,
    judge_input,
    judge_output,
)
from maskscope.models.preprocess import DevicePreprocessor, preprocess
from maskscope.models.runtime import CudaSession, blaming, cpu_session, require_onnx


def _describe(
    request: ModelRequest, session: Any, run: Callable[[str, dict[str, HostArray]], object]
) -> Description:
    inputs = session.get_inputs()
    if len(inputs) != 1:
        raise InputError(
            f"{request.path.name} has {len(inputs)} inputs; use a model that takes one picture."
        )
    shape = tuple(n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)
    fed = judge_input(request, inputs[0].name, shape, inputs[0].type)
    outputs = tuple(output.name for output in session.get_outputs())
    name = request.tensor or outputs[0]
    if name not in outputs:
        raise InputError(
            f"{request.path.name} has no output {name!r}; --tensor takes {', '.join(outputs)}."
        )
    sample = run(name, {fed.name: preprocess(colour_bars(fed.size), fed, request.normalisation)})
    return Description(request, fed, judge_output(request, fed, name, sample), outputs)


def _scores(model: Description, frame: Array) -> Scores:
    return Scores(model.output.as_chw(frame), model.output.probabilities, model.request.names)


class CpuSegmenter:
    notes: tuple[str, ...] = ()

    def __init__(self, request: ModelRequest, meter: Meter) -> None:
        require_onnx(request.path)
        self._meter = meter
        with blaming(request.path.name, "on the CPU"):
            self._session = cpu_session(request.path)
            self.model = _describe(request, self._session, self._run)

    def _run(self, output: str, feed: dict[str, HostArray]) -> Any:
        return self._session.run([output], feed)[0]

    def prepare(self) -> None:
        """Describing the model has warmed it up."""

    def idle(self) -> None:
        """It keeps nothing."""

    def run(
        self, picture: Picture, rgba: HostArray, cue: object, allocate: Callable[..., Array]
    ) -> tuple[Scores, None]:
        model = self.model
        with self._meter.stage("preprocess"):
            tensor = preprocess(rgba, model.input, model.request.normalisation)
        with self._meter.stage("inference"), blaming(model.request.path.name, "on the CPU"):
            values = self._run(model.output.name, {model.input.name: tensor})
            return _scores(model, values.reshape(model.output.frame_shape)), None


class CudaSegmenter:
    """Made on any thread; `prepare` and `run` belong to one. Close it before its stream."""

    def __init__(self, request: ModelRequest, stream: Stream) -> None:
        require_onnx(request.path)
        self._stream = stream
        with blaming(request.path.name, "with CUDA"), ExitStack() as rollback:
            self._session = CudaSession(request.path, stream)
            rollback.callback(self.close)
            self.model = model = _describe(request, self._session.session, self._session.run_once)
            self._preprocessor = DevicePreprocessor(stream, model.input, request.normalisation)
            self._output = DeviceBuffer(stream).array(model.output.shape, model.output.dtype)
            rollback.pop_all()

    @property
    def notes(self) -> tuple[str, ...]:
        return self._session.notes

    def _infer(self) -> None:
        model, tensor = self.model, self._preprocessor.tensor
        with blaming(model.request.path.name, "with CUDA"):
            self._session.run({model.input.name: tensor}, {model.output.name: self._output}, ())

    def prepare(self) -> None:
        self._stream.zero(self._preprocessor.tensor)
        self._infer()

    def idle(self) -> None:
        """It keeps nothing."""

    def run(
        self, picture: Picture, rgba: DeviceArray, cue: object, allocate: Callable[..., Any]
    ) -> tuple[Scores, None]:
        """The graph's output has a fixed address, so the scores are a copy."""
        frame = allocate(self.model.output.frame_shape, self.model.output.dtype)
        self._preprocessor.run(rgba)
        with self._stream.stage("inference"):
            self._infer()
            self._stream.copy(frame, self._output)
        return _scores(self.model, frame), None

    def close(self) -> None:
        self._session.close()
