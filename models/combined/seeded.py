"""Runs SAM 2.1 with a detector, whose detections start and end its tracks."""

from dataclasses import replace
from functools import partial
from typing import Any

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.detection_table import MAX_DETECTIONS, Found
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Detections, ModelOutput, NoLayer
from maskscope.interop.system.errors import InputError
from maskscope.models.combined.pair import Pair, PairSpec
from maskscope.models.combined.track_rules import (
    Decisions,
    Masks,
    Sighting,
    TrackRules,
    continuations,
)
from maskscope.models.model import Allocate, FrameContext, Model, ModelSpec, Role
from maskscope.models.nn.workspace import PendingReadback, Workspace
from maskscope.models.tracking.annotations import Annotations, TrackEdits
from maskscope.models.tracking.prompts import MAX_OBJECTS, Box, Prompt
from maskscope.models.tracking.spans import NO_END, Spans
from maskscope.models.tracking.stored_scores import object_cells

_STAGES = {"inference": "detector"}


def seeded(detector: ModelSpec, tracker: ModelSpec, every: int = 1) -> ModelSpec:
    if detector.takes_prompts:
        raise _no_detector(detector.name)
    return PairSpec(tracker, detector, partial(Seeded, every=every))


def _no_detector(name: str) -> InputError:
    return InputError(f"{name} is no detector; give --detector a model that finds boxes.")


def _found_in(table: PendingReadback, edits: TrackEdits) -> Found:
    found = Found.of(table.take()[0])
    if found.is_cut:
        edits.warn(f"The detector finds more than {MAX_DETECTIONS} boxes, which is the limit.")
    if found.non_finite:
        edits.warn("The detector gives NaN or infinities; check --scale, --mean and --std.")
    return found


class Seeded(Pair):
    """Examines each frame once, going forwards, and notes that in `Annotations.examined`.

    It goes on only from where it has left off, since after a jump it could not tell newcomers
    from objects that have a track.
    """

    role = Role.DETECTOR

    def __init__(self, tracker: Model, detector: Model, space: Workspace, every: int) -> None:
        if not detector.info.traits.detects:
            raise _no_detector(detector.info.name)
        super().__init__(tracker, detector, space)
        self._every, self._rules = every, TrackRules()
        self._decided: tuple[Annotations, int] | None = None  # the last frame that the rules saw
        self._scene: object = None  # as it was after that frame
        self._has_joined = False  # the last frame led on from those that are examined
        self._wanted, self._used = (detector.info, False), detector.info

    def apply_edits(self, info: Any, shows_input: bool, role: Role | None = None) -> None:
        super().apply_edits(info, shows_input, role)
        self._wanted = (info, shows_input) if role == self.role else self._wanted

    def _first_unexamined(self, frame: int, context: FrameContext) -> int | None:
        """Returns where the frames begin that this one would settle, if it may be examined."""
        annotations, had_joined, self._has_joined = context.annotations, self._has_joined, False
        examined = annotations.examined
        if context.direction < 0 or annotations.track_edits is None:
            return None
        if frame in examined:
            self._has_joined = frame + 1 not in examined
            return frame if self._has_joined else None
        start = max((stop for stop in examined.bounds[1::2] if stop <= frame), default=None)
        is_led_to = annotations.track_edits.is_live or (had_joined and context.follows)
        if start is None or not (is_led_to or frame - start < self._every):
            start = frame if context.fills_gaps or not examined else None
        self._has_joined = start is not None
        is_last = frame + 1 in examined or frame + 1 == context.length
        is_due = start is not None and (
            frame + 1 - start >= self._every or start - 1 not in examined
        )
        return start if is_due or is_last else None

    def run(
        self, picture: Picture, rgba: Any, context: FrameContext, allocate: Allocate
    ) -> ModelOutput:
        annotations, frame, (info, shows_input) = context.annotations, picture.index, self._wanted
        start = None if picture.is_substitute else self._first_unexamined(frame, context)
        is_decided = frame in annotations.examined and info is self._used
        if (
            is_decided
            and self._decided == (annotations, frame)
            and self._scene is annotations.scene
        ):
            start = None
        detected, table = ModelOutput(), None
        if start is not None or shows_input:
            with self._space.meter.renaming(_STAGES):
                detected = self._second.run(picture, rgba, context, self._for_second(allocate))
        if start is not None:  # now, so that it does not wait for the tracker
            layer = next(iter(detected.layers.values()))
            assert isinstance(layer, Detections)
            table = self._space.fetch([layer.table])
        may_lag = self._may_lag(frame, context)
        output = self._first.run(picture, rgba, context, allocate)
        if start is not None and table and (edits := annotations.track_edits):
            goes_on = self._decided in ((annotations, start - 1), (annotations, frame))
            self._rules = self._rules if goes_on and annotations.examined else TrackRules()
            scene, found = annotations.scene, _found_in(table, edits)
            seen = self._sighting(picture, rgba, annotations, found, may_lag)
            if is_decided:
                self._rules.note_dismissed(seen)
            else:
                self._carry_out(self._rules.decide(seen), picture, start, annotations, edits)
                if frame + 1 in annotations.examined:
                    self._join_later_tracks(picture, rgba, context, allocate, edits)
                annotations.examined |= Spans.of(range(start, frame + 1))
            self._decided, self._scene, self._used = (annotations, frame), annotations.scene, info
            if scene.present(frame) != annotations.scene.present(frame):
                output = self._first.run(picture, rgba, context, allocate)
        if output.without_layer == NoLayer.NO_PROMPT:
            output = replace(output, without_layer=NoLayer.NOTHING_FOUND)
        return replace(output, images={**output.images, **detected.images})

    def _may_lag(self, frame: int, context: FrameContext) -> bool:
        """Returns whether the rules have just seen the frame before, with the same objects."""
        annotations, scene = context.annotations, context.annotations.scene
        return (
            self._every == 1
            and context.follows
            and self._decided == (annotations, frame - 1)
            and self._scene is scene
            and scene.present(frame - 1) == scene.present(frame)
        )

    def _sighting(
        self, picture: Picture, rgba: Any, annotations: Annotations, found: Found, may_lag: bool
    ) -> Sighting:
        """Takes the masks of the frame before if they explain all, and so keeps the GPU busy."""
        frame, side = picture.index, self.info.output_size[0]
        categories = [self._category(each.class_id) for each in found.detections]

        def mask_in(box: Box) -> HostArray:
            (mask,) = self._first.masks_for(picture, rgba, [Prompt(picture, box=box)])
            return mask.cells(side)

        def sighting_on(at: int) -> Sighting:
            self._first.flush(waits=at == frame)  # earlier masks have come before the detections
            masks = self._masks_on(at, annotations)
            return Sighting(frame, picture.size, found.detections, categories, masks, at, mask_in)

        if may_lag and (before := sighting_on(frame - 1)).explains_all:
            return before
        return sighting_on(frame)

    def _join_later_tracks(
        self,
        picture: Picture,
        rgba: Any,
        context: FrameContext,
        allocate: Allocate,
        edits: TrackEdits,
    ) -> None:
        """Closes a gap, so that an object on both sides of its end has one track."""
        annotations, frame = context.annotations, picture.index
        self._first.run(picture, rgba, context, allocate)  # for those that have just started
        self._first.flush()
        masks = self._masks_on(frame, annotations)
        for pair in continuations(masks, picture.size, annotations.scene.objects, frame + 1):
            edits.join(*pair)

    def _masks_on(self, frame: int, annotations: Annotations) -> Masks:
        side, present = self.info.output_size[0], annotations.scene.present(frame)
        return {each: object_cells(annotations, each, frame, side) for each in present}

    def _category(self, number: int) -> str:
        names = self._second.info.names
        return (names[number] if number < len(names) else "") or f"class {number}"

    def _carry_out(
        self,
        made: Decisions,
        picture: Picture,
        start: int,
        annotations: Annotations,
        edits: TrackEdits,
    ) -> None:
        for tracked in made.dropped:
            if annotations.keeps_false_starts:
                edits.retire(tracked, picture.index)
            else:
                edits.drop(tracked)
        for tracked, end in made.retired.items():
            edits.retire(tracked, end)
        for tracked, detection in made.found_again.items():
            edits.prompt(tracked, Prompt(picture, box=detection.box))
        # Frames that were examined before have their own tracks.
        later = (first for first in annotations.examined.bounds[::2] if first > picture.index)
        frames = range(start, min(later, default=NO_END))
        for detection in made.started:
            anchor, category = (
                Prompt(picture, box=detection.box),
                self._category(detection.class_id),
            )
            if len(annotations.scene.present(picture.index)) >= MAX_OBJECTS:
                edits.warn(f"{MAX_OBJECTS} objects at once are the limit, so some get no track.")
            elif started := edits.start(anchor, category, frames):
                self._rules.note_started(started, detection.box, picture.index)
