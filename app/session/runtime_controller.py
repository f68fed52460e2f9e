"""What runs where in the window: model, backend and decoder, and changing them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.media.source import CPU_DECODER, Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.engine import Engine, Model, Request
from maskscope.app.runtime.jobs import Jobs
from maskscope.app.runtime.machine import BACKENDS, Machine
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system import heap
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import Backend, Execution
from maskscope.models.catalogue.download import Progress
from maskscope.models.catalogue.onnx_models import locate
from maskscope.models.onnx.choices import OnnxSpec
from maskscope.models.onnx.description import Description
from maskscope.models.sam2.request import SamModel, SamSpec

LANE, _CHECKS = "models", "checks"
_Fatal = tuple[type[Exception], ...]


class RuntimeController:
    """Belongs to the GL thread. Each change is a job, and takes effect in its turn.

    `loaded` is told of each new engine: whether its classes are others, and what to say of it.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        pipeline: Pipeline,
        jobs: Jobs,
        settings: Settings,
        loaded: Callable[[bool, str], None],
        warn: Callable[[str], None],
    ) -> None:
        self.backend: str | None = None
        self.decoder = CPU_DECODER
        self.model: Model = None
        self.notes: tuple[str, ...] = ()
        self.runs_on: Backend | None = None
        self.execution = self._wanted_execution = settings.execution
        self.warnings: list[str] | None = []  # None while the model is being checked
        self.fallbacks: list[str] = []  # why `auto` chose the slower way
        self._machine, self._meter, self._pipeline, self._jobs = machine, meter, pipeline, jobs
        self._settings, self._loaded = settings, loaded
        self._wanted_backend, self._wanted_decoder = settings.backend, settings.decoder
        self._source: Source | None = None
        self._request: Request = None
        self._engine: Engine | None = None
        self._check: CpuCheck | None = None
        self._warn = warn
        self._sam = settings.model if isinstance(settings.model, SamSpec) else SamSpec()

    def start(self, then_play: bool) -> None:
        request = self._settings.model
        fatal: type[Exception] = Exception
        if isinstance(request, SamSpec):
            # The picture shows while SAM loads, and stays if its weights are out of reach.
            self._change_model("Starting", lambda: None, (Exception,))
            fatal = Exception if self._settings.frames else InputError
        self._change_model(_loading(request), lambda: request, (fatal,))
        if then_play:
            self._jobs.submit(LANE, "Starting", lambda: self._pipeline.play)
        for name in BACKENDS:
            self._jobs.submit(LANE, "Checking backends", partial(self._try, name))

    def _try(self, backend: str) -> None:
        self._machine.find_providers()
        self._machine.check(backend)

    def note_fallback(self, reason: str | None) -> None:
        if reason and reason not in self.fallbacks:
            self.fallbacks.append(reason)

    def follow(self, source: Source) -> None:
        self._source = source
        self.note_fallback(source.fallback)
        self.choose_decoder()

    def update(self, route: str) -> None:
        """Tells the meter what runs. A source may change its decoder by itself."""
        if self._source and self._source.decoder != self.decoder:
            self.decoder = self._source.decoder
            self._meter.switch()
        backend, decoder = (self.backend or "").upper(), self.decoder.upper()
        self._meter.setup = f"{_briefly(self.model)} on {backend}, {route}, {decoder} decoder"

    def choose_decoder(self, name: str | None = None, fatal: _Fatal = ()) -> None:
        """With no `name`, the one that is wanted already."""
        source, backend = self._source, self.backend
        if source is None or backend is None or not (source.is_compressed_video or fatal):
            return

        def task() -> Callable[[], None]:
            wanted = name or self._wanted_decoder
            fallback = self._machine.choose_decoder(wanted, source, backend)
            self._wanted_decoder = wanted
            return partial(self.note_fallback, fallback)

        self._jobs.submit(LANE, "Choosing the decoder", task, fatal)

    def choose_backend(self, name: str) -> None:
        def task() -> Callable[[], None]:
            request = self._request
            if isinstance(request, SamSpec):
                request = request.for_any_backend()
            return self._load(name, request)

        self._jobs.submit(LANE, f"Switching to {name}", task)

    def choose_budget(self, budget_ms: float | None) -> None:
        def task() -> Callable[[], None]:
            execution = replace(self._wanted_execution, budget_ms=budget_ms)
            return self._load(self._wanted_backend, self._request, execution=execution)

        self._jobs.submit(LANE, "Slicing", task)

    @property
    def is_busy(self) -> bool:
        return self._jobs.has(LANE)

    def use_onnx(self, text: str) -> None:
        """The command line's options hold for its model alone."""

        def request(progress: Progress) -> OnnxSpec:
            found, given = locate(text, progress), self._settings.model
            is_given = isinstance(given, OnnxSpec) and given.path.resolve() == found.path.resolve()
            return given if is_given and isinstance(given, OnnxSpec) else found

        self.use(f"Loading {Path(text).name}", request)

    def reload(self, change: Callable[[OnnxSpec], OnnxSpec], confirmation: str = "") -> None:
        def request() -> OnnxSpec:
            if not isinstance(self._request, OnnxSpec):
                raise InputError("This is for an ONNX model; open one first.")
            return change(self._request)

        self._change_model(_loading(self._request), request, confirmation=confirmation)

    def retune(self, model: Description) -> None:
        """Takes what `Description.retuned` gave, and only while not `is_busy`."""
        self.model, self._request = model, model.request

    def tune(self, model: Description, shows_input: bool) -> None:
        if self._engine:
            self._engine.tune(model, shows_input)

    def use_sam(
        self,
        origin: str | Path | None = None,
        size: int | None = None,
        precision: str | None = None,
    ) -> None:
        """As it last ran, but for what is given."""

        def request() -> SamSpec:
            sam = self._sam
            wanted = origin or sam.origin, size or sam.size, precision or sam.precision
            return SamSpec(*wanted).for_any_backend()

        self._change_model(_loading(request()), request)

    def use(self, label: str, find: Callable[[Progress], Request]) -> None:
        def request() -> Request:
            try:
                return find(self._jobs.report)
            finally:
                self._jobs.report(None)

        self._change_model(label, request)

    def close_model(self) -> None:
        self._change_model("Closing the model", lambda: None)

    def _change_model(
        self, label: str, request: Callable[[], Request], fatal: _Fatal = (), confirmation: str = ""
    ) -> None:
        def task() -> Callable[[], None]:
            return self._load(self._wanted_backend, request(), confirmation)

        self._jobs.submit(LANE, label, task, fatal)

    def _load(
        self,
        backend: str,
        request: Request,
        confirmation: str = "",
        execution: Execution | None = None,
    ) -> Callable[[], None]:
        execution = execution or self._wanted_execution
        engine, fallback = self._machine.load(
            backend, request, self._meter, execution, self._jobs.report
        )
        self._pipeline.set_engine(engine).result()
        heap.trim()
        self._wanted_backend, self._request, self._wanted_execution = backend, request, execution
        self._sam = request if isinstance(request, SamSpec) else self._sam
        # The next job may close it before `finish`.
        model, notes, check = engine.model, engine.notes, CpuCheck(engine)

        def finish() -> None:
            before, other_classes = self.backend, _classes_of(model) != _classes_of(self.model)
            self._engine, self.backend, self.model, self.notes = (
                engine,
                engine.backend,
                model,
                notes,
            )
            self.runs_on, self.execution = engine.runs_on, execution
            self._begin_check(check)
            if before != self.backend:
                self.choose_decoder(fatal=() if before else (Exception,))
            self.note_fallback(fallback)
            if fallback and self._machine.check(BACKENDS[0]).available:
                self.notes += (fallback,)  # the switch, being enabled, would not give the reason
            self._loaded(other_classes, confirmation)

        return finish

    def _begin_check(self, check: CpuCheck) -> None:
        def finish(warnings: list[str]) -> None:
            if check is self._check:
                self.warnings = warnings
                for warning in warnings:
                    self._warn(warning)

        self.abort_check()
        self._check, self.warnings = check, None
        if check.is_needed:
            self._jobs.submit(
                _CHECKS, "Checking against the CPU", lambda: partial(finish, check.run())
            )
        else:
            finish(check.run())

    def abort_check(self) -> None:
        if self._check:
            self._check.abort()


def _classes_of(model: Model) -> object:
    if isinstance(model, Description):
        return model.request.path, model.output.name, model.output.kind, model.names
    return type(model)


def _briefly(model: Model) -> str:
    if isinstance(model, SamModel):
        return f"SAM {model.request.size} {model.precision}"
    return Path(model.request.name).stem if model else "no model"


def _loading(request: Request) -> str:
    return f"Loading {request.name}" if request else "Starting"
