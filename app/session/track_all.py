"""Track all: tracks every object from the in point to the out point, as fast as the engine goes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from maskscope.app.playback.pipeline import Pipeline, Position
from maskscope.app.playback.state import PassRun
from maskscope.app.runtime.messages import Messages
from maskscope.app.runtime.progress import Progress
from maskscope.models.model import ModelInfo, traits_of
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.passes import Pass, backward_passes, forward_passes
from maskscope.models.tracking.prompts import Scene
from maskscope.models.tracking.spans import NO_END

_DOING = "Tracking"


@dataclass(frozen=True)
class _Plan:
    """The passes that the pipeline is running, and what they were planned for."""

    annotations: Annotations
    scene: Scene
    revision: int
    model: ModelInfo | None
    bounds: range | None
    passes: list[Pass]
    run: PassRun
    frames_before: int  # frames run by earlier plans


def _length(position: Position, annotations: Annotations) -> int:
    """Returns the source's length, or if that is unknown, one that reaches past the last mask."""
    return (position.source and position.source.length) or annotations.history.length + 1


def _frame_count(passes: list[Pass], length: int) -> int:
    return sum(each.frame_count(length) for each in passes)


def _bounded_passes(
    annotations: Annotations, length: int, bounds: range, detects: bool
) -> list[Pass]:
    """Returns the passes that the frames within `bounds` need.

    An object that is prompted outside them is tracked from there, or its masks would be guesses.
    """
    start, stop = bounds.start, bounds.stop if bounds.stop < length else NO_END
    lead_in = min(
        (
            max(anchor for anchor in tracked.anchors if anchor <= start)
            for tracked in annotations.scene.objects
            if tracked.anchors[0] <= start
        ),
        default=start,
    )
    backward = [each for each in backward_passes(annotations, start) if each.frames[-1] < stop]
    return backward + [
        replace(each, frames=range(max(each.frames.start, lead_in), min(each.frames.stop, stop)))
        for each in forward_passes(annotations, length, detects)
        if each.frames.stop > start and each.frames.start + 1 < stop  # it begins one frame early
    ]


class TrackAll:
    """Plans the tracking passes, and plans again after an edit. It belongs to the GL thread.

    The pipeline runs the passes by itself.
    """

    def __init__(self, pipeline: Pipeline, messages: Messages, now: Callable[[], float]) -> None:
        self.progress: Progress | None = None  # while it runs
        self.detects = False  # a detector starts tracks, so frames without objects are work too
        self._pipeline, self._messages, self._now = pipeline, messages, now
        self._plan: _Plan | None = None
        self._started_at, self._start_frame = 0.0, 0

    def why_not(self, position: Position, model: ModelInfo | None) -> str:
        """Returns the reason why it cannot start, or an empty string."""
        if not traits_of(model).takes_prompts:
            return "Only SAM 2.1 tracks objects."
        if position.source and position.source.live:
            return "A live source is tracked as it plays."
        if not (position.annotations and (position.annotations.scene.objects or self.detects)):
            return "There is nothing to track yet. Click an object."
        if not position.annotations.history.is_listed:
            return "The project is still being read; the timeline shows how far."
        return ""

    def start(self, model: ModelInfo | None) -> None:
        position = self._pipeline.position()
        if reason := self.why_not(position, model):
            self._messages.warn(reason)
            return
        assert position.annotations is not None
        if passes := self._passes(position, position.annotations, self.detects):
            self._started_at, self._start_frame = self._now(), position.index
            self.progress = Progress(_DOING, now=self._now)
            self._run(passes, position.annotations, model, 0)
            self.update(model)
        else:
            self._messages.say(f"Every frame is tracked and up to date{self._extent}.")

    def stop(self) -> None:
        """Stops on the frame that is shown. The next start resumes the work."""
        if self._plan:
            self._pipeline.pause()

    @property
    def _extent(self) -> str:
        bounds = self._pipeline.bounds
        return f" from frame {bounds.start} to {bounds[-1]}" if bounds else ""

    def _passes(self, position: Position, annotations: Annotations, detects: bool) -> list[Pass]:
        length = _length(position, annotations)
        if bounds := self._pipeline.bounds:
            return _bounded_passes(annotations, length, bounds, detects)
        return backward_passes(annotations) + forward_passes(annotations, length, detects)

    def _run(
        self, passes: list[Pass], annotations: Annotations, model: ModelInfo | None, done: int
    ) -> None:
        run, bounds = self._pipeline.run_passes(passes), self._pipeline.bounds
        self._plan = _Plan(
            annotations, annotations.scene, annotations.revision, model, bounds, passes, run, done
        )

    def update(self, model: ModelInfo | None) -> None:
        """Updates the progress, and plans again or finishes when due. Call before each redraw."""
        if (plan := self._plan) is None or self.progress is None:
            return
        position = self._pipeline.position()
        done = plan.frames_before + plan.run.frames_done
        length = _length(position, plan.annotations)
        planned = _frame_count(plan.passes, length)
        self.progress.advance(_DOING, done, max(plan.frames_before + planned, done))
        is_edited = plan.revision != plan.annotations.revision
        has_changed = is_edited and not plan.scene.tracks_like(plan.annotations.scene)
        has_changed |= model is not plan.model
        has_changed |= self._pipeline.bounds != plan.bounds
        if position.run is not plan.run:  # a pause, a seek or another source came between
            can_go_on = position.annotations is plan.annotations
            self._end("Tracking stopped." + " T goes on from there." * can_go_on)
        elif reason := self.why_not(position, model):
            self._pipeline.seek(position.index)
            self._end(f"Tracking stopped. {reason}")
        elif position.finished and plan.run.has_failed:
            self._pipeline.pause()
            self._end("Tracking failed. The masks so far are kept.", is_error=True)
        elif has_changed or position.finished:
            # A detector that skips frames may leave the last few, so those are not planned again.
            passes = self._passes(position, plan.annotations, self.detects and has_changed)
            # Planning the same frames again would never end.
            if passes and (has_changed or _frame_count(passes, length) < planned):
                self._run(passes, plan.annotations, model, done)
            else:
                self._finish(done, is_complete=not passes)

    def _finish(self, done: int, is_complete: bool) -> None:
        self._pipeline.seek(self._start_frame)
        seconds = self._now() - self._started_at
        if is_complete:
            rate = f", at {done / seconds:.1f} FPS" if seconds else ""
            self._end(f"Tracked the clip{self._extent} in {seconds:.1f} s{rate}.")
        else:
            self._end("Some masks could not be kept; the timeline shows which.", is_error=True)

    def _end(self, words: str, is_error: bool = False) -> None:
        self._plan = self.progress = None
        self._messages.say(words, is_error)
