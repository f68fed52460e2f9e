"""Writes what was asked for from one source or several, in one pass through each."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from maskscope.app.commands.forced_exit import exit_now
from maskscope.app.commands.headless import HeadlessRun, open_headless
from maskscope.app.commands.startup import first_document, require_masks
from maskscope.app.commands.stop_signals import StopSignals
from maskscope.app.exports import output_checks, privacy
from maskscope.app.exports.clip_writer import ClipWriter, describe_kept, open_sinks
from maskscope.app.exports.kinds import NO_TRACKS
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Clip
from maskscope.app.media.live_source import LiveSource
from maskscope.app.media.opening import names_no_file, open_source
from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects.document import Document
from maskscope.app.projects.stored_models import as_stored
from maskscope.app.runtime.console import Advance, print_messages, progress_bar
from maskscope.app.runtime.styling import ALL_HIDDEN, describe_unused
from maskscope.interop.system.errors import InputError, MaskscopeError, explain
from maskscope.interop.system.stdout_path import STDOUT
from maskscope.models.backends.backend import CancelledError
from maskscope.models.model import traits_of
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import MAX_ID
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.models.tracking.timeline_marks import marks_of

_REPORT_EVERY_S = 0.1


def run(clips: list[Settings], outputs: Outputs, is_watched: bool) -> None:
    given = [str(clip.project.path) if clip.project else clip.source for clip in clips]
    names = list(output_checks.names_for(given)) if len(clips) > 1 else [""]
    for name in names:
        output_checks.require_no_overwrite(outputs.within(name))
    output_checks.require_sources_safe(
        outputs,
        {name: clip.source for clip, name in zip(clips, names, strict=True)},
        (file for clip in clips for file in clip.side_files()),
        [clip.project.path for clip in clips if clip.project],
    )
    for clip, name in zip(clips, names, strict=True) if len(clips) > 1 else ():
        _check_clip(clip, name, outputs)
    projects = [clip.project for clip in clips if clip.project]
    categories = tuple(name for project in projects for name in project.setup.categories)
    export = _Export(outputs, categories, is_watched)
    with closing(export), export.signals.listening(is_watched):
        try:
            for settings, name in zip(clips, names, strict=True):
                export.add(settings, name)
            export.finish()
        except (Exception, KeyboardInterrupt) as error:
            is_stop = isinstance(error, KeyboardInterrupt | CancelledError)
            if not (is_stop or export.has_begun):
                raise
            kind = InputError if isinstance(error, InputError) else MaskscopeError
            cause = "The export was stopped." if is_stop else explain(error)
            export.close()  # which completes a recording's files
            raise kind(f"{cause} {export.describe_progress()}") from error
    summary = outputs.summary(export.written)
    if STDOUT in outputs.paths.values():
        print_messages(summary)
    else:
        print(json.dumps({"summary": summary}) if is_watched else summary)
    if export.deferred_error:
        raise export.deferred_error


def within_bounds(clip: Settings) -> Settings:
    """Returns the settings with a project's in and out points, if it has any."""
    if not (clip.project and (frames := clip.project.setup.bounds)):
        return clip
    print_messages(
        f"{clip.project.path.name} has in and out points, so only frames {frames.start} to "
        f"{frames[-1]} are exported; --start 0 takes all."
    )
    return replace(clip, start=frames.start, frames=len(frames))


def _check_clip(clip: Settings, name: str, outputs: Outputs) -> None:
    """Opens a clip in advance, so that a bad one is reported before the others are exported."""
    if clip.source is None or names_no_file(clip.source):
        return
    try:
        source, first = open_source(clip.source, clip.start, clip.options_to_open)
        with closing(source), closing(first_document(clip, source, first)) as document:
            if outputs.needs_masks:
                require_masks(clip, document)
            if outputs.reviewed:
                _reviewed_frames(clip, source, document)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _frames(settings: Settings, source: Source) -> Spans:
    stop = settings.start + settings.frames if settings.frames else NO_END
    return Spans.of(range(settings.start, min(stop, source.length or NO_END)))


def _reviewed_frames(settings: Settings, source: Source, document: Document) -> Spans:
    if not settings.takes_prompts:
        raise InputError("--reviewed is for a project's objects, which only SAM 2.1 gives.")
    if not (frames := document.editor.annotations.scene.reviewed & _frames(settings, source)):
        raise InputError("None of the frames is reviewed; mark some in the window's Review tab.")
    return frames


@contextmanager
def _json_progress(doing: str) -> Iterator[Advance]:
    """Reports progress as JSON lines, for the window that started this export."""
    due = 0.0

    def advance(done: int, total: int | None) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _REPORT_EVERY_S
            with suppress(OSError):  # the window has gone, which `StopSignals` notices
                print(json.dumps({"doing": doing, "done": done, "total": total}), flush=True)

    yield advance


def _end_recording(source: LiveSource) -> None:
    source.end()
    if (waiting := source.backlog) > source.rate:
        with suppress(OSError):  # the terminal may have gone
            print_messages(f"{waiting} frames still wait for the model; Ctrl-C again drops them.")


def _leave() -> None:
    """Ends a recording at once. Its files need no closing, and an exception could tear them."""
    exit_now(1, "The recording was cut off; its files hold what had been written.")


class _Export:
    """One run of the command, which writes any number of clips to the same sinks."""

    def __init__(self, outputs: Outputs, categories: tuple[str, ...], is_watched: bool) -> None:
        self.signals, self.written, self.has_begun = StopSignals(), 0, False
        self.deferred_error: MaskscopeError | None = None  # raised after the outputs are finished
        self._outputs, self._is_watched = outputs, is_watched
        self._categories = categories  # of all projects, so that a clip without a list follows them
        self._reached, self._warned = "", set[str]()
        with ExitStack() as parts:
            self._sinks = open_sinks(outputs, parts)
            self._parts = parts.pop_all()

    def _warn(self, warning: str) -> None:
        if self._is_watched:
            print(json.dumps({"warning": warning}), flush=True)
        else:
            print_messages(warning)

    def _warn_once(self, warning: str) -> None:
        if warning and warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def add(self, settings: Settings, name: str) -> None:
        if self.signals.is_requested:
            raise CancelledError("Stopped.")
        outputs = self._outputs.within(name)
        sends_matte = "send" in outputs.paths and settings.style().needs_matte
        with open_headless(
            settings, outputs.needs_gl, outputs.needs_masks or sends_matte, outputs.saves_project
        ) as headless:
            if headless.source.live and (outputs.saves_project or (name and not settings.frames)):
                remedy = (
                    "record it with --video first" if outputs.saves_project else "give --frames"
                )
                raise InputError(f"{headless.source.name} is live; {remedy}.")
            for kind in outputs.kinds if traits_of(headless.engine.model).detects else ():
                if kind.needs_tracks or kind in outputs.split:
                    subject = kind.label if kind.needs_tracks else "--per-object"
                    raise InputError(NO_TRACKS.format(subject))
            if isinstance(source := headless.source, PictureSource):  # only now are pages known
                stems = map(source.stem, range(source.length))
                output_checks.require_distinct_stems(outputs, stems)
            only = (
                _reviewed_frames(settings, source, headless.document) if outputs.reviewed else None
            )
            output_checks.make_folders(outputs)
            is_whole = (only or _frames(settings, source)).bounds == (0, source.length or NO_END)
            categories = *self._categories, *headless.document.setup.categories
            clip = Clip(
                source,
                name,
                headless.save_project,
                is_whole=is_whole,
                categories=categories,
                has_wide_ids=settings.has_detector or any(o.id > MAX_ID for o in headless.objects),
                is_stopped=headless.stopped.is_set,
            )
            writer = ClipWriter(outputs, self._sinks, clip, headless.machine.gpu, headless.meter)
            with ExitStack() as ending:
                ending.callback(self._count, writer, headless.source.name)
                ending.callback(setattr, self.signals, "actions", [])
                ending.callback(writer.close)
                self.has_begun = True
                self._write(headless, writer, outputs, name, only)
            self._report_problems(headless, writer, outputs)

    def _count(self, writer: ClipWriter, source: str) -> None:
        self.written += writer.written
        if writer.written:
            self._reached = f"frame {writer.last_written} of {source}"

    def _check_model(self, headless: HeadlessRun) -> None:
        """Warns if the model is not the project's, or with `--renew` outdates the masks."""
        project, model, editor = (
            headless.settings.project,
            headless.engine.model,
            headless.document.editor,
        )
        if not (project and editor.objects and model):
            return
        stored, running = project.setup.model, as_stored(model)
        if not (running and running.takes_prompts):
            self._warn(f"The objects are left out, since {model.name} is not SAM 2.1.")
        elif stored and stored.takes_prompts and stored.mask_settings != running.mask_settings:
            if self._outputs.renew:
                editor.outdate_masks()
            else:
                self._warn(
                    "The project's masks are from another model, size or attention; "
                    "--renew replaces them."
                )

    def _write(
        self,
        headless: HeadlessRun,
        writer: ClipWriter,
        outputs: Outputs,
        name: str,
        only: Spans | None,
    ) -> None:
        source, settings = headless.source, headless.settings
        self.signals.actions = [headless.stop]
        if isinstance(source, LiveSource):
            source.record(drops=outputs.pace == Pace.REALTIME or outputs.only_sends)
            if outputs.only_sends:  # or a slow model's pictures would queue up
                headless.pipeline.set_pace(Pace.REALTIME)
            first = source.picture(0) or headless.first  # the model has taken a while to load
            headless = replace(
                headless, first=first, document=first_document(settings, source, first)
            )
            self.signals.actions = [partial(_end_recording, source), headless.stop, _leave]
            if not settings.frames:
                doing = "Sending" if outputs.only_sends else "Recording"
                print_messages(f"{doing} {source.name}, without sound; Ctrl-C ends it.")
        self._check_model(headless)
        # Effects bridge a lost object from the frames before, so those are drawn too.
        hides = bool(headless.display and headless.style.effects)
        needs_each = source.live or hides or settings.needs_earlier_frames
        results = headless.results(
            f"Exporting {name}".strip(),
            settings.frames,
            _json_progress if self._is_watched else progress_bar,
            step=1 if needs_each else outputs.every,
            renews=outputs.renew,
            archives=outputs.saves_project or (hides and not source.live),
            only=only,
        )
        style, display = headless.style, headless.display
        with closing(results), self._deferring_source_loss(headless, writer):
            for result in results:
                is_wanted = writer.wants(result)
                if display and (is_wanted or hides):
                    style = headless.present(result)
                    if hides:
                        display.draw(style)
                        self._warn_once(ALL_HIDDEN * display.hides_all)
                    display.poll()
                if is_wanted:
                    writer.add(result, headless.objects, display, style)
                for warning in (*writer.take_warnings(), *headless.document.take_warnings()):
                    self._warn(warning)
        last = settings.frames and settings.start + settings.frames
        writer.finish(min(filter(None, (source.length, last)), default=None))

    @contextmanager
    def _deferring_source_loss(self, headless: HeadlessRun, writer: ClipWriter) -> Iterator[None]:
        """Defers the error of a lost live source, so that what was recorded is kept."""
        try:
            yield
        except InputError as error:
            if not (headless.source.live and headless.source.stall_reason and writer.written):
                raise
            self.deferred_error = InputError(f"The recording ended early: {error}")

    def _report_problems(self, headless: HeadlessRun, writer: ClipWriter, outputs: Outputs) -> None:
        """Warns of a finished clip's problems, and sets `deferred_error` if it is incomplete."""
        source, annotations = headless.source, headless.document.editor.annotations
        if dropped := headless.meter.report().dropped:
            self._warn(f"{dropped} frames of {source.name} were dropped while the model was busy.")
        for warning in (*writer.take_warnings(), *headless.document.take_warnings()):
            self._warn(warning)
        if headless.display:
            for warning in describe_unused(headless.display, headless.style):
                self._warn(f"{source.name}: {warning}")
        if headless.style.effects or headless.style.replaces_background:
            names = [kind.option for kind in privacy.revealing(outputs.kinds)]
            self._warn_once(privacy.describe_revealing(names))
        hides = headless.style.effects and outputs.needs_gl and not source.live
        if headless.objects and (headless.settings.project or hides) and not outputs.reviewed:
            frames = range(headless.first.index, writer.last_written + 1)
            marks = marks_of(annotations.history, annotations.scene, frames)
            if hides and (unsure := privacy.describe_unsure(marks, frames.start)):
                self._warn(f"{source.name}: {unsure}")
            if count := np.count_nonzero(marks[:: outputs.every] & Mark.OUTDATED):
                self._warn(
                    f"{count} frames of {source.name} have masks from before a later prompt; play "
                    f"through them, or {'tick Renew' if self._is_watched else 'add --renew'}."
                )
        for folder, suffix in outputs.folders.values():
            if (older := len([*output_checks.files_in(folder, suffix)]) - writer.written) > 0:
                self._warn(f"{older} files in {folder} are not from this export, and were left.")
        is_short = writer.last_written + outputs.every < (headless.settings.frames or np.inf)
        if isinstance(source, LiveSource) and source.has_overflowed and is_short:
            self.deferred_error = MaskscopeError(
                f"The recording ended early, since the export cannot keep up with {source.name}; "
                "use a faster model, or let it drop frames with --pace realtime."
            )
        if source.damage:
            self.deferred_error = InputError(
                f"Masks are missing or unsound where {source.name} is damaged; "
                "copy or download it again."
            )

    def finish(self) -> None:
        for sink in self._sinks.values():
            sink.finish()
            for warning in sink.take_warnings():
                self._warn(warning)

    def describe_progress(self) -> str:
        """Describes what was written, for the message of an export that ended early."""
        if not self.written:
            return "No frame was finished."
        reached = f"It got through {self.written} frames, up to {self._reached}"
        return f"{'; '.join([reached, *describe_kept(self._sinks)])}."

    def close(self) -> None:
        self._parts.close()
