"""Gives every object's mask on a picture: from the history where that holds, else by tracking.

The bank is only a cache. What it lacks after a seek, an undo or a change of backend is learnt
again from the prompts' pictures and from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from maskscope.interop.arrays import Array
from maskscope.interop.errors import InputError
from maskscope.interop.picture import Picture
from maskscope.interop.result import Scores
from maskscope.models.runtime import blaming
from maskscope.models.sam2.bank import Bank, nearest_anchors
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.history import Mask, Origin
from maskscope.models.sam2.network import Network
from maskscope.models.sam2.prompts import MAX_OBJECTS, Prompt, Scene, TrackedObject
from maskscope.models.sam2.recorder import Entry, Recorder
from maskscope.models.sam2.request import SamModel, SamRequest
from maskscope.models.sam2.work import Cue, Work
from maskscope.models.workspace import Workspace

_Lesson = tuple[Picture, Callable[[], None]]  # to be run once that picture is encoded


@dataclass(frozen=True)
class _Step:
    """One picture's turn."""

    picture: Picture
    cue: Cue
    scene: Scene
    previous: Picture | None  # unless playback jumped
    direction: int  # 0 after a jump, or on the same frame again

    @property
    def frame(self) -> int:
        return self.picture.index

    def mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        return self.cue.work.history.get(tracked.key, frame)

    def is_sound(self, tracked: TrackedObject, frame: int) -> bool:
        mask = self.mask(tracked, frame)
        return bool(
            mask and not (mask.origin.is_guess or mask.is_outdated(self.scene, tracked, frame))
        )

    def direction_for(self, tracked: TrackedObject) -> int:
        if self.direction:
            return self.direction
        if (mask := self.mask(tracked, self.frame)) and mask.origin.direction:
            return mask.origin.direction
        return 1 if tracked.anchors[0] <= self.frame else -1

    def anchors(self, tracked: TrackedObject) -> list[Prompt]:
        return [tracked.prompts[frame] for frame in nearest_anchors(tracked.anchors, self.frame)]


class Tracker:
    """Made on any thread. From `prepare` on it belongs to one."""

    def __init__(self, request: SamRequest, weights: Checkpoint, space: Workspace) -> None:
        if request.precision == "float16" and not space.is_gpu:
            raise InputError("The CPU runs SAM 2.1 in float32 only; drop --precision float16.")
        usual = "float16" if space.is_gpu else "float32"
        self.model = SamModel(request, usual if request.precision == "auto" else request.precision)
        self._space = space
        self._blaming = partial(
            blaming, request.name, "with CUDA" if space.is_gpu else "on the CPU"
        )
        with self._blaming():
            self._network = Network(weights, request.size, np.dtype(self.model.precision), space)
        self._recorder = Recorder()
        self._work: Work | None = None
        self._banks: dict[int, Bank] = {}
        self._previous: Picture | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return self._space.notes

    def prepare(self) -> None:
        if self._space.is_gpu:  # the CPU has nothing to warm up, and no seconds to spare
            with self._blaming():
                self._network.warm_up()

    def idle(self) -> None:
        """Completes the history."""
        self._recorder.collect(wait=True)

    def run(
        self, picture: Picture, rgba: Array, cue: Cue, allocate: Callable[..., Array]
    ) -> tuple[Scores | None, Array | None]:
        """The objects' scores, and the logits of the hover preview."""
        step, hover = self._begin(picture, cue), cue.work.hover
        hover = hover if hover and hover.picture is picture else None
        objects, cells = step.scene.objects, self._network.cells
        if not (objects or hover):
            return None, None
        layers = allocate((MAX_OBJECTS + 2, cells, cells), np.float16)
        try:
            with self._blaming():
                self._fill(step, rgba, layers)
                if hover:
                    self._preview(hover, rgba, layers[MAX_OBJECTS + 1])
        except Exception:
            self._banks.clear()  # they may name slots that were never written
            raise
        ids = (0, *(tracked.id for tracked in objects))
        scores = Scores(layers[: len(ids)], ids=ids) if objects else None
        return scores, layers[MAX_OBJECTS + 1] if hover else None

    def _begin(self, picture: Picture, cue: Cue) -> _Step:
        if cue.work is not self._work:
            self._work, self._banks, self._previous = cue.work, {}, None
        scene, previous, self._previous = cue.work.scene, self._previous, picture
        gap = picture.index - previous.index if previous else 0
        direction = cue.heading or (gap if abs(gap) == 1 else 0)
        moved_on = gap * direction == 1 or (cue.follows and gap * direction > 0)
        self._recorder.collect(wait=not (cue.follows and moved_on))
        keys = {tracked.key for tracked in scene.objects}
        self._banks = {key: bank for key, bank in self._banks.items() if key in keys}
        return _Step(picture, cue, scene, previous if moved_on else None, direction)

    def _bank(self, tracked: TrackedObject) -> Bank:
        if tracked.key not in self._banks:
            free = set(range(MAX_OBJECTS)) - {bank.number for bank in self._banks.values()}
            self._banks[tracked.key] = Bank(min(free), self._network.shape)
        return self._banks[tracked.key]

    def _fill(self, step: _Step, rgba: Array, layers: Array) -> None:
        network, due = self._network, []
        self._space.zero(layers[0])  # the background, which a logit must beat
        for channel, tracked in enumerate(step.scene.objects, 1):
            if mask := self._kept_mask(step, tracked):
                self._space.write(layers[channel], mask.logits(network.cells))
            else:
                due.append((tracked, layers[channel]))
        if not due:
            return
        lessons = [lesson for tracked, _ in due for lesson in self._lessons(step, tracked)]
        # In this order each picture is encoded once, and the step's own comes last.
        lessons.sort(key=lambda lesson: (lesson[0] is step.picture, lesson[0].index))
        for picture, learn in lessons:
            network.encode(picture, rgba if picture is step.picture else None)
            learn()
        network.encode(step.picture, rgba)
        with self._space.stage("tracking"):
            for tracked, layer in due:
                self._track(step, tracked)
                self._space.copy(layer, network.shown)

    def _kept_mask(self, step: _Step, tracked: TrackedObject) -> Mask | None:
        """A seek or a look back shows what is there. Playback replaces what it can better."""
        mask, scene, frame = step.mask(tracked, step.frame), step.scene, step.frame
        if mask is None:
            return None
        origin, sweep = mask.origin, step.cue.heading or max(step.direction, 0)
        if origin.serial < scene.last_edit(tracked.key, frame, sweep if origin.direction else 0):
            return None
        retraces = sweep or step.direction == origin.direction
        if sweep < 0 < origin.direction or (retraces and mask.is_outdated(scene, tracked, frame)):
            return None
        if origin.is_guess and step.previous:
            self._recorder.collect(wait=True)
            if step.is_sound(tracked, step.previous.index):
                return None
        return mask

    def _lessons(self, step: _Step, tracked: TrackedObject) -> list[_Lesson]:
        """What the object's bank must learn before this frame can be tracked."""
        if step.frame in tracked.anchors:
            return []
        bank, direction, previous = self._bank(tracked), step.direction_for(tracked), step.previous
        lessons: list[_Lesson] = [
            (anchor.picture, partial(self._learn_anchor, step, tracked, anchor))
            for anchor in step.anchors(tracked)
            if not bank.knows(anchor)
        ]
        came_from = previous.index if previous else None
        if bank.move_to(step.scene, tracked, step.frame, direction, came_from):
            return lessons
        self._recorder.collect(wait=True)
        mask = step.mask(tracked, previous.index) if previous else None
        if previous and mask and not mask.is_outdated(step.scene, tracked, previous.index):
            if previous.index not in tracked.anchors:
                bank.is_guess = mask.origin.is_guess
                lessons.append((previous, partial(self._learn_mask, step, bank, mask)))
        elif step.frame in tracked.prompts and (mask := step.mask(tracked, step.frame)):
            # With nothing leading up to it, a correction amends the mask that the user saw.
            lessons.append((step.picture, partial(self._learn_mask, step, bank, mask)))
        return lessons

    def _learn_anchor(self, step: _Step, tracked: TrackedObject, anchor: Prompt) -> None:
        self._network.forgo_memory()
        self._network.decode(anchor)
        place = self._bank(tracked).add_anchor(anchor, keep=step.anchors(tracked))
        self._network.remember(place, firm=True)
        self._record(step, tracked, anchor.picture.index, Origin(step.scene.serial, 0))

    def _learn_mask(self, step: _Step, bank: Bank, mask: Mask) -> None:
        self._network.restore(mask)
        self._network.remember(bank.add_stand_in(step.scene.serial), firm=False)

    def _track(self, step: _Step, tracked: TrackedObject) -> None:
        network, bank, prompt = self._network, self._bank(tracked), tracked.prompts.get(step.frame)
        if prompt and not prompt.is_correction:
            self._learn_anchor(step, tracked, prompt)
            return
        # SAM measures a pointer's age against the clip where that is the shorter.
        most = network.shape.pointers
        span = max(min(most, (step.cue.length or most + 1) - 1), 1)
        network.recall(bank.recall(step.anchors(tracked)), span)
        network.decode(prompt)
        network.remember(bank.add_recent(step.scene.serial), firm=prompt is not None)
        bank.is_guess &= prompt is None
        origin = Origin(step.scene.serial, step.direction_for(tracked), bank.is_guess)
        self._record(step, tracked, step.frame, origin)

    def _record(self, step: _Step, tracked: TrackedObject, frame: int, origin: Origin) -> None:
        parcel = self._space.fetch([self._network.shown, self._network.verdict])
        history, prompted = step.cue.work.history, frame in tracked.prompts
        self._recorder.add(Entry(history, tracked.key, frame, origin, prompted, parcel))

    def _preview(self, hover: Prompt, rgba: Array, layer: Array) -> None:
        self._network.encode(hover.picture, rgba)
        with self._space.stage("preview"):
            self._network.forgo_memory()
            self._network.decode(hover)
            self._space.copy(layer, self._network.shown)
