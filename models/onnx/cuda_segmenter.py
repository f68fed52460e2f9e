"""Runs a described model on the CUDA device."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray, Memory
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import MODEL_INPUT, ModelOutput
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.model import Allocate, FrameContext
from maskscope.models.onnx.choices import OnnxRequest
from maskscope.models.onnx.layers import DeviceLayers
from maskscope.models.onnx.segmenter import Segmenter, StateAction
from maskscope.models.onnx.trial import trial_run
from maskscope.models.preprocessing.preprocess import DevicePreprocessor
from maskscope.models.tracking.annotations import Annotations


class CudaSegmenter(Segmenter):
    """Any thread may create it; `prepare` and `run` must share one."""

    def __init__(self, request: OnnxRequest, backend: CudaBackend) -> None:
        super().__init__(request, backend)
        self._stream = stream = backend.stream
        layouts = [each.selection.layout for each in self.info.shown if each.selection]
        self._converter = DeviceLayers(stream, has_detector=bool(layouts))
        self._specs = {spec.name: spec for spec in self.info.outputs}
        # ONNX Runtime allocates these, since the picture decides their shapes.
        self._varying = [name for each in layouts if each.has_varying_rows for name in each.outputs]
        self._values: dict[str, Any] = {}  # which own the memory of the last run's
        self._buffers: dict[tuple[str, object], DeviceBuffer] = {}
        self._copies = deque(range(self._recent.depth))  # their numbers, the oldest first
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, DeviceArray] = {}
        self._states: list[tuple[DeviceArray, DeviceArray]] = []
        self._preprocessor = None
        if spec := self.info.input:
            self._preprocessor = DevicePreprocessor(stream, spec, self.info.plan.how)
            self._inputs[spec.name] = self._preprocessor.tensor
        self._allocate(self._specs)
        backend.held_values.append(self._values)

    def _array(self, name: str, like: Any, use: object) -> DeviceArray:
        if (name, use) not in self._buffers:
            self._buffers[name, use] = DeviceBuffer(self._stream)
        return self._buffers[name, use].array(like.shape, like.dtype)

    def _allocate(self, examples: Mapping[str, Any]) -> None:
        """Allocates the outputs and the states, unless their shapes are unchanged.

        A state's input and output are separate buffers, because the first run is repeated.
        """
        states = self.info.plan.inputs.states
        names = [name for name in self.info.needed_outputs if name not in self._varying]
        names += [state.output for state in states]
        if all(n in self._outputs and self._outputs[n].shape == examples[n].shape for n in names):
            return
        self._outputs = {name: self._array(name, examples[name], "output") for name in names}
        fed = {s.name: self._array(s.name, examples[s.output], "input") for s in states}
        self._states = [(fed[state.name], self._outputs[state.output]) for state in states]
        self._inputs |= fed
        self._last = None

    def _feed(self, values: dict[str, HostArray]) -> None:
        for name, array in values.items():
            self._inputs[name] = array
            if name not in self._session.host_inputs:
                target = self._inputs[name] = self._array(name, array, "input")
                self._stream.upload(target, array)
        # Only without a graph can a value decide a shape.
        if values and self._outputs and not self._session.has_graph:
            with (plan := self.info.plan).explaining_errors(self._backend.where):
                self._allocate(trial_run(plan, self._session.run_once, list(self._outputs)).answers)

    def _infer(self, context: FrameContext) -> Mapping[str, DeviceArray]:
        with self._running(context):
            if not self._varying:
                self._session.run(self._inputs, self._outputs, ())
                return self._outputs
            self._recent.clear()
            self._values.clear()
            self._values |= self._session.run_on_device(self._inputs, self._outputs, self._varying)
        return self._outputs | {name: self._view(name) for name in self._varying}

    def _view(self, name: str) -> DeviceArray:
        value = self._values[name]
        memory = Memory(value.data_ptr(), 1 << 62)  # an empty value has no size to check against
        return memory.view(tuple(value.shape()), str(self._specs[name].dtype))

    def _remember(self, picture: Picture, outputs: Mapping[str, DeviceArray]) -> None:
        """Copies those outputs that the next run would overwrite."""
        if self._copies:
            self._copies.rotate(-1)
            copies = {
                n: self._array(n, each, self._copies[-1]) for n, each in self._outputs.items()
            }
            for name, copy in copies.items():
                self._stream.copy(copy, outputs[name])
            self._recent.add(picture, self.info, {**outputs, **copies})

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
        shows_input, stream, preview = self._begin(picture.size), self._stream, None
        model, size = self.info, picture.size
        if self._preprocessor and model.input:
            if shows_input:
                preview = allocate(MODEL_INPUT, (*model.input.size[::-1], 4), np.uint8)
            self._preprocessor.how = model.plan.how
            self._preprocessor.run(rgba, preview)

        def output(outputs: Mapping[str, DeviceArray]) -> ModelOutput:
            convert = self._converter.convert
            return self._output(lambda each: convert(each, outputs, size, allocate), preview)

        if not (outputs := self._reused(picture, context)):
            with stream.stage("inference"):
                action = self._state_action(picture, context) if self._states else None
                for state, next_state in self._states:
                    if action == StateAction.RESET:
                        stream.zero(state)
                    elif action == StateAction.ADVANCE:
                        stream.copy(state, next_state)
                self._remember(picture, outputs := self._infer(context))
                if not model.traits.detects:
                    return output(outputs)
        with stream.stage("detections"):
            return output(outputs)
