"""The window's state and commands, without its widgets. No method waits for a model or a file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.exports.inputs import require_no_input
from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.blank import BlankSource
from maskscope.app.media.picture_writer import write_picture
from maskscope.app.media.source import Source
from maskscope.app.options.look import LookOptions
from maskscope.app.options.settings import Settings
from maskscope.app.projects.document import Document
from maskscope.app.projects.records import with_models
from maskscope.app.runtime.jobs import EDITS, FILES, IMPORTS, MODELS, Jobs
from maskscope.app.runtime.machine import Machine
from maskscope.app.runtime.messages import Messages
from maskscope.app.scoring.scorer import AnyTruth
from maskscope.app.scoring.truth import TruthRequest
from maskscope.app.session.exports import Exports
from maskscope.app.session.importer import Importer
from maskscope.app.session.look import Look
from maskscope.app.session.open_documents import OpenDocuments
from maskscope.app.session.player import Player
from maskscope.app.session.runtime_controller import RuntimeController
from maskscope.app.session.source_finder import SourceFinder
from maskscope.app.session.source_opener import Opened, OpenRequest, SourceOpener
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError, explain
from maskscope.interop.system.urls import is_url
from maskscope.models.lookup import is_model, is_sam_folder
from maskscope.models.model import Role
from maskscope.models.sam2.spec import named
from maskscope.models.tracking.prompts import MAX_ID, TrackedObject
from maskscope.render.style import Style

_LABELS = ".txt", ".names", ".labels", ".json"


class Session:
    """Connects the documents, the runtime, the player, the look and the exports.

    It belongs to the GL thread; close it before its machine. Without `config_dir`, nothing is saved
    unasked.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        settings: Settings,
        wake: Callable[[], None],
        paced: bool = True,
        config_dir: Path | None = None,
    ) -> None:
        assert machine.context is not None
        self.meter, self.wake = meter, wake
        self.messages, self.jobs = messages, jobs = Messages(meter.now, wake), Jobs(wake)
        self.player = Player(machine, meter, jobs, messages, settings, wake, paced)
        pipeline = self.player.pipeline
        self.documents = OpenDocuments(config_dir, jobs, messages, wake)
        opener = SourceOpener(machine.context, wake, config_dir)
        self.finder = SourceFinder(opener, self.documents, pipeline, jobs, messages.post)
        self.runtime = RuntimeController(
            machine, meter, pipeline, jobs, messages, settings, self._loaded
        )
        self.runtime.note_fallback(self.player.route_fallback)
        self.importer = Importer(
            self.documents, self.finder, self.runtime, self.player, jobs, messages, wake
        )
        self.importer.imported += filter(None, [settings.annotations])
        self.exports = Exports(self.runtime, self.importer, messages, wake)
        self.look = Look(self.player, self.runtime, messages, settings, wake)
        self.closing_messages: list[str] = []  # tell the user where the work was saved, or why not
        self._settings, self._awaits_tracker = settings, settings.takes_prompts
        self._last_source, self._first_size = settings.source or "demo", (1, 1)

    def start(
        self,
        source: Source,
        first: Picture,
        document: Document,
        truth: AnyTruth | None,
        playing: bool = True,
    ) -> None:
        """Takes ownership of the source and the document, and starts loading the first model.

        If that model fails to load, `update` raises.
        """
        settings, editor = self._settings, document.editor
        is_given = bool(settings.frames or not settings.has_edits)
        self.documents.show(document, source.live, is_given, keeps_model=True)
        self._first_size = first.size
        if truth:
            self.player.scoring.begin(truth, editor.annotations)
        self.runtime.use_source(source)
        waits = settings.takes_prompts  # or the objects would miss frames
        self.player.open(
            source, first, document, source.live if waits else playing, settings.frames
        )
        # Playing would replace masks of a project that the user may only have come to look at.
        has_work = settings.frames or (
            (editor.objects or settings.has_detector) and not settings.project
        )
        then_play = waits and playing and bool(has_work)
        self.runtime.start(then_play and not settings.everything, self.player.has_drawn)
        if settings.everything:
            then = self.player.pipeline.play if then_play and settings.frames else None
            self.jobs.submit(MODELS, "Starting", lambda: partial(self.player.start_finding, then))
        if not settings.frames:
            self.documents.find_recoverable()

    def _loaded(self, has_other_classes: bool) -> None:
        model = self.runtime.model
        self.look.use_model(self._settings.style(model) if has_other_classes else None)
        self.player.use_model(model, Role.DETECTOR in self.runtime.companions)
        # A model that takes no picture gets a blank source; the next model reopens the real one.
        source = self.player.pipeline.position().source
        blank_size = source.size if isinstance(source, BlankSource) else None
        if model and not model.traits.needs_picture:
            if blank_size != model.output_size:
                blank = BlankSource(model.output_size)
                document = self.documents.current if blank_size else Document(None)
                self._switch_source(
                    Opened(OpenRequest(None, blank.name), blank, blank.frame(0), document)
                )
        elif blank_size and not self.finder.opener.busy:
            self.open(self._last_source)

    @property
    def style(self) -> Style:
        return self.look.style

    @style.setter
    def style(self, style: Style) -> None:
        self.look.style = style

    @property
    def busy(self) -> str | None:
        """A description of the work in the background, or None."""
        finding = "Finding objects" if self.player.find_all.search else None
        return self.jobs.busy or self.finder.opener.busy or self.importer.busy or finding

    @property
    def is_idle(self) -> bool:
        """Whether nothing on the screen changes with time alone."""
        position = self.player.position
        is_live = position.source is not None and position.source.live
        return position.finished and not (
            is_live or self.busy or self.messages or self.exports.progress or position.run
        )

    @property
    def warnings(self) -> list[str]:
        """Notes for the user on what runs where, and on what was only assumed."""
        loaded, scored = self.runtime.loaded, self.player.scoring.evaluation
        assumed = *(loaded.doubts if loaded else ()), *(scored.notes if scored else ())
        return [*self.runtime.fallbacks, *self.runtime.notes, *assumed]

    @property
    def objects(self) -> tuple[TrackedObject, ...]:
        """The objects that the running model tracks."""
        return self.documents.current.editor.objects if self.runtime.traits.takes_prompts else ()

    @property
    def tracks(self) -> bool:
        """Whether the model takes prompts, or the first one will once it has loaded."""
        return self.runtime.traits.takes_prompts or self._awaits_tracker

    def update(self) -> bool:
        """Applies finished background work, and returns whether a new frame is in the textures.

        Call it before each redraw.
        """
        for job in self.jobs.finished():
            try:
                job.complete()
            except job.fatal:
                raise
            except Exception as error:
                self._fail(error)
        try:
            if opened := self.finder.opener.take():
                self._switch_source(opened)
        except Exception as error:
            self.messages.warn(explain(error))
        self.messages.collect()
        self._awaits_tracker = self._awaits_tracker and self.runtime.is_busy
        player, comparer = self.player, self.runtime.comparer
        self.runtime.update(player.display.route, self._first_size)
        # A new object must not inherit the hiding of its id.
        if self.runtime.traits.takes_prompts and self.style.hidden - {0}:
            ids = {0, *(tracked.id for tracked in self.objects)}
            self.style = replace(self.style, hidden=self.style.hidden & ids)
        is_new = player.update(self._record, self._fail)
        is_new = self.look.update(is_new)
        if comparer.outcome and comparer.outcome.picture is not player.display.picture:
            comparer.outcome = None
        self.importer.update()
        self.exports.update(player.position.source)
        if not self.exports.recording:
            self.documents.current.editor.recorded_ids.clear()
        self._note_setup()
        # Until then a stroke, or a detector on the last frame, may still add an object to one.
        if player.shows_current_source and not self.busy:
            self.documents.close_blank()
        return is_new

    def _fail(self, error: Exception) -> None:
        """Shows the error, but raises if CUDA is lost for good."""
        if self.runtime.machine.gpu:
            self.runtime.machine.gpu.require_alive()
        self.messages.warn(explain(error))

    def _record(self, result: Result) -> None:
        recording = self.exports.recording
        if recording and recording.source is self.player.pipeline.position().source:
            given_ids = (o.id for o in self.objects if o.id <= MAX_ID)
            self.documents.current.editor.recorded_ids.update(given_ids)
            recording.add(result, self.objects, self.player.display, self.look.drawn_style)

    def _note_setup(self) -> None:
        if self.player.shows_current_source and (source := self.player.position.source):
            self.documents.current.origin.use_levels(source.chosen_levels)
        picture = self.player.display.picture
        frame = picture.index if picture and self.player.shows_current_source else None
        if self.player.shows_current_source and self.player.has_documents_bounds:
            document, bounds = self.documents.current, self.player.pipeline.bounds
            if document.setup.bounds != bounds:
                document.setup = replace(document.setup, bounds=bounds)
        self.documents.update(self.runtime.loaded, self.style, frame, self.player.pace)

    # Commands

    def open(self, text: str) -> None:
        """Opens a model, a text file of class names, labels, or else a source or project."""
        path = Path(text)
        if named(text) or is_sam_folder(path):
            self.runtime.use_sam(origin=named(text) or path)
        elif is_model(text):
            self.runtime.use_onnx(text)
        elif path.suffix.lower() in _LABELS and not (is_url(text) or self.tracks):
            self.runtime.onnx_editor.use_labels(path)
        else:
            self.importer.open(text)

    def _switch_source(self, opened: Opened) -> None:
        source, first, document = opened.source, opened.first, opened.document
        editor, project = document.editor, opened.request.project
        self._last_source = opened.request.source or self._last_source
        self._settings = replace(self._settings, project=project)
        awaits_click = self.runtime.traits.takes_prompts and not self.player.detects
        if project:
            self._settings = replace(self._settings, view=None, opacity=None, look=LookOptions())
            self.style, model = project.setup.style, project.setup.model
            awaits_click = model is not None and model.takes_prompts
            if model and with_models(project.setup, self.runtime.loaded) != project.setup:
                self.look.awaits_own_model = True
                self.runtime.use_project(project)
        elif self.objects and document is not self.documents.current:
            self.look.forget_objects()
        self.player.scoring.drop_truth()
        self._first_size = first.size
        self.runtime.onnx_editor.update(first.size)  # its crop may miss the new picture
        self.player.open(source, first, document, source.live or not awaits_click, None)
        self.documents.show(
            document, source.live, bool(project), keeps_model=bool(project or editor.objects)
        )
        self.finder.note_opened()
        self.runtime.use_source(source)

    def open_dropped(self, paths: list[str]) -> None:
        """Opens a source, a model and its class names, which may be dropped together."""
        models = [path for path in paths if is_model(path)]
        labels = [path for path in paths if Path(path).suffix.lower() in _LABELS]
        sources = [path for path in paths if path not in (*models, *labels)]
        if max(map(len, (models, labels, sources))) > 1:
            self.messages.warn(
                "Drop one source or model at a time; for pictures, drop their folder."
            )
            return
        for path in (*sources, *models):
            self.open(path)
        for path in labels:
            self.runtime.onnx_editor.use_labels(Path(path)) if models else self.open(path)

    @property
    def _truth(self) -> TruthRequest | None:
        scored = self.player.scoring.evaluation
        return scored.truth.request if scored else None

    def files_read(self) -> Iterator[Path]:
        """Returns the files that no output may replace. Any thread may then list them."""
        return self.exports.files_read(self.documents.current, self._truth)

    def export(self, outputs: Outputs) -> None:
        """Starts an export or a recording. Raises `InputError` at once where it can."""
        self._note_setup()
        if source := self.player.position.source:
            job = self.jobs.first_of(EDITS) or self.jobs.first_of(IMPORTS)
            # An export reads a copy of the document, which would lack the edit.
            if not source.live and (doing := job.label if job else self.importer.busy):
                raise InputError(f"{doing} is not done yet; export again in a moment.")
            route, frames = self.player.display.route, self.player.pipeline.bounds
            self.exports.start(outputs, self.documents.current, source, route, self._truth, frames)
            if source.live:
                self.player.pipeline.play()

    def compare(self, backends: tuple[str, ...]) -> None:
        """Compares the backends on the frame that is shown, with a prompt from it if it has one."""
        if picture := self.player.display.picture:
            tracking = self.player.tracking
            prompt = tracking.editor.anchor_on(picture.index) if tracking else None
            self.player.pipeline.pause()
            self.runtime.comparer.start(backends, picture, prompt)

    def screenshot(self) -> HostArray:
        """Returns the styled frame at the source's size."""
        self.player.display.draw(replace(self.look.drawn_style, preview=None))
        return self.player.display.read()

    def save_screenshot(self, path: Path, rgba: HostArray) -> None:
        inputs = self.files_read()

        def task() -> Callable[[], None]:
            require_no_input("name", path, inputs)
            write_picture(path, rgba)
            return lambda: self.messages.say(f"Saved {path}")

        self.jobs.submit(FILES, f"Saving {path.name}", task)

    def save_and_stop(self) -> list[str]:
        """Does the part of closing that waits for no model, and returns `closing_messages`."""
        messages = self.closing_messages
        with ExitStack() as steps:
            steps.callback(lambda: messages.extend(self.documents.close()))
            steps.callback(self.jobs.finish, FILES)
            steps.callback(lambda: messages.extend(filter(None, [self.exports.close()])))
            steps.callback(lambda: messages.extend(filter(None, [self.look.sending.close()])))
            self.importer.stop()
            self.player.pipeline.pause()
            for job in self.jobs.drain(EDITS):
                try:
                    job.complete()
                except Exception as error:
                    messages.append(f"{job.label} failed. {explain(error)}")
        return messages

    @property
    def has_lost_work(self) -> bool:
        return self.documents.has_lost_work or self.exports.has_failed_on_closing

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self.player.close)
            steps.callback(self.look.close)
            steps.callback(self.jobs.close)
            steps.callback(self.player.pipeline.close)  # its source ends a change of decoder
            steps.callback(self.finder.opener.close)
            steps.callback(self.runtime.abort_check)
            self.save_and_stop()
