"""Loads the window's models in the background, and holds the one that runs."""

import gc
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.engine import HostEngine
from maskscope.app.runtime.jobs import CHECKS, MODELS, FatalErrors, Jobs
from maskscope.app.runtime.loading import LoadedModel, LoadRequest, load_model
from maskscope.app.runtime.machine import Machine
from maskscope.app.runtime.messages import Messages
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system import heap
from maskscope.interop.system.errors import MaskscopeError, explain
from maskscope.models.backends.backend import CPU
from maskscope.models.model import ModelInfo, ModelSpec, Role

_FIRST_PICTURE_S = 0.5  # a minimised window draws none


class ModelLoader:
    """Loads models in background jobs, which take effect in order. It belongs to the GL thread.

    `on_loaded` is called after each, with the model that ran before.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        pipeline: Pipeline,
        jobs: Jobs,
        messages: Messages,
        first: LoadRequest,
        on_loaded: Callable[[LoadedModel | None], None],
    ) -> None:
        self.loaded: LoadedModel | None = None
        self.warnings: list[str] | None = []  # None while the model is being checked
        self.last_specs: dict[str, Any] = {first.spec.kind: first.spec} if first.spec else {}
        self._machine, self._meter, self._pipeline = machine, meter, pipeline
        self._jobs, self._messages, self._on_loaded = jobs, messages, on_loaded
        self._latest = replace(first, spec=None)  # the jobs' view, which is ahead of `loaded`
        self._holds_gpu_memory = False  # likewise

    @property
    def model(self) -> ModelInfo | None:
        return self.loaded.info if self.loaded else None

    @property
    def is_busy(self) -> bool:
        return self._jobs.has(MODELS)

    def show_pictures(self, has_drawn: threading.Event) -> None:
        """Lets the pipeline run before a backend is chosen, since trying them takes a while."""

        def task() -> None:
            self._pipeline.use_engine(HostEngine(None, self._meter))
            # ONNX Runtime's first session may hold the GIL for a second, so the picture goes first.
            has_drawn.wait(_FIRST_PICTURE_S)

        self._jobs.submit(MODELS, "Starting", task)

    def change(
        self,
        label: str,
        change: Callable[[LoadRequest], LoadRequest],
        fatal: FatalErrors = (),
        confirmation: str = "",
    ) -> None:
        """Applies `change`, in a job, to the last request that succeeded, and loads the result."""

        def task() -> Callable[[], None]:
            try:
                request = change(self._latest)
            finally:
                self._jobs.report(None)
            try:
                return partial(self._install, self._load(request), confirmation)
            except MaskscopeError as error:
                if not (error.is_out_of_memory and self._holds_gpu_memory):
                    raise
            return self._load_alone(request, confirmation)

        self._jobs.submit(MODELS, label, task, fatal)

    def _load(self, request: LoadRequest) -> LoadedModel:
        how = self._meter, self._jobs.report, self._pipeline.use_engine
        can_make_room = self._holds_gpu_memory
        loaded = load_model(
            self._machine, request, *how, is_interactive=True, can_make_room=can_make_room
        )
        heap.trim()
        self._latest = request
        self._holds_gpu_memory = bool(request.spec and loaded.engine.runs_on.is_gpu)
        if request.spec:
            self.last_specs[request.spec.kind] = request.spec
        return loaded

    def _load_alone(self, request: LoadRequest, confirmation: str) -> Callable[[], None]:
        """Closes the running model first, since both do not fit, and brings it back on failure."""
        self._pipeline.use_engine(None)
        self._holds_gpu_memory, errors = False, list[str]()
        for attempt in (request, self._latest, LoadRequest(None, CPU, request.execution)):
            gc.collect()  # the last error's traceback holds the session that filled the GPU
            try:
                loaded = self._load(attempt)
                break
            except Exception as error:
                errors.append(explain(error))
        else:
            raise MaskscopeError(errors[0])

        def install() -> None:
            self._install(loaded, "" if errors else confirmation)
            if errors:
                raise MaskscopeError(errors[0])

        return install

    def change_spec(
        self,
        label: str,
        change: Callable[[Any], ModelSpec | None],
        fatal: FatalErrors = (),
        confirmation: str = "",
        role: Role | None = None,
    ) -> None:
        """Works like `change`, but changes only the request's model, or one of its companions."""

        def changed(last: LoadRequest) -> LoadRequest:
            return last.with_spec(change(last.spec_of(role)), role)

        self.change(label, changed, fatal, confirmation)

    def update_in_place(self, info: ModelInfo, spec: Any, role: Role | None = None) -> None:
        """Records choices that the engine applies without loading. Call only while not busy."""
        assert self.loaded is not None
        self._latest = self._latest.with_spec(spec, role)
        loaded = replace(self.loaded, request=self._latest)
        companions = {**loaded.companions, role: info} if role else loaded.companions
        self.loaded = replace(loaded, info=loaded.info if role else info, companions=companions)

    def _install(self, loaded: LoadedModel, confirmation: str) -> None:
        self.abort_check()
        before, self.loaded, self.warnings = self.loaded, loaded, None
        if (check := loaded.cpu_check).is_needed:
            label = "Checking against the CPU"
            self._jobs.submit(
                CHECKS, label, lambda: partial(self._finish_check, check, check.run())
            )
        else:
            self._finish_check(check, check.run())
        if confirmation:
            self._messages.say(confirmation)
        self._on_loaded(before)

    def _finish_check(self, check: CpuCheck, warnings: list[str]) -> None:
        if self.loaded and check is self.loaded.cpu_check:
            self.warnings = warnings
            for warning in warnings:
                self._messages.warn(warning)

    def abort_check(self) -> None:
        if self.loaded:
            self.loaded.cpu_check.abort()
