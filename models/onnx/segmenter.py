"""Runs a described model on upright RGBA, from the host or on the CUDA device."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import MODEL_INPUT, Layer, ModelOutput
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.agreement import differences
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.trial_result import COMPARE_HINT, TrialResult
from maskscope.models.model import Allocate, FrameContext, Model
from maskscope.models.nn.workspace import DeviceWorkspace, HostWorkspace, Workspace
from maskscope.models.onnx.choices import OnnxRequest
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.layers import Layers
from maskscope.models.onnx.opening import open_plan
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.trial import Trial, trial_run
from maskscope.models.preprocessing.preprocess import (
    DevicePreprocessor,
    HostPreprocessor,
    input_preview,
)
from maskscope.models.tracking.annotations import Annotations

_KERNELS = Path(__file__).with_name("convert.cu")


class _StateAction(Enum):
    """Says what to do with a recurrent model's state before a frame runs."""

    RESET = auto()
    REPEAT = auto()
    ADVANCE = auto()


def _trial_result(model: Description, trial: Trial, where: str) -> TrialResult:
    plan, name, shown = model.plan, model.request.name, trial.answers[model.output.name]

    def check_on_cpu(cpu: HostBackend) -> list[str]:
        with plan.explaining_errors(cpu.where), closing(cpu.open(plan.model)) as session:
            answers = session.run_once(list(trial.answers), trial.feed)
        reference = dict(zip(trial.answers, answers, strict=True))
        found = differences(trial.answers, reference, plan.tolerance)
        worst = [
            f"{name} answers otherwise {where} than on the CPU: {d}. {COMPARE_HINT}."
            for d in found
            if not d.agree
        ]
        return worst[:1]

    arrays = [
        a for a in (*trial.feed.values(), *trial.answers.values()) if isinstance(a, np.ndarray)
    ]
    floats = (
        a for a in trial.answers.values() if isinstance(a, np.ndarray) and a.dtype.kind == "f"
    )
    fault = "" if all(np.isfinite(answer).all() for answer in floats) else "NaN or infinities"
    if shown.dtype.kind == "f" and not shown.any():  # a label map may well be all background
        fault = "only zeros"
    warnings = [f"{name} answers a test pattern with {fault} {where}."] if fault else []
    digests = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
    return TrialResult(repr((plan.model.identity, digests, where)), check_on_cpu, tuple(warnings))


class Segmenter(Model):
    info: Description

    def __init__(self, request: OnnxRequest, backend: Backend) -> None:
        plan, self._backend = Plan.read(request), backend
        self._session, outputs, trial = open_plan(plan, backend)
        self.info = model = Description.of(plan, outputs)
        self.trial_result = _trial_result(model, trial, backend.where)
        self._layers, self._wanted = Layers(model), (model, False)
        self._last: tuple[object, int] | None = None
        self._has_next_state = False
        self._fed: object = None

    @contextmanager
    def _running(self, context: FrameContext) -> Iterator[None]:
        try:
            with (
                self.info.plan.explaining_errors(self._backend.where),
                self._backend.cancellable(context.is_cancelled),
            ):
                yield
        except Exception:
            self._has_next_state = False  # it may be half written
            raise
        self._has_next_state = True

    def apply_edits(self, info: Description, shows_input: bool) -> None:
        self._wanted = info, shows_input

    def _output(self, layer: Layer | None, preview: Array | None) -> ModelOutput:
        layers = {self.info.output.name: layer} if layer else {}
        return ModelOutput(layers, {} if preview is None else {MODEL_INPUT: preview})

    def _begin(self, frame_size: tuple[int, int] | None) -> bool:
        """Applies the choices from `apply_edits`, and returns whether the input is to be shown."""
        model, shows_input = self._wanted
        if model is not self.info:
            self.info, self._layers = model, Layers(model)
        plan = model.plan
        wanted = plan.inputs.values, (plan.how, frame_size) if plan.pictures else None
        if wanted != self._fed:
            self._fed = None
            self._feed(plan.value_feed(frame_size))
            self._fed = wanted
        return shows_input

    def _feed(self, values: dict[str, HostArray]) -> None:
        raise NotImplementedError

    def _state_action(self, picture: Picture, context: FrameContext) -> _StateAction:
        """Decides how to update the state. A frame that runs again gets the state that it had."""
        last, self._last = self._last, (context.annotations, picture.index)
        if last is None or last[0] is not context.annotations:
            return _StateAction.RESET
        step = picture.index - last[1]
        goes_on = step == 1 or (context.follows and step * context.direction > 0)
        if goes_on and self._has_next_state:
            return _StateAction.ADVANCE
        return _StateAction.REPEAT if goes_on or not step else _StateAction.RESET


class HostSegmenter(Segmenter):
    def __init__(self, request: OnnxRequest, backend: HostBackend, meter: Meter) -> None:
        super().__init__(request, backend)
        self._meter, self._look_ahead = meter, backend.look_ahead
        self._values: dict[str, HostArray] = {}
        self._state: dict[str, HostArray] = {}
        self._next_state: dict[str, HostArray] = {}

    def _feed(self, values: dict[str, HostArray]) -> None:
        plan = self.info.plan
        self._values = values
        if plan.inputs.states:  # a value may decide their shapes
            with plan.explaining_errors(self._backend.where):
                answers = trial_run(plan, self._session.run_once, []).answers
            zeros = {s.name: np.zeros_like(answers[s.output]) for s in plan.inputs.states}
            if [a.shape for a in self._state.values()] != [a.shape for a in zeros.values()]:
                self._state, self._last = zeros, None

    def run(
        self,
        picture: Picture,
        rgba: HostArray,
        context: FrameContext,
        allocate: Allocate,
    ) -> ModelOutput:
        shows_input = self._begin(picture.size)
        model, states, preview = self.info, self.info.plan.inputs.states, None
        action = self._state_action(picture, context)
        if action == _StateAction.RESET:
            self._state = {name: np.zeros_like(state) for name, state in self._state.items()}
        elif action == _StateAction.ADVANCE:
            self._state |= self._next_state
        feed = self._values | self._state
        if spec := model.input:
            feed[spec.name], pixels = self._look_ahead.preprocessed(
                picture, rgba, HostPreprocessor(spec, model.plan.how), self._meter
            )
            preview = input_preview(pixels) if shows_input else None
        names = list(dict.fromkeys([model.output.name, *(state.output for state in states)]))
        with self._meter.stage("inference"), self._running(context):
            answers = dict(zip(names, self._session.run_once(names, feed), strict=True))
        self._next_state = {state.name: answers[state.output] for state in states}
        return self._output(self._layers.from_output(answers[names[0]], picture.size), preview)


class CudaSegmenter(Segmenter):
    """Runs the model on CUDA. Any thread may create it; `prepare` and `run` must share one."""

    def __init__(self, request: OnnxRequest, backend: CudaBackend) -> None:
        super().__init__(request, backend)
        self._stream = stream = backend.stream
        self._convert = stream.gpu.kernel(_KERNELS, "to_floats")
        self._buffers: dict[tuple[str, bool], DeviceBuffer] = {}
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, DeviceArray] = {}
        self._states: list[tuple[DeviceArray, DeviceArray]] = []
        self._preprocessor = None
        if spec := self.info.input:
            self._preprocessor = DevicePreprocessor(stream, spec, self.info.plan.how)
            self._inputs[spec.name] = self._preprocessor.tensor
        self._allocate({spec.name: spec for spec in self.info.outputs})

    def _array(self, name: str, like: Any, is_input: bool) -> DeviceArray:
        if (name, is_input) not in self._buffers:
            self._buffers[name, is_input] = DeviceBuffer(self._stream)
        return self._buffers[name, is_input].array(like.shape, like.dtype)

    def _allocate(self, examples: dict[str, Any]) -> None:
        """Allocates the outputs and the states, unless their shapes are unchanged.

        A state's input and output are separate buffers, because the first run is repeated.
        """
        output, states = self.info.output, self.info.plan.inputs.states
        names = output.name, *(state.output for state in states)
        if all(n in self._outputs and self._outputs[n].shape == examples[n].shape for n in names):
            return
        self._outputs = {name: self._array(name, examples[name], False) for name in names}
        fed = {s.name: self._array(s.name, examples[s.output], True) for s in states}
        self._states = [(fed[state.name], self._outputs[state.output]) for state in states]
        self._inputs |= fed
        whole, self._last = self._outputs[output.name], None
        self._frame = whole.memory.view(output.frame_shape(whole.shape), whole.dtype)

    def _feed(self, values: dict[str, HostArray]) -> None:
        for name, array in values.items():
            self._inputs[name] = array
            if name not in self._session.host_inputs:
                target = self._inputs[name] = self._array(name, array, True)
                self._stream.upload(target, array)
        if values and not self._session.has_graph:  # only then can a value decide a shape
            with (plan := self.info.plan).explaining_errors(self._backend.where):
                self._allocate(trial_run(plan, self._session.run_once, list(self._outputs)).answers)

    def _infer(self, context: FrameContext) -> None:
        with self._running(context):
            self._session.run(self._inputs, self._outputs, ())

    def prepare(self) -> None:
        self._begin(None)
        for state, _ in self._states:
            self._stream.zero(state)
        if self._preprocessor:
            self._stream.zero(self._preprocessor.tensor)
        self._infer(FrameContext(Annotations()))

    def run(
        self,
        picture: Picture,
        rgba: DeviceArray,
        context: FrameContext,
        allocate: Allocate,
    ) -> ModelOutput:
        """Runs the model. The layer is a copy, since a CUDA graph's output has a fixed address."""
        shows_input, stream, preview = self._begin(picture.size), self._stream, None
        model, source, rescaling = self.info, self._frame, self._layers.rescaling
        frame = allocate(
            f"layer {model.output.name}", source.shape, np.float32 if rescaling else source.dtype
        )
        if self._preprocessor and model.input:
            preview = (
                allocate(MODEL_INPUT, (*model.input.size[::-1], 4), np.uint8)
                if shows_input
                else None
            )
            self._preprocessor.how = model.plan.how
            self._preprocessor.run(rgba, preview)
        with stream.stage("inference"):
            action = self._state_action(picture, context) if self._states else None
            for state, next_state in self._states:
                if action == _StateAction.RESET:
                    stream.zero(state)
                elif action == _StateAction.ADVANCE:
                    stream.copy(state, next_state)
            self._infer(context)
            if rescaling:
                size = source.shape[1] * source.shape[2], source.shape[0]
                kind = ord(source.dtype.kind), source.dtype.itemsize
                stream.launch(self._convert, size, source, *kind, *size, *rescaling, frame)
            else:
                stream.copy(frame, source)
        return self._output(self._layers.from_floats(frame, picture.size), preview)


def open_segmenter(request: OnnxRequest, space: Workspace) -> Segmenter:
    if isinstance(space, DeviceWorkspace):
        return CudaSegmenter(request, space.backend)
    assert isinstance(space, HostWorkspace)
    return HostSegmenter(request, space.backend, space.meter)
