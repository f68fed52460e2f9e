"""What the window shows and does, without its widgets. No method waits for a model or a file."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from maskscope.app.comparing import Comparer
from maskscope.app.editor import Editor
from maskscope.app.jobs import FILES, Jobs
from maskscope.app.machine import ROUTES, Machine
from maskscope.app.media.blank import BlankSource
from maskscope.app.media.cameras.modes import Camera, Mode
from maskscope.app.media.cameras.source import CameraSource, list_cameras
from maskscope.app.media.opening import CAMERA, LiveWishes
from maskscope.app.media.source import Source
from maskscope.app.media.writers import write_picture
from maskscope.app.opener import Opener
from maskscope.app.pacing import Pace
from maskscope.app.pipeline import Pipeline
from maskscope.app.scoring.live import Scoring
from maskscope.app.scoring.truth import Truth
from maskscope.app.settings import Settings, is_sam_folder
from maskscope.app.switches import Switches
from maskscope.app.tracking import Tracking
from maskscope.app.tuning import Tuner
from maskscope.interop.arrays import HostArray
from maskscope.interop.errors import MaskscopeError, explain
from maskscope.interop.meter import FrameRecord, Meter, Traffic
from maskscope.interop.picture import Picture
from maskscope.interop.urls import is_url, public_name
from maskscope.models.custom.hints import CONFIG
from maskscope.models.custom.origin import is_remote, usual_model_in
from maskscope.models.sam2.history import History
from maskscope.models.sam2.request import SamModel, SamRequest, named
from maskscope.render.display import Display
from maskscope.render.palette import colour_of
from maskscope.render.readback import Readback
from maskscope.render.style import Style, View

_MOST_MESSAGES = 4
_LABELS = ".txt", ".names", ".labels", ".json"


@dataclass
class Message:
    text: str
    is_error: bool
    time: float
    repeats: int = 1


class Session:
    """Belongs to the GL thread. Close it before its machine.

    Unless it is `paced`, it plays every frame as fast as they are taken.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        settings: Settings,
        wake: Callable[[], None],
        paced: bool = True,
    ) -> None:
        self.machine, self.meter, self.style = machine, meter, settings.style()
        self.messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        self.playback_error: Exception | None = None
        self.cameras: list[Camera] | None = None
        context = machine.context
        assert context is not None
        route, fallback = machine.choose_route(settings.display)
        for name in ROUTES:
            machine.check(name)
        self.display = Display(context, machine.gpu, meter, route)
        self.pipeline = Pipeline(meter, wake=wake)
        self.pipeline.looping = settings.frames is None
        self.position = self.pipeline.position()
        self.jobs, self._opener = Jobs(wake), Opener(context, wake)
        self._tracking = self._track(Editor())
        self._editors: dict[Path, Editor] = {}
        self._settings, self._paced = settings, paced
        refuse = partial(self.say, is_error=True)
        self.switches = Switches(
            machine, meter, self.pipeline, self.jobs, settings, self._loaded, refuse
        )
        self.switches.note_fallback(fallback)
        self.tuner = Tuner(self.switches, self.pipeline, refuse)
        self.comparer = Comparer(machine, self.switches, self.jobs)
        self.scoring = Scoring(
            self.pipeline, self.jobs, Readback(machine.gpu, meter, Traffic.EXPORT)
        )
        self._last_source, self._first_size = settings.source or "demo", (1, 1)
        self._just_shown: FrameRecord | None = None
        self._pace, self._wake = settings.pace, wake
        self._warnings: deque[str] = deque()

    def _track(self, editor: Editor) -> Tracking:
        return Tracking(editor, self.pipeline, partial(self.say, is_error=True))

    def start(
        self,
        source: Source,
        first: Picture,
        editor: Editor,
        truth: Truth | None,
        playing: bool = True,
    ) -> None:
        """Takes over the source. If the first model fails to load, `update` raises."""
        settings = self._settings
        self._tracking, self._first_size = self._track(editor), first.size
        if settings.source:
            self._editors[_identity(settings.source)] = editor
        if truth:
            self.scoring.begin(truth, editor.work)
        self._listen_to(source)
        self._choose_pace()
        waits = isinstance(settings.model, SamRequest)  # or the objects would miss frames
        at_once = source.live if waits else playing
        self.pipeline.set_source(source, first, settings.frames, at_once, editor.work)
        self.switches.start(then_play=waits and playing and bool(editor.objects or settings.frames))

    def _loaded(self, has_other_classes: bool, confirmation: str) -> None:
        if has_other_classes:
            self.style = replace(
                self.style, hidden=self._settings.style(self.switches.model).hidden
            )
        self.comparer.outcome = None
        if confirmation:
            self.say(confirmation)
        self._choose_pace()
        # A model that takes no picture sets the source aside, and the next one brings it back.
        model, source = self.tuner.model, self.pipeline.position().source
        blank_size = source.size if isinstance(source, BlankSource) else None
        if model and not model.input:
            if blank_size != model.output_size:
                blank = BlankSource(model.output_size)
                self._adopt(None, blank, blank.frame(0))
        elif blank_size and not self._opener.busy:
            self.open(self._last_source)

    def _listen_to(self, source: Source) -> None:
        def warn(text: str) -> None:
            self._warnings.append(text)
            self._wake()

        source.tell_to(warn)
        self.switches.follow(source)

    @property
    def busy(self) -> str | None:
        return self.jobs.busy or self._opener.busy

    @property
    def remarks(self) -> list[str]:
        """What runs where, and what was only assumed."""
        model, scored = self.tuner.model, self.scoring.round
        assumed = *(model.doubts if model else ()), *(scored.truth.notes if scored else ())
        return [*self.switches.fallbacks, *self.switches.notes, *assumed]

    @property
    def has_sam(self) -> bool:
        return isinstance(self.switches.model, SamModel)

    @property
    def tracking(self) -> Tracking | None:
        """While SAM is the model, and the picture on show is of the objects' source."""
        is_current = self.position.work is self._tracking.editor.work
        return self._tracking if self.has_sam and is_current else None

    @property
    def drawn_style(self) -> Style:
        if self.tracking is None:
            return self.style
        editor = self.tracking.editor
        colour = editor.selected.colour if editor.selected else colour_of(editor.next_id)
        return replace(
            self.style,
            colours=tuple((tracked.id, tracked.colour) for tracked in editor.objects),
            preview=colour if editor.work.hover else None,
        )

    def update(self) -> bool:
        """Call before each redraw. True if a new frame is in the textures."""
        for job in self.jobs.finished():
            try:
                job.future.result()()
            except job.fatal:
                raise
            except Exception as error:
                self.say(explain(error), is_error=True)
        try:
            if opened := self._opener.take():
                self._adopt(*opened)
        except Exception as error:
            self.say(explain(error), is_error=True)
        while self._warnings:
            self.say(self._warnings.popleft(), is_error=True)
        while failure := self.pipeline.take_error():
            self.playback_error = failure
            self.say(explain(failure), is_error=True)
        self._choose_pace()
        self.switches.update(self.display.route)
        self.tuner.update(self._first_size)
        if self.has_sam:  # or a new object would inherit the hiding of its id
            ids = {0, *(tracked.id for tracked in self._tracking.editor.objects)}
            self.style = replace(self.style, hidden=self.style.hidden & ids)
        result = self.pipeline.take()
        if result:
            with result:
                try:
                    self.display.present(result)
                    self._just_shown = result.record
                except MaskscopeError as error:
                    self.playback_error = error
                    self.pipeline.pause()
                    self.say(str(error), is_error=True)
        self.display.poll()
        if (outcome := self.comparer.outcome) and outcome.picture is not self.display.picture:
            self.comparer.outcome = None
        self.scoring.update()
        self.position = self.pipeline.position()
        return result is not None

    @property
    def pace(self) -> Pace:
        """Until it is set, every frame while objects are tracked."""
        tracks = self.has_sam and self._tracking.editor.objects
        return self._pace or (Pace.EVERY_FRAME if tracks else Pace.REALTIME)

    @pace.setter
    def pace(self, pace: Pace) -> None:
        self._pace = pace

    def _choose_pace(self) -> None:
        self.pipeline.set_pace(self.pace if self._paced and not self.scoring.is_sweeping else None)

    def swapped(self) -> None:
        """Call once the redraw is on the screen."""
        if self._just_shown is not None:
            self.meter.shown(self._just_shown)
            self._just_shown = None
        if not self.position.playing:
            self.meter.interrupt()

    def say(self, text: str, is_error: bool = False) -> None:
        if self.messages and self.messages[-1].text == text:
            self.messages[-1].repeats += 1
            self.messages[-1].time = self.meter.now()
        else:
            self.messages.append(Message(text, is_error, self.meter.now()))

    # Commands

    def open(self, text: str) -> None:
        """A model replaces the model, a text file its class names, and anything else the source."""
        path = Path(text)
        if named(text) or is_sam_folder(path):
            self.switches.use_sam(origin=named(text) or path)
        elif _is_model(text):
            self.switches.use_onnx(text)
        elif path.suffix.lower() in _LABELS and not is_url(text):
            self.tuner.use_labels(path)
        elif not self._is_open_camera(text):  # it would be refused as busy
            self._open_later(text, public_name(text) if is_url(text) else path.name)

    def _is_open_camera(self, text: str) -> bool:
        named = CAMERA.fullmatch(text)
        return bool(named and self.camera_source(int(named[1]) if named[1] else None))

    def camera_source(self, number: int | None) -> CameraSource | None:
        """The source, if it is that camera. None stands for any."""
        source = self.position.source
        if isinstance(source, CameraSource) and number in (None, source.camera.number):
            return source
        return None

    def find_cameras(self) -> None:
        def task() -> Callable[[], None]:
            return partial(setattr, self, "cameras", list_cameras())

        self.cameras = None
        self.jobs.submit(FILES, "Looking for cameras", task)

    def open_camera(self, camera: Camera, mode: Mode | None) -> None:
        """For the one that is open, this changes its mode and keeps the objects."""
        source = self.camera_source(camera.number)
        if source is None:
            wishes = LiveWishes(mode.spelling if mode else None)
            self._open_later(f"camera:{camera.number}", camera.name, wishes)
        elif mode:
            source.use_mode(mode)
            self.pipeline.play()

    def _open_later(self, text: str, name: str, wishes: LiveWishes | None = None) -> None:
        try:
            self._opener.open(text, name, wishes)
        except MaskscopeError as error:
            self.say(str(error), is_error=True)

    def _adopt(self, text: str | None, source: Source, first: Picture) -> None:
        editor, self._last_source = Editor(), text or self._last_source
        if text and not source.live:
            editor = self._editors.setdefault(_identity(text), editor)
        playing = source.live or not self.has_sam  # SAM waits for a click
        self.scoring.forget()
        self._first_size = first.size
        self.tuner.update(first.size)  # its crop may miss the new picture
        self.pipeline.set_source(source, first, None, playing, editor.work)
        # Only the prompts wait for their source's return, so the history keeps one bound.
        if (left := self._tracking.editor) is not editor:
            left.work.history = History()
        self._tracking = self._track(editor)
        self._listen_to(source)

    def open_dropped(self, paths: list[str]) -> None:
        """A source, a model and its class names may come together."""
        models = [path for path in paths if _is_model(path)]
        labels = [path for path in paths if Path(path).suffix.lower() in _LABELS]
        sources = [path for path in paths if path not in (*models, *labels)]
        if max(map(len, (models, labels, sources))) > 1:
            self.say("Drop one source or model at a time; for pictures, drop their folder.", True)
            return
        for path in (*sources, *models, *labels):
            self.open(path)

    def switch_route(self, name: str) -> None:
        try:
            self.display.switch_route(self.machine.choose_route(name)[0])
        except MaskscopeError as error:
            self.say(str(error), is_error=True)
            return
        self.pipeline.refresh()
        self.meter.switch()

    def compare(self, backends: tuple[str, ...]) -> None:
        """On the frame that is shown. SAM gets a prompt that was given on it, if there is one."""
        if picture := self.display.picture:
            objects = self.tracking.editor.objects if self.tracking else ()
            prompts = (tracked.prompts.get(picture.index) for tracked in objects)
            self.pipeline.pause()
            self.comparer.start(
                backends, picture, next((p for p in prompts if p and not p.is_correction), None)
            )

    def show(self, view: View) -> None:
        """In place of the wrong pixels, if those are on show."""
        stays = self.style.shows_verdicts and self.scoring.round is None
        self.style = replace(self.style, view=view, shows_verdicts=stays)

    def toggle_play(self, direction: int = 1) -> None:
        """Space stops either direction."""
        if self.position.playing and direction in (1, self.position.direction):
            self.pipeline.pause()
        else:
            self.pipeline.play(direction)

    def screenshot(self) -> HostArray:
        """The styled frame at the source's size."""
        self.display.draw(replace(self.drawn_style, preview=None))
        return self.display.read()

    def save_screenshot(self, path: Path, rgba: HostArray) -> None:
        def task() -> Callable[[], None]:
            write_picture(path, rgba)
            return lambda: self.say(f"Saved {path}")

        self.jobs.submit(FILES, f"Saving {path.name}", task)

    def close(self) -> None:
        try:
            self.switches.abort_check()
            self._opener.close()
            self.pipeline.close()  # with its source, which ends a change of decoder
            self.jobs.close()
            self.scoring.close()
        finally:
            self.display.close()


def _identity(source: str) -> Path:
    return Path(source).resolve()


def _is_model(text: str) -> bool:
    """A folder of pictures may have a model in it too, but hardly its configuration."""
    path = Path(text)
    is_repository = usual_model_in(path) and os.path.exists(path / CONFIG)
    return bool(
        path.suffix.lower() == ".onnx" or is_remote(text) or is_repository or is_sam_folder(path)
    )
