"""Gives every object's mask on a picture: from the history where that holds, else by tracking.

The bank is only a cache. What it lacks after a seek, an undo or a change of backend is learnt
again from the prompts' pictures and from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from maskscope.interop.cuda.arrays import Array
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import PREVIEW, ModelOutput, Scores
from maskscope.models.backends.backend import CPU, CancelledError
from maskscope.models.backends.runtime import explaining_errors
from maskscope.models.model import Allocate, FrameContext, Model
from maskscope.models.nn.workspace import DeviceWorkspace, Workspace
from maskscope.models.sam2 import trial
from maskscope.models.sam2.bank import Bank, BankSize, nearest_anchors
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused.network import FusedNetwork
from maskscope.models.sam2.info import SamInfo
from maskscope.models.sam2.network import Network, ObjectQuery
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.history import Mask, Origin
from maskscope.models.tracking.prompts import MAX_OBJECTS, Prompt, Scene, TrackedObject
from maskscope.models.tracking.recorder import Entry, Recorder

_LAYER = "objects"
_Lesson = tuple[Picture, Callable[[], None]]  # to be run once that picture is encoded


@dataclass(frozen=True)
class _Step:
    """One picture's turn."""

    picture: Picture
    context: FrameContext
    scene: Scene
    previous: Picture | None  # unless playback jumped
    direction: int  # 0 after a jump, or on the same frame again

    @property
    def frame(self) -> int:
        return self.picture.index

    def mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        return self.context.annotations.history.get(tracked.key, frame)

    def standing(self, tracked: TrackedObject, frame: int) -> Mask | None:
        """The mask, unless its own frame was edited since."""
        mask = self.mask(tracked, frame)
        is_void = mask and mask.origin.serial < self.scene.last_edit(tracked.key, frame, 0)
        return None if is_void else mask

    def entry(self, tracked: TrackedObject, frame: int, origin: Origin) -> Entry:
        return Entry(
            self.context.annotations.history, tracked.key, frame, origin, frame in tracked.prompts
        )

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


def _open_network(model: SamInfo, weights: Checkpoint, space: Workspace) -> Network:
    if model.precision == "float16":
        assert isinstance(space, DeviceWorkspace)
        return FusedNetwork(weights, model.size, space)
    from maskscope.models.sam2.graphs.network import GraphNetwork  # onnx is slow to import

    return GraphNetwork(weights, model.size, space)


class Tracker(Model):
    info: SamInfo

    def __init__(self, info: SamInfo, weights: Checkpoint, space: Workspace) -> None:
        self.info, self._weights, self._space = info, weights, space
        self._explaining_errors = partial(explaining_errors, info.name, space.backend.where)
        with self._explaining_errors():
            self._network = _open_network(info, weights, space)
        self._shape, self._cells = BankSize.of(weights), info.size // 4
        self._recorder = Recorder()
        self._annotations: Annotations | None = None
        self._banks: dict[int, Bank] = {}
        self._previous: Picture | None = None

    def prepare(self) -> None:
        if self._space.backend.name != CPU:  # it has nothing to warm up, and no seconds to spare
            with self._explaining_errors():
                self._network.warm_up()
                self.trial_result = trial.trial_result(
                    self.info, self._weights, self._network, self._space
                )

    def flush(self) -> None:
        self._recorder.collect(wait=True)

    def run(
        self, picture: Picture, rgba: Array, context: FrameContext, allocate: Allocate
    ) -> ModelOutput:
        """Returns the objects' scores, and the logits of the hover preview."""
        previous, step, hover = (
            self._previous,
            self._begin(picture, context),
            context.annotations.hover,
        )
        hover = hover if hover and hover.picture is picture else None
        objects, cells = step.scene.objects, self._cells
        if not (objects or hover):
            return ModelOutput()
        layers = allocate(_LAYER, (MAX_OBJECTS + 2, cells, cells), np.float16)
        try:
            with self._explaining_errors():
                self._fill(step, rgba, layers)
                if hover:
                    self._preview(hover, rgba, layers[MAX_OBJECTS + 1])
        except CancelledError:  # before anything was learnt
            self._previous = previous
            raise
        except Exception:
            self._banks.clear()  # they may name slots that were never written
            raise
        ids = (0, *(tracked.id for tracked in objects))
        return ModelOutput(
            {_LAYER: Scores(layers[: len(ids)], ids=ids)} if objects else {},
            {PREVIEW: layers[MAX_OBJECTS + 1]} if hover else {},
        )

    def _begin(self, picture: Picture, context: FrameContext) -> _Step:
        if context.annotations is not self._annotations:
            self._annotations, self._banks, self._previous = context.annotations, {}, None
        scene, previous, self._previous = context.annotations.scene, self._previous, picture
        gap = picture.index - previous.index if previous else 0
        direction = context.direction or (gap if abs(gap) == 1 else 0)
        moved_on = gap * direction == 1 or (context.follows and gap * direction > 0)
        self._recorder.collect(wait=not (context.follows and moved_on))
        keys = {tracked.key for tracked in scene.objects}
        self._banks = {key: bank for key, bank in self._banks.items() if key in keys}
        return _Step(picture, context, scene, previous if moved_on else None, direction)

    def _bank(self, tracked: TrackedObject) -> Bank:
        if tracked.key not in self._banks:
            free = set(range(MAX_OBJECTS)) - {bank.number for bank in self._banks.values()}
            self._banks[tracked.key] = Bank(min(free), self._shape)
        return self._banks[tracked.key]

    def _fill(self, step: _Step, rgba: Array, layers: Array) -> None:
        network, due = self._network, []
        self._space.zero(layers[0])  # the background, which a logit must beat
        for channel, tracked in enumerate(step.scene.objects, 1):
            if mask := self._kept_mask(step, tracked):
                self._space.write(layers[channel], mask.logits(self._cells))
            else:
                due.append((tracked, layers[channel]))
        if not due:
            return
        if (backend := self._space.backend).slices:  # later it would leave the banks half changed
            with backend.cancellable(step.context.is_cancelled):
                network.encode(step.picture, rgba)
        lessons = [lesson for tracked, _ in due for lesson in self._lessons(step, tracked)]
        # In this order each picture is encoded once, and the step's own comes last.
        lessons.sort(key=lambda lesson: (lesson[0] is step.picture, lesson[0].index))
        for picture, learn in lessons:
            network.encode(picture, rgba if picture is step.picture else None)
            learn()
        network.encode(step.picture, rgba)
        with self._space.stage("tracking"):
            self._track_all(step, due)

    def _kept_mask(self, step: _Step, tracked: TrackedObject) -> Mask | None:
        """A seek or a look back shows what is there. Playback replaces what it can better."""
        mask, scene, frame = step.standing(tracked, step.frame), step.scene, step.frame
        if mask is None or step.context.annotations.keeps_masks:
            return mask
        origin, sweep = mask.origin, step.context.direction or max(step.direction, 0)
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
        slots = self._bank(tracked).add_anchor(anchor, keep=step.anchors(tracked))
        self._network.segment([ObjectQuery(anchor, slots=slots)])
        frame = anchor.picture.index
        # Another backend would give a slightly different mask than the one that the user saw.
        if frame == step.frame or not step.standing(tracked, frame):
            self._record([step.entry(tracked, frame, Origin(step.scene.serial, 0))])

    def _learn_mask(self, step: _Step, bank: Bank, mask: Mask) -> None:
        self._network.encode_mask(mask, bank.add_stand_in(step.scene.serial))

    def _track_all(self, step: _Step, due: list[tuple[TrackedObject, Array]]) -> None:
        network, recalling = self._network, []
        for tracked, layer in due:
            if step.frame in tracked.anchors:
                self._learn_anchor(step, tracked, tracked.prompts[step.frame])
                self._space.copy(layer, network.shown[0])
            else:
                recalling.append((tracked, layer))
        for first in range(0, len(recalling), network.max_batch):
            batch = recalling[first : first + network.max_batch]
            plans = [self._plan(step, tracked) for tracked, _ in batch]
            network.segment([query for query, _ in plans])
            for number, (_, layer) in enumerate(batch):
                self._space.copy(layer, network.shown[number])
            self._record([entry for _, entry in plans])

    def _plan(self, step: _Step, tracked: TrackedObject) -> tuple[ObjectQuery, Entry]:
        bank, prompt = self._bank(tracked), tracked.prompts.get(step.frame)
        recall = bank.recall(step.anchors(tracked), step.context.length)
        query = ObjectQuery(prompt, recall, bank.add_recent(step.scene.serial))
        bank.is_guess &= prompt is None
        origin = Origin(step.scene.serial, step.direction_for(tracked), bank.is_guess)
        return query, step.entry(tracked, step.frame, origin)

    def _record(self, entries: list[Entry]) -> None:
        network, count = self._network, len(entries)
        readback = self._space.fetch([network.shown[:count], network.mask_stats[:count]])
        self._recorder.add(entries, readback)

    def _preview(self, hover: Prompt, rgba: Array, layer: Array) -> None:
        self._network.encode(hover.picture, rgba)
        with self._space.stage("preview"):
            self._network.segment([ObjectQuery(hover)])
            self._space.copy(layer, self._network.shown[0])
