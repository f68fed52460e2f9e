"""Loads the window's models in the background, and holds the one that runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.jobs import CHECKS, MODELS, FatalErrors, Jobs
from maskscope.app.runtime.loading import LoadedModel, LoadRequest, load_model
from maskscope.app.runtime.machine import Machine
from maskscope.app.runtime.messages import Messages
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system import heap
from maskscope.models.model import ModelInfo, ModelSpec


class ModelLoader:
    """Belongs to the GL thread. Each change is a job, and they take effect in order.

    `on_loaded` is called after each, with what ran before.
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

    @property
    def model(self) -> ModelInfo | None:
        return self.loaded.info if self.loaded else None

    @property
    def is_busy(self) -> bool:
        return self._jobs.has(MODELS)

    def change(
        self,
        label: str,
        change: Callable[[LoadRequest], LoadRequest],
        fatal: FatalErrors = (),
        confirmation: str = "",
    ) -> None:
        """Loads what `change` makes of the last request that succeeded. It runs in the job."""

        def task() -> Callable[[], None]:
            try:
                request = change(self._latest)
            finally:
                self._jobs.report(None)
            how = self._meter, self._jobs.report, self._pipeline.use_engine
            loaded = load_model(self._machine, request, *how)
            heap.trim()
            self._latest = request
            if request.spec:
                self.last_specs[request.spec.kind] = request.spec
            return partial(self._take, loaded, confirmation)

        self._jobs.submit(MODELS, label, task, fatal)

    def change_spec(
        self,
        label: str,
        change: Callable[[Any], ModelSpec | None],
        fatal: FatalErrors = (),
        confirmation: str = "",
    ) -> None:
        """Does as `change` for the model alone."""
        self.change(label, lambda last: replace(last, spec=change(last.spec)), fatal, confirmation)

    def retune(self, info: ModelInfo, spec: Any) -> None:
        """Records choices that the engine applies without loading. Call only while not busy."""
        assert self.loaded is not None
        self._latest = replace(self._latest, spec=spec)
        self.loaded = replace(self.loaded, request=self._latest, info=info)

    def _take(self, loaded: LoadedModel, confirmation: str) -> None:
        self.abort_check()
        before, self.loaded, self.warnings = self.loaded, loaded, None
        if (check := loaded.cpu_check).is_needed:
            label = "Checking against the CPU"
            self._jobs.submit(CHECKS, label, lambda: partial(self._checked, check, check.run()))
        else:
            self._checked(check, check.run())
        if confirmation:
            self._messages.say(confirmation)
        self._on_loaded(before)

    def _checked(self, check: CpuCheck, warnings: list[str]) -> None:
        if self.loaded and check is self.loaded.cpu_check:
            self.warnings = warnings
            for warning in warnings:
                self._messages.warn(warning)

    def abort_check(self) -> None:
        if self.loaded:
            self.loaded.cpu_check.abort()
