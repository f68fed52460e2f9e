"""Runs a described model on upright RGBA: what all backends share, and those of the host."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from enum import Enum, auto
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import MODEL_INPUT, Layer, ModelOutput
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.agreement import differences
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.trial_result import COMPARE_HINT, TrialResult
from maskscope.models.model import Allocate, FrameContext, Model, Role
from maskscope.models.onnx.choices import OnnxRequest
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.layers import Layers
from maskscope.models.onnx.opening import open_plan
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.recent_outputs import RecentOutputs
from maskscope.models.onnx.trial import Trial, trial_run
from maskscope.models.preprocessing.preprocess import (
    HostPreprocessor,
    input_preview,
)


class StateAction(Enum):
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
        found = differences(
            model.comparable(trial.answers), model.comparable(reference), plan.tolerance
        )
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
    is_map = model.output.detector is None  # a detector may well find nothing
    fault = "" if all(np.isfinite(answer).all() for answer in floats) else "NaN or infinities"
    if is_map and shown.dtype.kind == "f" and not shown.any():  # labels may be all background
        fault = "only zeros"
    warnings = [f"{name} answers a test pattern with {fault} {where}."] if fault else []
    digests = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
    return TrialResult(repr((plan.model.identity, digests, where)), check_on_cpu, tuple(warnings))


class Segmenter(Model):
    info: Description

    def __init__(self, request: OnnxRequest, backend: Backend) -> None:
        self._backend = backend
        plan, self._session, outputs, trial = open_plan(Plan.read(request), backend)
        self.info = model = Description.of(plan, outputs)
        self.trial_result = _trial_result(model, trial, backend.where)
        self._layers, self._wanted = list(map(Layers, model.shown)), (model, False)
        self._recent = RecentOutputs(model)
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

    def apply_edits(self, info: Description, shows_input: bool, role: Role | None = None) -> None:
        self._wanted = info, shows_input

    def _output(
        self, convert: Callable[[Layers], Layer | None], preview: Array | None
    ) -> ModelOutput:
        made = ((each.model.output.name, convert(each)) for each in self._layers)
        layers = {name: layer for name, layer in made if layer}
        return ModelOutput(layers, {} if preview is None else {MODEL_INPUT: preview})

    def _reused(self, picture: Picture, context: FrameContext) -> Mapping[str, Any] | None:
        """Returns the outputs for a picture that is run again while playback rests, if known."""
        return None if context.direction else self._recent.find(picture, self.info)

    def _begin(self, frame_size: tuple[int, int] | None) -> bool:
        """Applies the choices from `apply_edits`, and returns whether the input is to be shown."""
        model, shows_input = self._wanted
        if model is not self.info:
            self.info, self._layers = model, list(map(Layers, model.shown))
        plan = model.plan
        wanted = plan.inputs.values, (plan.how, frame_size) if plan.pictures else None
        if wanted != self._fed:
            self._fed = None
            self._feed(plan.value_feed(frame_size))
            self._fed = wanted
        return shows_input

    def _feed(self, values: dict[str, HostArray]) -> None:
        raise NotImplementedError

    def _state_action(self, picture: Picture, context: FrameContext) -> StateAction:
        """Decides how to update the state. A frame that runs again gets the state that it had."""
        last, self._last = self._last, (context.annotations, picture.index)
        if last is None or last[0] is not context.annotations:
            return StateAction.RESET
        step = picture.index - last[1]
        goes_on = step == 1 or (context.follows and step * context.direction > 0)
        if goes_on and self._has_next_state:
            return StateAction.ADVANCE
        return StateAction.REPEAT if goes_on or not step else StateAction.RESET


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
        if action == StateAction.RESET:
            self._state = {name: np.zeros_like(state) for name, state in self._state.items()}
        elif action == StateAction.ADVANCE:
            self._state |= self._next_state
        feed = self._values | self._state
        if spec := model.input:
            feed[spec.name], pixels = self._look_ahead.preprocessed(
                picture, rgba, HostPreprocessor(spec, model.plan.how), self._meter
            )
            preview = input_preview(pixels) if shows_input else None
        names = list(dict.fromkeys([*model.needed_outputs, *(state.output for state in states)]))
        if not (answers := self._reused(picture, context)):
            with self._meter.stage("inference"), self._running(context):
                answers = dict(zip(names, self._session.run_once(names, feed), strict=True))
            self._recent.add(picture, model, answers)
        self._next_state = {state.name: answers[state.output] for state in states}
        with self._meter.stage("detections") if model.traits.detects else nullcontext():
            return self._output(lambda each: each.from_answers(answers, picture.size), preview)
