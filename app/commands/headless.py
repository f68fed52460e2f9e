"""Sets up a command that has no window, in an order that reports bad input first, and runs it."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from maskscope.app.commands.startup import (
    first_document,
    first_truth,
    how_to_prompt,
    lazy_context,
    open_inputs,
    require_masks,
)
from maskscope.app.commands.trace import open_meter
from maskscope.app.media.source import GPU_DECODER, Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.document import Document
from maskscope.app.projects.proposals import adding
from maskscope.app.projects.stored_models import all_as_stored, as_stored
from maskscope.app.runtime.background_feed import BackgroundFeed
from maskscope.app.runtime.console import Bar, ProgressLine, print_messages, progress_bar
from maskscope.app.runtime.engine import Engine
from maskscope.app.runtime.loading import load_model
from maskscope.app.runtime.machine import Machine
from maskscope.app.runtime.styling import unknown_subject, with_objects
from maskscope.app.scoring.scorer import AnyTruth
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.gl.window import offscreen_context
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import CancelledError
from maskscope.models.model import Role, traits_of
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask_history import STREAMING_BYTES
from maskscope.models.tracking.passes import Pass, backward_passes
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.search import Search
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.render.display import Display
from maskscope.render.style import Style

_SAVE_EVERY = 32  # frames
_LIVE_OBJECTS = 32  # whose last few masks are kept, where their number is not known
_POLL_S = 0.1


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
    style: Style  # without what it needs to know of the objects
    background: BackgroundFeed | None
    stopped: threading.Event = field(default_factory=threading.Event)
    _has_checked_effects: threading.Event = field(default_factory=threading.Event)

    def present(self, result: Result) -> Style:
        """Gives the display the result and its background, and returns the style to draw it in."""
        assert self.display is not None
        assert self.background is not None
        self.display.present(result)
        self.background.update(self.style, result.picture.timestamp)
        if not self._has_checked_effects.is_set():
            self._has_checked_effects.set()
            given, detector = self.settings.look.effects, self.engine.companions.get(Role.DETECTOR)
            if problem := unknown_subject(given, self.display.content, self.objects, detector):
                raise InputError(problem)
        scene = self.document.editor.annotations.scene
        present = scene.present(result.picture.index) if self.objects else ()
        return with_objects(self.style, present, self.source.live and bool(self.engine.model))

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
        annotations.keeps_false_starts = bool(self.style.effects)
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
        style = settings.style()
        changes_picture = drawing and (style.effects or style.replaces_background)
        if needs_masks := bool(needs_masks or truth or changes_picture):
            require_masks(settings, document)
        if settings.takes_prompts and not (document.editor.objects or settings.finds_objects):
            print_messages(
                f"Running no model, since SAM 2.1 has nothing to track; {how_to_prompt(settings)}."
            )
            request = replace(request, spec=None)
        context = offscreen() if drawing else None
        machine = stack.enter_context(closing(Machine(context)))
        stack.callback(source.close)  # before the machine, since it may decode on the GPU
        display = background = route_fallback = None
        if context:
            route, route_fallback = machine.choose_route(settings.display)
            display = stack.enter_context(closing(Display(context, machine.gpu, meter, route)))
            background = stack.enter_context(closing(BackgroundFeed(display)))
            background.update(style, first.timestamp)  # so that a bad file is reported first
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
            settings.style(engine.model),
            background,
        )
        if settings.everything:
            run.find_all()
        yield run
        checked.result()
