"""Sets up what every command needs, in an order that reports bad input first."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from maskscope.app.commands.trace import open_meter
from maskscope.app.imports.coco_truth import open_truth
from maskscope.app.imports.importing import prepare_import
from maskscope.app.imports.labels import Defaults
from maskscope.app.media.blank import BlankSource
from maskscope.app.media.live_source import Timeouts
from maskscope.app.media.opening import DEMOS, GL_DEMO, open_source
from maskscope.app.media.source import GPU_DECODER, Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.document import Document
from maskscope.app.projects.editor import Editor, GivenPrompt
from maskscope.app.projects.opening import project_beside
from maskscope.app.projects.proposals import adding
from maskscope.app.projects.range_edits import mark_absent
from maskscope.app.projects.stored_models import all_as_stored, as_stored
from maskscope.app.runtime.console import Bar, ProgressLine, print_messages, progress_bar
from maskscope.app.runtime.engine import Engine
from maskscope.app.runtime.loading import load_model
from maskscope.app.runtime.machine import Machine
from maskscope.app.scoring.scorer import AnyTruth
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.gl import prime
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.window import WindowContext, offscreen_context
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.models.backends.backend import CancelledError
from maskscope.models.model import traits_of
from maskscope.models.nn.workspace import HostWorkspace
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask_history import STREAMING_BYTES
from maskscope.models.tracking.passes import Pass, backward_passes
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.search import Search
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.render.display import Display
from maskscope.render.style import Style

_Context = TypeVar("_Context", bound=GlContext)
_UNATTENDED = Timeouts(give_up_after=60)  # a script must not wait for ever on a stream that is gone
_SAVE_EVERY = 32  # frames
_LIVE_OBJECTS = 32  # whose last few masks are kept, where their number is not known
_POLL_S = 0.1
_GIVE_PROMPT = "give a --point, a --box, --annotations or --detector, or another --model"


def lazy_context(stack: ExitStack, open_context: Callable[[], _Context]) -> Callable[[], _Context]:
    """Returns a function that opens the context on first use, so bad input is reported first."""
    return cache(lambda: stack.enter_context(closing(open_context())))


def open_inputs(
    settings: Settings,
    stack: ExitStack,
    context: Callable[[], GlContext],
    is_interactive: bool = False,
) -> tuple[Source, Picture]:
    """Checks the model's files, and returns the opened source with its first picture.

    Unless a user is watching (`is_interactive`), a lost stream is given up after a minute.
    """
    model, source = settings.load_request.combined(), settings.source
    if model:
        model.check_files()
    if source is None:
        assert model is not None
        size = model.open(HostWorkspace(Meter())).info.output_size
        blank = BlankSource(size, settings.start + (settings.frames or 1))
        return blank, blank.frame(settings.start)
    options = settings.options_to_open
    if not is_interactive:
        options = replace(options, timeouts=_UNATTENDED)
    new_context = context().context_factory() if source == GL_DEMO else None
    opened, first = open_source(source, settings.start, options, new_context)
    stack.callback(opened.close)
    if model:
        model.check_picture_size(first.size)
    return opened, first


def first_truth(settings: Settings, source: Source) -> AnyTruth | None:
    return open_truth(settings.truth, source) if settings.truth else None


def _import(path: Path, settings: Settings, document: Document, source: Source) -> None:
    editor, prompted = document.editor, {prompt.id for prompt in settings.prompts}
    defaults = Defaults(settings.start, 1, prompted | {tracked.id for tracked in editor.objects})
    project = settings.project.path if settings.project else None
    with progress_bar(f"Importing {path.name}") as advance:
        found = prepare_import(path, document, source, defaults, advance, project)
    for track in found.labels.tracks:
        if track.id in prompted and settings.start in track.masks:
            raise InputError(
                f"{path} has the mask of object {track.id} on frame {settings.start}; give the "
                "--point or --box another ID."
            )
    try:
        editor.apply(found.edit)
    except InputError as error:
        raise InputError(f"{path} is not imported. {error}") from error
    document.warnings += found.labels.notes


def _mark_absent(settings: Settings, editor: Editor, source: Source) -> None:
    for number, frames in settings.absent:
        if not (tracked := next((o for o in editor.objects if o.id == number), None)):
            raise InputError(f"There is no object {number} for --absent.")
        if not (source.live or list(source.timestamps([frames.start]))):
            raise InputError(f"{source.name} has no frame {frames.start} for --absent.")
        editor.apply(mark_absent(tracked, frames))


def first_document(
    settings: Settings, source: Source, first: Picture, config_dir: Path | None = None
) -> Document:
    """Makes the document from the project and the command line, or else from the demo."""
    prompts, project = settings.prompts, settings.project
    has_objects = prompts or project or settings.annotations or settings.finds_objects
    if settings.tracks and settings.source and not has_objects:
        prompts = (GivenPrompt(1, DEMOS[settings.source](first.index)),)
    with ExitStack() as rollback:
        # New prompts replace saved clicks and cannot be undone, so they go into a copy.
        is_copy = bool(config_dir and settings.has_edits)
        document = (
            project.open(source, None if is_copy else config_dir)
            if project
            else Document(settings.source, source)
        )
        if project and is_copy:
            document.warnings.append(
                f"The prompts go into a draft, and {project.path.name} stays as it is."
            )
        rollback.callback(document.close)
        if settings.annotations:
            _import(settings.annotations, settings, document, source)
        document.editor.add_initial_prompts(prompts, first, settings.categories)
        _mark_absent(settings, document.editor, source)
        document.editor.forget_undo()
        rollback.pop_all()
    return document


def _how_to_prompt(settings: Settings) -> str:
    beside = None if settings.project else project_beside(settings.source)
    return f"for the objects of its project, give {beside} in its place" if beside else _GIVE_PROMPT


def require_masks(settings: Settings, document: Document) -> None:
    if settings.model is None:
        raise InputError("There are no masks without a model; give one with --model.")
    if settings.takes_prompts and not (document.editor.objects or settings.finds_objects):
        raise InputError(f"SAM 2.1 has nothing to track; {_how_to_prompt(settings)}.")


def open_window(size: tuple[int, int], use_prime: bool) -> WindowContext:
    """Opens a window, with PRIME offload if that is wanted and works."""
    if not (use_prime and sys.platform == "linux" and prime.request_offload(os.environ)):
        return WindowContext(size)
    try:
        return WindowContext(size)
    except UnavailableError as error:
        prime.withdraw_offload(os.environ)
        window = WindowContext(size)
        print_messages(f"Going on without PRIME offload, which failed: {error}")
        return window


@dataclass(frozen=True)
class HeadlessRun:
    """The source, model, pipeline and document of a command that has no window."""

    settings: Settings
    source: Source
    first: Picture
    meter: Meter
    machine: Machine
    engine: Engine
    pipeline: Pipeline
    display: Display | None
    truth: AnyTruth | None
    checked: "Future[None]"  # the check against the CPU, which keeps the cores busy until done
    document: Document
    stopped: threading.Event = field(default_factory=threading.Event)

    @property
    def style(self) -> Style:
        style = self.settings.style(self.engine.model)
        return replace(
            style, colours=tuple((tracked.id, tracked.colour) for tracked in self.objects)
        )

    @property
    def objects(self) -> tuple[TrackedObject, ...]:
        return self.document.editor.objects if traits_of(self.engine.model).takes_prompts else ()

    def start(self, frames: int | None) -> None:
        """Starts playing with no mask history and a fresh first picture, so nothing is cached."""
        annotations = self.document.blank_annotations(self.source.live)
        self.pipeline.set_source(self.source, replace(self.first), frames, annotations=annotations)

    def save_project(self, path: Path) -> None:
        before = self.document.setup
        model = as_stored(self.engine.model) or before.model
        frame, levels = self.settings.start, self.source.chosen_levels
        setup = replace(before, model=model, style=self.style, frame=frame, levels=levels)
        companions, every = all_as_stored(self.engine.companions), self.settings.detect_every
        if self.engine.model:
            setup = replace(setup, companions=companions, detect_every=every)
        self.document.save_copy(path, setup)
        if not self.document.origin.is_unchanged():
            self.document.warnings.append(
                f"{self.source.name} has changed meanwhile; {path.name} needs the original."
            )

    def stop(self) -> None:
        """Makes `results` raise `CancelledError`. Any thread may call it."""
        self.stopped.set()
        self.pipeline.pause()

    def results(
        self,
        doing: str,
        frames: int | None,
        bar: Bar = progress_bar,
        step: int = 1,
        renews: bool = False,
        archives: bool = False,
        only: Spans | None = None,
    ) -> Generator[Result, None, None]:
        """Yields the results from the first frame on, reusing a project's masks.

        Close the generator before the run. With `renews`, outdated masks are tracked again. With
        `archives`, the document gets every new mask. `only` names frames that need no tracking.
        """
        annotations, start = self.document.editor.annotations, self.first.index
        annotations.keeps_masks = not renews
        # A file is written in a second pass, so that no false start gets into it.
        detects_first = self.settings.has_detector and not self.source.live and only is None
        if not (archives := archives or detects_first or self.settings.project is not None):
            objects = _LIVE_OBJECTS if self.settings.has_detector else len(self.objects)
            annotations.history.max_bytes = STREAMING_BYTES * objects
        whole = range(start, start + frames if frames else NO_END, step)
        if detects_first:
            self._detect(range(start, whole.stop), bar)
        needs_tracking = self.objects and only is None
        if passes := backward_passes(annotations, self.first.index) if needs_tracking else []:
            total = sum(len(each.frames) for each in passes)
            results = self._run(passes, annotations, True)
            with closing(results), bar("Tracking backwards") as advance:
                for done, _ in enumerate(results, 1):
                    advance(done, total)
        forward = [Pass(whole, renews)] if only is None else [Pass(run) for run in only]
        with closing(self._run(forward, annotations, archives)) as results, bar(doing) as advance:
            for result in results:
                yield result
                left = self.source.length and self.source.length - start
                advance(
                    result.picture.index - start + 1,
                    min(filter(None, (left, frames)), default=None),
                )

    def _detect(self, frames: range, bar: Bar) -> None:
        """Tracks those of the frames that the detector has not examined."""
        annotations = self.document.editor.annotations
        runs = Spans.of(frames) - annotations.examined
        # Each begins on the last examined frame, whose masks the tracker goes on from.
        early = (range(r.start - (r.start - 1 in annotations.examined), r.stop) for r in runs)
        passes = [Pass(each, fills_gaps=True) for each in early]
        total = self.source.length and runs.count(self.source.length)
        with closing(self._run(passes, annotations, True)) as results, bar("Detecting") as advance:
            for done, _ in enumerate(results if passes else (), 1):
                advance(done, total and max(total, done))

    def find_all(self) -> None:
        """Adds the objects that SAM 2.1 finds on the first frame."""
        editor, frame = self.document.editor, self.first.index
        editor.annotations.search = search = Search(frame)
        with ThreadPoolExecutor(1, "search") as thread, progress_bar("Finding objects") as advance:
            results = self._run([Pass(range(frame, frame + 1))], editor.annotations, False)
            ended = thread.submit(lambda: sum(1 for _ in results))
            try:
                while not wait([ended], _POLL_S).done:
                    advance(search.done, search.total)
            finally:
                search.is_cancelled, editor.annotations.search = not ended.done(), None
        ended.result()
        edit, warning = adding(editor, search.found or ())
        editor.apply(edit)
        print_messages(f"SAM 2.1 has found {len(edit.after)} objects on frame {frame}.", warning)

    def _run(
        self, passes: list[Pass], annotations: Annotations, archives: bool
    ) -> Generator[Result, None, None]:
        self.pipeline.set_source(self.source, self.first, annotations=annotations, passes=passes)
        with closing(self.pipeline.results()) as results:
            for count, result in enumerate(results, 1):
                if self.stopped.is_set():
                    break
                yield result
                if archives and count % _SAVE_EVERY == 0:
                    self.document.save()
        if self.stopped.is_set():
            raise CancelledError("Stopped.")


@contextmanager
def open_headless(
    settings: Settings, drawing: bool, needs_masks: bool = False, saves_project: bool = False
) -> Iterator[HeadlessRun]:
    with ExitStack() as stack:
        meter = stack.enter_context(open_meter(settings.trace, 100_000, settings.files))
        offscreen = lazy_context(stack, offscreen_context)
        source, first = open_inputs(settings, stack, offscreen)
        source.set_warning_listener(print_messages)
        request, truth = settings.load_request, first_truth(settings, source)
        document = stack.enter_context(closing(first_document(settings, source, first)))
        stack.callback(lambda: print_messages(*document.take_warnings()))
        print_messages(*document.take_warnings())
        if saves_project:  # now, since the file may be replaced while it is read
            document.origin.take_fingerprint()
        if needs_masks := needs_masks or bool(truth):
            require_masks(settings, document)
        if settings.takes_prompts and not (document.editor.objects or settings.finds_objects):
            print_messages(
                f"Running no model, since SAM 2.1 has nothing to track; {_how_to_prompt(settings)}."
            )
            request = replace(request, spec=None)
        context = offscreen() if drawing else None
        machine = stack.enter_context(closing(Machine(context)))
        stack.callback(source.close)  # before the machine, since it may decode on the GPU
        display = route_fallback = None
        if context:
            route, route_fallback = machine.choose_route(settings.display)
            display = stack.enter_context(closing(Display(context, machine.gpu, meter, route)))
        pipeline = stack.enter_context(closing(Pipeline(meter)))
        loaded = load_model(machine, request, meter, ProgressLine(), pipeline.use_engine)
        engine = loaded.engine
        if needs_masks and loaded.info and loaded.info.why_no_masks:
            raise InputError(loaded.info.why_no_masks)
        decoder_fallback = machine.choose_decoder(settings.decoder, source, engine.backend)
        if source.decoder == GPU_DECODER and not source.live:
            first = source.picture(first.index) or first
        print_messages(source.fallback, route_fallback, decoder_fallback, *loaded.warnings)
        print_messages(*(truth.notes if truth else ()))
        checked = loaded.cpu_check.run_in_background(stack, print_messages)
        run = HeadlessRun(
            settings,
            source,
            first,
            meter,
            machine,
            engine,
            pipeline,
            display,
            truth,
            checked,
            document,
        )
        if settings.everything:
            run.find_all()
        yield run
        checked.result()
