"""What the window shows and does, without its widgets. No method waits for a model or a file."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from maskscope.app.machine import BACKENDS, ROUTES, Machine
from maskscope.app.media.opening import open_source
from maskscope.app.media.source import Source
from maskscope.app.media.writers import write_picture
from maskscope.app.pipeline import Pipeline
from maskscope.app.settings import Settings
from maskscope.interop.arrays import HostArray
from maskscope.interop.errors import MaskscopeError, explain
from maskscope.interop.meter import Meter
from maskscope.interop.picture import Picture
from maskscope.models.description import Description, ModelRequest
from maskscope.render.display import Display
from maskscope.render.style import hidden_at_first

_MOST_MESSAGES = 4

# A job runs on the loader thread, and gives what is then left to do on the GL thread.
_Job = Callable[[], Callable[[], None]]


@dataclass
class Message:
    text: str
    is_error: bool
    time: float
    repeats: int = 1


class Session:
    """Belongs to the GL thread. Close it before its machine."""

    def __init__(
        self, machine: Machine, meter: Meter, settings: Settings, wake: Callable[[], None]
    ) -> None:
        self.machine, self.meter, self.style = machine, meter, settings.style
        self.backend: str | None = None
        self.model: Description | None = None
        self.notes: tuple[str, ...] = ()
        self.messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        self.fallbacks: list[str] = []  # why `auto` chose the slower way
        self.playback_error: Exception | None = None
        context = machine.context
        assert context is not None
        route, fallback = machine.choose_route(settings.display)
        self.fallbacks += [fallback] if fallback else []
        for name in ROUTES:
            machine.check(name)
        self.display = Display(context, machine.gpu, meter, route)
        self.pipeline = Pipeline(meter, settings.pace, wake)
        self.pipeline.looping = settings.frames is None
        self.position = self.pipeline.position()
        self._settings, self._wanted_backend, self._wake = settings, settings.backend, wake
        self._request = settings.model
        # One at a time, so that commands take effect in the order in which they were given.
        self._loader = ThreadPoolExecutor(1, "loader")
        self._jobs: deque[tuple[str, Future[Callable[[], None]], bool]] = deque()
        self._just_shown: float | None = None

    def start(self, source: Source, first: Picture, playing: bool = True) -> None:
        """Takes over the source. If the first model fails to load, `update` raises."""
        self.pipeline.set_source(source, first, self._settings.frames, playing)
        load = partial(self._load, self._settings.backend, self._settings.model)
        self._submit(_loading(self._settings.model), load, fatal=True)
        for name in BACKENDS:
            self._submit("Checking backends", partial(self._check, name))

    def _check(self, backend: str) -> Callable[[], None]:
        self.machine.check(backend)
        return lambda: None

    def _submit(self, label: str, job: _Job, fatal: bool = False) -> None:
        future = self._loader.submit(job)
        future.add_done_callback(lambda _: self._wake())
        self._jobs.append((label, future, fatal))

    @property
    def busy(self) -> str | None:
        return self._jobs[0][0] if self._jobs else None

    def update(self) -> bool:
        """Call before each redraw. True if a new frame is in the textures."""
        while self._jobs and self._jobs[0][1].done():
            _, future, fatal = self._jobs.popleft()
            try:
                future.result()()
            except Exception as error:
                if fatal:
                    raise
                self.say(explain(error), is_error=True)
        while failure := self.pipeline.take_error():
            self.playback_error = failure
            self.say(explain(failure), is_error=True)
        result = self.pipeline.take()
        if result:
            with result:
                try:
                    self.display.present(result)
                    self._just_shown = result.arrived
                except MaskscopeError as error:
                    self.playback_error = error
                    self.pipeline.pause()
                    self.say(str(error), is_error=True)
        self.display.poll()
        self.position = self.pipeline.position()
        return result is not None

    def swapped(self) -> None:
        """Call once the redraw is on the screen."""
        if self._just_shown is not None:
            self.meter.shown(self._just_shown)
            self._just_shown = None

    def say(self, text: str, is_error: bool = False) -> None:
        if self.messages and self.messages[-1].text == text:
            self.messages[-1].repeats += 1
            self.messages[-1].time = self.meter.now()
        else:
            self.messages.append(Message(text, is_error, self.meter.now()))

    # Commands

    def open(self, text: str) -> None:
        """A model replaces the model, and anything else the source."""
        path = Path(text)
        if _is_model(text):
            self._change_model(_loading(ModelRequest(path)), lambda: self._request_for(path))
            return

        def job() -> Callable[[], None]:
            self.pipeline.set_source(*open_source(text))
            self.meter.reset()
            return lambda: None

        self._submit(f"Opening {path.name}", job)

    def open_dropped(self, paths: list[str]) -> None:
        """A source and a model may come together."""
        models = [path for path in paths if _is_model(path)]
        sources = [path for path in paths if path not in models]
        if len(models) > 1 or len(sources) > 1:
            self.say("Drop one source or model at a time; for pictures, drop their folder.", True)
            return
        for path in (*sources, *models):
            self.open(path)

    def _request_for(self, path: Path) -> ModelRequest:
        """The command line's options hold for its model alone."""
        given = self._settings.model
        return given if given and given.path.resolve() == path.resolve() else ModelRequest(path)

    def close_model(self) -> None:
        self._change_model("Closing the model", lambda: None)

    def choose_output(self, tensor: str) -> None:
        def request() -> ModelRequest | None:
            if self._request is None:
                return None
            given = self._request_for(self._request.path)
            # Class names describe the output that they were given with.
            first = self.model.output_names[0] if self.model else None
            names = given.names if tensor == (given.tensor or first) else ()
            return replace(given, tensor=tensor, names=names)

        self._change_model(f"Loading {tensor}", request)

    def _change_model(self, label: str, request: Callable[[], ModelRequest | None]) -> None:
        self._submit(label, lambda: self._load(self._wanted_backend, request()))

    def switch_backend(self, name: str) -> None:
        self._submit(f"Switching to {name.upper()}", lambda: self._load(name, self._request))

    def _load(self, backend: str, request: ModelRequest | None) -> Callable[[], None]:
        engine, fallback = self.machine.load(backend, request, self.meter)
        self.pipeline.set_engine(engine).result()
        changed = request != self._request
        self._wanted_backend, self._request = backend, request

        def finish() -> None:
            if changed:
                hidden = hidden_at_first(request.names if request else ())
                self.style = replace(self.style, hidden=hidden)
            self.backend, self.model, self.notes = engine.backend, engine.model, engine.notes
            if fallback and fallback not in self.fallbacks:
                self.fallbacks.append(fallback)
            if fallback and self.machine.check(BACKENDS[0]).available:
                self.notes += (fallback,)  # the switch, being enabled, would not give the reason

        return finish

    def switch_route(self, name: str) -> None:
        try:
            self.display.switch_route(self.machine.choose_route(name)[0])
        except MaskscopeError as error:
            self.say(str(error), is_error=True)
            return
        self.pipeline.refresh()
        self.meter.reset()

    def toggle_play(self) -> None:
        (self.pipeline.pause if self.position.playing else self.pipeline.play)()

    def screenshot(self) -> HostArray:
        """The styled frame at the source's size."""
        self.display.draw(self.style)
        return self.display.read()

    def save_screenshot(self, path: Path, rgba: HostArray) -> None:
        def job() -> Callable[[], None]:
            write_picture(path, rgba)
            return lambda: self.say(f"Saved {path}")

        self._submit(f"Saving {path.name}", job)

    def close(self) -> None:
        try:
            self._loader.shutdown()  # a screenshot may be waiting its turn
            self.pipeline.close()
        finally:
            self.display.close()


def _is_model(text: str) -> bool:
    return text.lower().endswith(".onnx")


def _loading(request: ModelRequest | None) -> str:
    return f"Loading {request.path.name}" if request else "Starting"
