"""Plays the window's source through the pipeline, and puts each result into the textures."""

import threading
from collections.abc import Callable
from contextlib import closing

from maskscope.app.media.levels import parse_levels
from maskscope.app.media.source import Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.document import Document
from maskscope.app.runtime.jobs import Jobs
from maskscope.app.runtime.machine import ROUTES, Machine
from maskscope.app.runtime.messages import Messages
from maskscope.app.session.categories import Categories
from maskscope.app.session.find_all import FindAll
from maskscope.app.session.review import Review
from maskscope.app.session.scoring import Scoring
from maskscope.app.session.track_all import TrackAll
from maskscope.app.session.tracking import Tracking
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import FrameRecord, Meter, Traffic
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.models.model import ModelInfo, traits_of
from maskscope.render.display import Display
from maskscope.render.readback import Readback


class Player:
    """Owns the pipeline and the display. It belongs to the GL thread.

    Unless it is `paced`, it plays frames as fast as they are taken.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        jobs: Jobs,
        messages: Messages,
        settings: Settings,
        wake: Callable[[], None],
        paced: bool,
    ) -> None:
        assert machine.context is not None
        route, self.route_fallback = machine.choose_route(settings.display)
        for name in ROUTES:
            machine.check(name)
        self.display = Display(machine.context, machine.gpu, meter, route)
        self.pipeline = Pipeline(meter, wake=wake)
        self.pipeline.looping = settings.frames is None
        self.position = self.pipeline.position()
        self.scoring = Scoring(self.pipeline, jobs, Readback(machine.gpu, meter, Traffic.EXPORT))
        self.track_all = TrackAll(self.pipeline, messages, meter.now)
        self.chosen_pace = settings.pace
        self.error: Exception | None = None  # the last one of playback
        self._machine, self._meter, self._messages, self._paced = machine, meter, messages, paced
        self._jobs = jobs
        self._use_document(Document(None))
        self._stored_pace: Pace | None = None
        self._model: ModelInfo | None = None
        self.detects = False
        self.has_documents_bounds = False  # --frames takes their place
        self._just_shown: FrameRecord | None = None
        self.has_drawn = threading.Event()  # a picture in the window, if there is a window
        if not paced:
            self.has_drawn.set()

    def open(
        self, source: Source, first: Picture, document: Document, playing: bool, frames: int | None
    ) -> None:
        """Takes ownership of the source and shows it. `document` holds its objects."""
        self.find_all.cancel()
        self._use_document(document)
        self._stored_pace = Pace.MAX if document.setup.is_max_pace else None
        source.set_warning_listener(self._messages.post)
        self._apply_pace()
        self.pipeline.set_source(source, first, frames, playing, document.editor.annotations)
        self.has_documents_bounds = not frames
        self.pipeline.bounds = None if frames else document.setup.bounds

    def _use_document(self, document: Document) -> None:
        self._tracking = Tracking(document.editor, self.pipeline, self._jobs, self._messages.warn)
        self.review = Review(self._tracking, self.pipeline, self._messages, self._meter.now)
        self.categories = Categories(document)
        self.find_all = FindAll(self._tracking, self.pipeline, self._messages)

    def start_finding(self, then: Callable[[], None] | None = None) -> None:
        if traits_of(self._model).takes_prompts:
            self.find_all.start(then)

    def use_model(self, model: ModelInfo | None, detects: bool = False) -> None:
        """`detects` says that a detector starts its tracks."""
        self._model = self.scoring.model = model
        self.detects = self.track_all.detects = detects
        self._apply_pace()

    @property
    def shows_current_source(self) -> bool:
        """False between opening a source and showing its first picture."""
        return self.position.annotations is self._tracking.editor.annotations

    @property
    def tracking(self) -> Tracking | None:
        """The tracking controls, if the model takes prompts and the current source is shown."""
        takes_prompts = traits_of(self._model).takes_prompts
        return self._tracking if takes_prompts and self.shows_current_source else None

    @property
    def pace(self) -> Pace:
        """The chosen pace. The default is every frame while objects are tracked, else real time."""
        has_objects = self._tracking.editor.objects or self.detects
        tracks = traits_of(self._model).takes_prompts and has_objects
        return (
            self.chosen_pace or self._stored_pace or (Pace.EVERY_FRAME if tracks else Pace.REALTIME)
        )

    def _apply_pace(self) -> None:
        self.pipeline.set_pace(self.pace if self._paced else None)

    def toggle_play(self, direction: int = 1) -> None:
        """Plays or pauses. The forward toggle pauses playback in either direction."""
        if self.position.playing and direction in (1, self.position.direction):
            self.pipeline.pause()
        else:
            self.pipeline.play(direction)

    @property
    def frames(self) -> range:
        """The frames from the in point to the out point. Without a length there are none."""
        return self.pipeline.bounds or range(self.length)

    @property
    def length(self) -> int:
        return self.position.length

    def set_bounds(self, first: int | None = None, last: int | None = None) -> None:
        """Sets the in point, the out point or both. One that passes the other clears that."""
        if (length := self.length) < 2:
            return
        start = self.frames.start if first is None else first
        stop = self.frames.stop if last is None else last + 1
        if start >= stop:
            start, stop = (0, stop) if first is None else (start, length)
        frames = range(length)[start:stop]
        self.pipeline.bounds = frames if 0 < len(frames) < length else None

    def toggle_bound(self, is_out: bool) -> None:
        """Puts the in or out point on the frame that is shown, or clears one that is there."""
        here, frames = self.position.index, self.frames
        if is_out:
            self.set_bounds(last=self.length - 1 if here == frames.stop - 1 else here)
        else:
            self.set_bounds(first=0 if here == frames.start else here)

    def toggle_track_all(self) -> None:
        self.track_all.stop() if self.track_all.progress else self.track_all.start(self._model)

    def choose_levels(self, text: str) -> None:
        """Sets the source's levels from text such as 7400,8000. Without any, it finds its own."""
        if source := self.position.source:
            try:
                source.chosen_levels = parse_levels(text) if text.strip() else None
            except InputError as error:
                self._messages.warn(str(error).replace("--levels", "Levels"))
            else:
                self.pipeline.reread()

    def switch_route(self, name: str) -> None:
        try:
            self.display.switch_route(self._machine.choose_route(name)[0])
        except MaskscopeError as error:
            self._messages.warn(str(error))
            return
        self.pipeline.refresh()
        self._meter.switch()

    def update(self, on_shown: Callable[[Result], None], fail: Callable[[Exception], None]) -> bool:
        """Puts the next result into the textures, and returns whether there was one."""
        while failure := self.pipeline.take_error():
            self.error = failure
            fail(failure)
        self._apply_pace()
        if result := self.pipeline.take():
            with result:
                try:
                    self.display.present(result)
                    self._just_shown = result.record
                    self._tracking.editor.annotations.history.shown_frame = result.picture.index
                    on_shown(result)
                except MaskscopeError as error:
                    self.error = error
                    self.pipeline.pause()
                    fail(error)
        self.display.poll()
        self.find_all.update()
        self.categories.update()
        self.scoring.update()
        self.track_all.update(self._model)
        self.position = self.pipeline.position()
        return result is not None

    def after_swap(self) -> None:
        """Tells the meter that the frame was shown. Call after swapping the window's buffers."""
        if self._just_shown is not None:
            self._meter.shown(self._just_shown)
            self._just_shown = None
            self.has_drawn.set()
        if not self.position.playing:
            self._meter.interrupt()

    def close(self) -> None:
        """Frees the display and scoring. Close the pipeline and the jobs first."""
        with closing(self.display):
            self.scoring.close()
