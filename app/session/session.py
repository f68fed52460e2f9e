"""What the window shows and does, without its widgets. No method waits for a model or a file."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.blank import BlankSource
from maskscope.app.media.source import Source
from maskscope.app.media.writers import write_picture
from maskscope.app.options.settings import Settings, is_sam_folder
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.document import Document, as_stored
from maskscope.app.runtime.jobs import FILES, Jobs
from maskscope.app.runtime.machine import ROUTES, Machine
from maskscope.app.runtime.messages import Messages
from maskscope.app.scoring.truth import Truth
from maskscope.app.session.comparing import Comparer
from maskscope.app.session.exports import Exports
from maskscope.app.session.onnx_tuner import OnnxTuner
from maskscope.app.session.open_documents import OpenDocuments
from maskscope.app.session.runtime_controller import RuntimeController
from maskscope.app.session.scoring import Scoring
from maskscope.app.session.source_finder import SourceFinder
from maskscope.app.session.source_opener import Opened, OpenRequest, SourceOpener
from maskscope.app.session.tracking import Tracking
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import FrameRecord, Meter, Traffic
from maskscope.interop.system.errors import MaskscopeError, explain
from maskscope.interop.system.urls import is_url
from maskscope.models.catalogue.onnx_models import is_remote, usual_model_in
from maskscope.models.onnx.hints import CONFIG
from maskscope.models.sam2.request import SamModel, SamSpec, named
from maskscope.render.display import Display
from maskscope.render.palette import colour_of
from maskscope.render.readback import Readback
from maskscope.render.style import Style, View

_LABELS = ".txt", ".names", ".labels", ".json"


class Session:
    """Belongs to the GL thread. Close it before its machine.

    Unless it is `paced`, it plays every frame as fast as they are taken. `home` is the config
    folder; without one nothing is saved unasked.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        settings: Settings,
        wake: Callable[[], None],
        paced: bool = True,
        home: Path | None = None,
    ) -> None:
        self.machine, self.meter, self.style = machine, meter, settings.style()
        self.messages = messages = Messages(meter.now, wake)
        self.playback_error: Exception | None = None
        self.closing_messages: list[str] = []  # what became of the work, once it is closed
        context = machine.context
        assert context is not None
        route, fallback = machine.choose_route(settings.display)
        for name in ROUTES:
            machine.check(name)
        self.display = Display(context, machine.gpu, meter, route)
        self.pipeline = Pipeline(meter, wake=wake)
        self.pipeline.looping = settings.frames is None
        self.position = self.pipeline.position()
        self.jobs, self._opener = Jobs(wake), SourceOpener(context, wake, home)
        self.documents = OpenDocuments(home, self.jobs, messages)
        self.finder = SourceFinder(
            self._opener, self.documents, self.pipeline, self.jobs, messages.post
        )
        self._tracking = Tracking(
            self.documents.current.editor, self.pipeline, refuse := messages.warn
        )
        self._settings, self._paced = settings, paced
        self.runtime = RuntimeController(
            machine, meter, self.pipeline, self.jobs, settings, self._loaded, refuse
        )
        self.runtime.note_fallback(fallback)
        self.tuner = OnnxTuner(self.runtime, self.pipeline, refuse)
        self.comparer = Comparer(machine, self.runtime, self.jobs)
        self.scoring = Scoring(
            self.pipeline, self.jobs, Readback(machine.gpu, meter, Traffic.EXPORT)
        )
        self.exports = Exports(self.runtime, machine.gpu, messages, wake)
        self._last_source, self._first_size = settings.source or "demo", (1, 1)
        self._just_shown: FrameRecord | None = None
        self._pace = settings.pace

    def start(
        self,
        source: Source,
        first: Picture,
        document: Document,
        truth: Truth | None,
        playing: bool = True,
    ) -> None:
        """Takes over source and document. If the first model fails to load, `update` raises."""
        settings, editor = self._settings, document.editor
        is_given = bool(settings.frames or not (settings.prompts or settings.categories))
        self.documents.show(document, source.live, is_given, keeps_model=True)
        self._tracking = Tracking(editor, self.pipeline, self.messages.warn)
        self._first_size = first.size
        if truth:
            self.scoring.begin(truth, editor.annotations)
        self._listen_to(source)
        self._choose_pace()
        waits = isinstance(settings.model, SamSpec)  # or the objects would miss frames
        at_once = source.live if waits else playing
        self.pipeline.set_source(source, first, settings.frames, at_once, editor.annotations)
        # Playing would replace masks of a project that the user may only have come to look at.
        has_work = settings.frames or (editor.objects and not settings.project)
        self.runtime.start(then_play=waits and playing and bool(has_work))
        if not settings.frames:
            self.documents.look_for_offers()

    def _loaded(self, has_other_classes: bool, confirmation: str) -> None:
        if has_other_classes:
            self.style = replace(self.style, hidden=self._settings.style(self.runtime.model).hidden)
        self.comparer.outcome = None
        if confirmation:
            self.messages.say(confirmation)
        self._choose_pace()
        # A model that takes no picture sets the source aside, and the next one brings it back.
        model, source = self.tuner.model, self.pipeline.position().source
        blank_size = source.size if isinstance(source, BlankSource) else None
        if model and not model.input:
            if blank_size != model.output_size:
                blank = BlankSource(model.output_size)
                document = self.documents.current if blank_size else Document(None)
                self._adopt(Opened(OpenRequest(None, blank.name), blank, blank.frame(0), document))
        elif blank_size and not self._opener.busy:
            self.open(self._last_source)

    def _listen_to(self, source: Source) -> None:
        source.tell_to(self.messages.post)
        self.runtime.follow(source)

    @property
    def busy(self) -> str | None:
        return self.jobs.busy or self._opener.busy

    @property
    def is_at_rest(self) -> bool:
        """Nothing on the screen changes with time alone."""
        position = self.position
        is_live = position.source is not None and position.source.live
        return position.finished and not (
            is_live or self.busy or self.messages or self.exports.progress
        )

    @property
    def remarks(self) -> list[str]:
        """What runs where, and what was only assumed."""
        model, scored = self.tuner.model, self.scoring.round
        assumed = *(model.doubts if model else ()), *(scored.truth.notes if scored else ())
        return [*self.runtime.fallbacks, *self.runtime.notes, *assumed]

    @property
    def has_sam(self) -> bool:
        return isinstance(self.runtime.model, SamModel)

    @property
    def _shows_its_work(self) -> bool:
        """The picture on show is of the objects' source."""
        return self.position.annotations is self._tracking.editor.annotations

    @property
    def tracking(self) -> Tracking | None:
        """While SAM is the model, and the picture on show is of the objects' source."""
        return self._tracking if self.has_sam and self._shows_its_work else None

    @property
    def drawn_style(self) -> Style:
        if self.tracking is None:
            return self.style
        editor = self.tracking.editor
        colour = editor.selected.colour if editor.selected else colour_of(editor.next_id)
        return replace(
            self.style,
            colours=tuple((tracked.id, tracked.colour) for tracked in editor.objects),
            preview=colour if editor.annotations.hover else None,
        )

    def update(self) -> bool:
        """Call before each redraw. True if a new frame is in the textures."""
        for job in self.jobs.finished():
            try:
                if rest := job.future.result():
                    rest()
            except job.fatal:
                raise
            except Exception as error:
                self._fail(error)
        try:
            if opened := self._opener.take():
                self._adopt(opened)
        except Exception as error:
            self.messages.warn(explain(error))
        self.messages.collect()
        while failure := self.pipeline.take_error():
            self.playback_error = failure
            self._fail(failure)
        self._choose_pace()
        self.runtime.update(self.display.route)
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
                    self._record(result)
                except MaskscopeError as error:
                    self.playback_error = error
                    self.pipeline.pause()
                    self._fail(error)
        self.display.poll()
        if (outcome := self.comparer.outcome) and outcome.picture is not self.display.picture:
            self.comparer.outcome = None
        self.scoring.update()
        self.position = self.pipeline.position()
        self.exports.update(self.position.source)
        self._note_setup()
        return result is not None

    def _fail(self, error: Exception) -> None:
        """Raises if CUDA is lost for good."""
        if self.machine.gpu:
            self.machine.gpu.require_alive()
        self.messages.warn(explain(error))

    def _record(self, result: Result) -> None:
        recording = self.exports.recording
        if recording and recording.source is self.pipeline.position().source:
            objects = self._tracking.editor.objects if self.has_sam else ()
            recording.add(result, objects, self.display, self.drawn_style)

    def _note_setup(self) -> None:
        picture = self.display.picture
        frame = picture.index if picture and self._shows_its_work else None
        self.documents.update(self.runtime.model, self.style, frame)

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

    # Commands

    def open(self, text: str) -> None:
        """A model replaces the model, a text file its class names, and anything else the source."""
        path = Path(text)
        if named(text) or is_sam_folder(path):
            self.runtime.use_sam(origin=named(text) or path)
        elif _is_model(text):
            self.runtime.use_onnx(text)
        elif path.suffix.lower() in _LABELS and not is_url(text):
            self.tuner.use_labels(path)
        else:
            self.finder.open(text)

    def _adopt(self, opened: Opened) -> None:
        request, source, first = opened.request, opened.source, opened.first
        document = opened.document
        editor, self._last_source = document.editor, request.source or self._last_source
        self._settings = replace(self._settings, project=request.project)
        is_sam = self.has_sam
        if project := request.project:
            self._settings = replace(self._settings, view=None, opacity=None)
            self.style, model = project.setup.style, project.setup.model
            is_sam = isinstance(model, SamSpec)
            if model and model != as_stored(self.runtime.model):
                self.runtime.use(f"Loading the model of {project.path.name}", project.request)
        self.scoring.forget()
        self._first_size = first.size
        self.tuner.update(first.size)  # its crop may miss the new picture
        playing = source.live or not is_sam  # SAM waits for a click
        self.pipeline.set_source(source, first, None, playing, editor.annotations)
        self.documents.show(
            document, source.live, bool(project), keeps_model=bool(project or editor.objects)
        )
        self.finder.arrive()
        self._tracking = Tracking(editor, self.pipeline, self.messages.warn)
        self._listen_to(source)

    def export(self, outputs: Outputs) -> None:
        """Raises `InputError` at once where it can."""
        self._note_setup()
        if source := self.position.source:
            self.exports.start(outputs, self.documents.current, source)
            if source.live:
                self.pipeline.play()

    def open_dropped(self, paths: list[str]) -> None:
        """A source, a model and its class names may come together."""
        models = [path for path in paths if _is_model(path)]
        labels = [path for path in paths if Path(path).suffix.lower() in _LABELS]
        sources = [path for path in paths if path not in (*models, *labels)]
        if max(map(len, (models, labels, sources))) > 1:
            self.messages.warn(
                "Drop one source or model at a time; for pictures, drop their folder."
            )
            return
        for path in (*sources, *models, *labels):
            self.open(path)

    def switch_route(self, name: str) -> None:
        try:
            self.display.switch_route(self.machine.choose_route(name)[0])
        except MaskscopeError as error:
            self.messages.warn(str(error))
            return
        self.pipeline.refresh()
        self.meter.switch()

    def compare(self, backends: tuple[str, ...]) -> None:
        """On the frame that is shown. SAM gets a prompt that was given on it, if there is one."""
        if picture := self.display.picture:
            prompt = self.tracking.editor.anchor_on(picture.index) if self.tracking else None
            self.pipeline.pause()
            self.comparer.start(backends, picture, prompt)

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
            return lambda: self.messages.say(f"Saved {path}")

        self.jobs.submit(FILES, f"Saving {path.name}", task)

    def save_and_stop(self) -> list[str]:
        """The first half of closing, which waits for no model. Gives what became of the work."""
        with ExitStack() as steps:
            steps.callback(lambda: self.closing_messages.extend(self.documents.close()))
            steps.callback(self.jobs.finish, FILES)
            steps.callback(
                lambda: self.closing_messages.extend(filter(None, [self.exports.close()]))
            )
            self.pipeline.pause()
        return self.closing_messages

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.display.close)
            steps.callback(self.scoring.close)
            steps.callback(self.jobs.close)
            steps.callback(self.pipeline.close)  # with its source, which ends a change of decoder
            steps.callback(self._opener.close)
            steps.callback(self.runtime.abort_check)
            self.save_and_stop()


def _is_model(text: str) -> bool:
    """A folder of pictures may have a model in it too, but hardly its configuration."""
    path = Path(text)
    is_repository = usual_model_in(path) and os.path.exists(path / CONFIG)
    return bool(
        path.suffix.lower() == ".onnx" or is_remote(text) or is_repository or is_sam_folder(path)
    )
