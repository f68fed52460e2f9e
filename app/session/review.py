"""Leads the user through the doubtful stretches, and marks what they have checked."""

from collections.abc import Callable
from functools import partial

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects import range_edits
from maskscope.app.runtime.messages import Messages
from maskscope.app.session.tracking import Tracking
from maskscope.models.tracking.doubts import describe
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import describe_frames
from maskscope.models.tracking.stretches import Stretch

_REFRESH_S = 0.5  # while frames are tracked, since a long clip's list takes a while


class Review:
    """Belongs to the GL thread."""

    def __init__(
        self, tracking: Tracking, pipeline: Pipeline, messages: Messages, now: Callable[[], float]
    ) -> None:
        self._tracking, self._pipeline = tracking, pipeline
        self._messages, self._now = messages, now
        self._stretches: list[Stretch] = []
        self._listed_for: object = None
        self._listed_at = 0.0
        self._is_by_time = False  # how the user last went on

    @property
    def _length(self) -> int:
        return self._pipeline.position().length

    @property
    def stretches(self) -> list[Stretch]:
        """Those that are neither reviewed nor outdated, the worst first."""
        marks = self._tracking.marks(self._length)
        is_recent = self._pipeline.position().playing and self._now() < self._listed_at + _REFRESH_S
        if marks is not self._listed_for and not is_recent:
            self._listed_for, self._listed_at = marks, self._now()
            found = self._tracking.timeline_marks.stretches()
            self._stretches = sorted(found, key=lambda stretch: stretch.worst_first)
        return self._stretches

    @property
    def pending(self) -> int:
        """The number of frames with a mask that is missing or outdated."""
        marks = self._tracking.marks(self._length)
        return int((marks & (Mark.TRACKED | Mark.OUTDATED).value != Mark.TRACKED.value).sum())

    @property
    def reviewed(self) -> int:
        """The number of frames on which every object is reviewed or absent."""
        return self._tracking.editor.annotations.scene.reviewed.count(self._length)

    def object_of(self, stretch: Stretch) -> TrackedObject | None:
        return next((o for o in self._tracking.editor.objects if o.key == stretch.key), None)

    @property
    def current(self) -> Stretch | None:
        """The selected object's stretch on the frame that is shown."""
        frame, selected = self._pipeline.position().index, self._tracking.editor.selected
        own = (stretch for stretch in self.stretches if selected and stretch.key == selected.key)
        return next((stretch for stretch in own if frame in stretch.frames), None)

    @property
    def hint(self) -> str:
        """Says why the selected object is doubtful here, so that any tab can be open."""
        position, selected = self._pipeline.position(), self._tracking.editor.selected
        if position.playing or selected not in self._tracking.doubtful_objects(position.index):
            return ""
        here = self.current
        if not (selected and here):
            return ""
        where = f"{selected.name}, {describe_frames(here.frames)}"
        return f"{where}: {describe(here.doubts)}. Enter if it is fine."

    def go_to(self, stretch: Stretch) -> None:
        self._tracking.editor.select(self.object_of(stretch))
        self._pipeline.pause()
        self._pipeline.seek(stretch.frames.start)

    def go_to_next(self, is_by_time: bool) -> None:
        """Goes on in time, or else down the list. Either starts again at its end."""
        self._is_by_time = is_by_time
        if not self._go_past(self.current):
            self._messages.warn("No tracked frame is doubtful.")

    def _go_past(self, here: Stretch | None) -> bool:
        stretches, frame = self.stretches, self._pipeline.position().index
        if self._is_by_time:
            stretches = sorted(stretches, key=lambda stretch: stretch.by_time)
            place = here.by_time if here else (frame, -1)
            later = (each for each in stretches if each.by_time > place)
        else:
            later = (each for each in stretches if here and each.worst_first > here.worst_first)
        if stretches:
            self.go_to(next(later, stretches[0]))
        return bool(stretches)

    def accept(self) -> None:
        """Marks the current stretch as reviewed and goes to the next, or else so with the frame."""
        frame = self._pipeline.position().index
        if (here := self.current) is None:
            if self.mark(range(frame, frame + 1)):
                self._pipeline.seek(frame + 1)
            return
        tracked = self.object_of(here)
        if tracked and self._mark([tracked], here.frames) and not self._go_past(here):
            self._messages.say("No doubtful stretch is left.")

    def mark(self, frames: range) -> bool:
        """Marks the up-to-date masks of all objects, and returns whether there were any."""
        return self._mark([*self._tracking.editor.objects], frames)

    def _mark(self, objects: list[TrackedObject], frames: range) -> bool:
        self._tracking.pause()
        annotations = self._tracking.editor.annotations
        scene = annotations.scene
        self._tracking.apply(partial(range_edits.mark_reviewed, annotations, objects, frames))
        return annotations.scene is not scene

    def unmark(self, frames: range) -> None:
        objects = self._tracking.editor.objects
        self._tracking.apply(partial(range_edits.mark_unreviewed, objects, frames))
