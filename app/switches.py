"""What runs where in the window: model, backend and decoder, and changing them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.engine import Model, Request
from maskscope.app.jobs import Jobs
from maskscope.app.machine import BACKENDS, Machine
from maskscope.app.media.source import CPU_DECODER, Source
from maskscope.app.pipeline import Pipeline
from maskscope.app.settings import Settings
from maskscope.interop.errors import InputError
from maskscope.interop.meter import Meter
from maskscope.models.description import Description, ModelRequest
from maskscope.models.sam2.request import SamModel, SamRequest

_LANE = "models"
_Fatal = tuple[type[Exception], ...]


class Switches:
    """Belongs to the GL thread. Each change is a job, and takes effect in its turn.

    `loaded` is told of each new engine: the request, and whether its classes are others.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        pipeline: Pipeline,
        jobs: Jobs,
        settings: Settings,
        loaded: Callable[[Request, bool], None],
    ) -> None:
        self.backend: str | None = None
        self.decoder = CPU_DECODER
        self.model: Model = None
        self.notes: tuple[str, ...] = ()
        self.fallbacks: list[str] = []  # why `auto` chose the slower way
        self._machine, self._meter, self._pipeline, self._jobs = machine, meter, pipeline, jobs
        self._settings, self._loaded = settings, loaded
        self._wanted_backend, self._wanted_decoder = settings.backend, settings.decoder
        self._source: Source | None = None
        self._request: Request = None
        self._sam = settings.model if isinstance(settings.model, SamRequest) else SamRequest()

    def start(self, then_play: bool) -> None:
        request = self._settings.model
        fatal: type[Exception] = Exception
        if isinstance(request, SamRequest):
            # The picture shows while SAM loads, and stays if its weights are out of reach.
            self._change_model("Starting", lambda: None, (Exception,))
            fatal = Exception if self._settings.frames else InputError
        self._change_model(_loading(request), lambda: request, (fatal,))
        if then_play:
            self._jobs.submit(_LANE, "Starting", lambda: self._pipeline.play)
        for name in BACKENDS:
            self._jobs.submit(_LANE, "Checking backends", partial(self._check, name))

    def _check(self, backend: str) -> Callable[[], None]:
        self._machine.check(backend)
        return lambda: None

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

        self._jobs.submit(_LANE, "Choosing the decoder", task, fatal)

    def choose_backend(self, name: str) -> None:
        def task() -> Callable[[], None]:
            request = self._request
            if isinstance(request, SamRequest):
                request = _for_any_backend(request)
            return self._load(name, request)

        self._jobs.submit(_LANE, f"Switching to {name.upper()}", task)

    def use_onnx(self, path: Path) -> None:
        self._change_model(_loading(ModelRequest(path)), lambda: self._request_for(path))

    def _request_for(self, path: Path) -> ModelRequest:
        """The command line's options hold for its model alone."""
        given = self._settings.model
        if isinstance(given, ModelRequest) and given.path.resolve() == path.resolve():
            return given
        return ModelRequest(path)

    def use_sam(
        self, origin: Path | None = None, size: int | None = None, precision: str | None = None
    ) -> None:
        """As it last ran, but for what is given."""

        def request() -> SamRequest:
            sam = self._sam
            wanted = origin or sam.origin, size or sam.size, precision or sam.precision
            return _for_any_backend(SamRequest(*wanted))

        self._change_model(_loading(request()), request)

    def close_model(self) -> None:
        self._change_model("Closing the model", lambda: None)

    def choose_output(self, tensor: str) -> None:
        def request() -> Request:
            if not isinstance(self._request, ModelRequest):
                return self._request
            given = self._request_for(self._request.path)
            # Class names describe the output that they were given with.
            first = self.model.output_names[0] if isinstance(self.model, Description) else None
            names = given.names if tensor == (given.tensor or first) else ()
            return replace(given, tensor=tensor, names=names)

        self._change_model(f"Loading {tensor}", request)

    def _change_model(self, label: str, request: Callable[[], Request], fatal: _Fatal = ()) -> None:
        self._jobs.submit(_LANE, label, lambda: self._load(self._wanted_backend, request()), fatal)

    def _load(self, backend: str, request: Request) -> Callable[[], None]:
        engine, fallback = self._machine.load(backend, request, self._meter, self._jobs.report)
        self._pipeline.set_engine(engine).result()
        both_sam = isinstance(request, SamRequest) and isinstance(self._request, SamRequest)
        other_classes = request != self._request and not both_sam
        self._wanted_backend, self._request = backend, request
        self._sam = request if isinstance(request, SamRequest) else self._sam

        def finish() -> None:
            before = self.backend
            self.backend, self.model, self.notes = engine.backend, engine.model, engine.notes
            if before != self.backend:
                self.choose_decoder(fatal=() if before else (Exception,))
            self.note_fallback(fallback)
            if fallback and self._machine.check(BACKENDS[0]).available:
                self.notes += (fallback,)  # the switch, being enabled, would not give the reason
            self._loaded(request, other_classes)

        return finish


def _for_any_backend(sam: SamRequest) -> SamRequest:
    """The CPU would refuse float16, and `auto` gives it wherever it works."""
    return replace(sam, precision="auto") if sam.precision == "float16" else sam


def _briefly(model: Model) -> str:
    if isinstance(model, SamModel):
        return f"SAM {model.request.size} {model.precision}"
    return model.request.path.stem if model else "no model"


def _loading(request: Request) -> str:
    if isinstance(request, SamRequest):
        return f"Loading {request.name}"
    return f"Loading {request.path.name}" if request else "Starting"
