"""Finds every object's mask on a picture: in the history if that is valid, or else by tracking.

The bank is only a cache. What it lacks after a seek, an undo or a change of backend is encoded
again from the prompts' pictures and from the history.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import PREVIEW, ModelOutput, NoLayer, Scores
from maskscope.models.backends.backend import CPU, CancelledError
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.model import Allocate, FrameContext, Model
from maskscope.models.nn.workspace import DeviceWorkspace, PendingReadback, Workspace
from maskscope.models.sam2 import trial
from maskscope.models.sam2.bank import Bank, BankSize
from maskscope.models.sam2.capacity import Capacity
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused.network import FusedNetwork
from maskscope.models.sam2.info import SamInfo
from maskscope.models.sam2.network import Network, ObjectQuery
from maskscope.models.sam2.step import Step
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import BACKGROUND_LOGIT, Mask, Origin, resized
from maskscope.models.tracking.prompts import PictureLink, Prompt, TrackedObject
from maskscope.models.tracking.recorder import Entry, Recorder
from maskscope.models.tracking.search import COARSE_GRID, FINE_GRID, Search, find_objects
from maskscope.models.tracking.stored_scores import object_cells, scores_of

_LAYER = "objects"
_EMPTY = np.full((1, 1), BACKGROUND_LOGIT, np.float16)  # the channel of a drawn or absent object
_BankUpdate = tuple[Picture | PictureLink, Callable[[], None]]  # run once that is encoded


def _open_network(model: SamInfo, weights: Checkpoint, space: Workspace) -> Network:
    if model.precision == "float16":
        assert isinstance(space, DeviceWorkspace)
        return FusedNetwork(weights, model.size, space, model.is_focused)
    from maskscope.models.sam2.graphs.network import GraphNetwork  # onnx is slow to import

    return GraphNetwork(weights, model.size, space, model.is_focused)


class Tracker(Model):
    info: SamInfo

    def __init__(self, info: SamInfo, weights: Checkpoint, space: Workspace) -> None:
        self.info, self._weights, self._space = info, weights, space
        self._explaining_errors = partial(explaining_errors, info.name, space.backend.where)
        with self._explaining_errors():
            self._network = _open_network(info, weights, space)
        self._bank_size, self._cells = BankSize.of(weights), info.size // 4
        self._recorder, self._capacity = Recorder(), Capacity(self._network, space)
        self._annotations: Annotations | None = None
        self._banks: dict[int, Bank] = {}
        self._previous: Picture | None = None

    def prepare(self) -> None:
        if self._space.backend.name != CPU:  # the CPU needs no warm-up, and is too slow for one
            with self._explaining_errors():
                self._network.warm_up()
                self.trial_result = trial.trial_result(
                    self.info, self._weights, self._network, self._space
                )

    def flush(self, waits: bool = True) -> None:
        self._recorder.collect(waits)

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
        search = context.annotations.search
        search = search if search and search.frame == step.frame and search.found is None else None
        if not (step.scene.objects or hover or search):
            return ModelOutput(without_layer=NoLayer.NO_PROMPT)
        try:
            with self._explaining_errors():
                scores = self._scores(step, rgba, allocate)
                images = {PREVIEW: self._preview(hover, rgba, allocate)} if hover else {}
        except CancelledError:  # before any bank was changed
            self._previous = previous
            raise
        except Exception:
            self._banks.clear()  # they may name slots that were never written
            raise
        if search:
            self._find_objects(search, step, rgba)
        reason = NoLayer.NOT_COMPUTED if step.scene.objects else NoLayer.NO_PROMPT
        return ModelOutput({_LAYER: scores} if scores else {}, images, without_layer=reason)

    def _begin(self, picture: Picture, context: FrameContext) -> Step:
        if context.annotations is not self._annotations:
            self._annotations, self._banks, self._previous = context.annotations, {}, None
        scene, previous, self._previous = context.annotations.scene, self._previous, picture
        gap = picture.index - previous.index if previous else 0
        direction = context.direction or (gap if abs(gap) == 1 else 0)
        moved_on = gap * direction == 1 or (context.follows and gap * direction > 0)
        self._recorder.collect(wait=not (context.follows and moved_on))
        step = Step(picture, context, scene, previous if moved_on else None, direction)
        if self._banks.keys() - (keys := {tracked.key for tracked in step.present}):
            self._banks = {key: bank for key, bank in self._banks.items() if key in keys}
            self._recorder.keep_only(keys)
        return step

    def _bank(self, tracked: TrackedObject) -> Bank:
        if tracked.key not in self._banks:
            free = set(range(len(self._banks) + 1)) - {bank.number for bank in self._banks.values()}
            self._banks[tracked.key] = Bank(min(free), self._bank_size)
        return self._banks[tracked.key]

    def _scores(self, step: Step, rgba: Array, allocate: Allocate) -> Scores | None:
        """Returns a channel for each object that has a mask here."""
        shown: dict[TrackedObject, HostArray | None] = {}
        for tracked in step.present:
            if tracked.drawn_on(step.frame):
                shown[tracked] = _EMPTY
            elif (mask := self._kept_mask(step, tracked)) or step.is_covered(tracked):
                shown[tracked] = mask.logits() if mask else None
        if not shown:  # with no layer at all, a cut-out would show the whole picture
            absent = (tracked for tracked in step.scene.objects if step.frame in tracked.absent)
            shown = dict.fromkeys(islice(absent, 1), _EMPTY)
        if not shown:
            return None
        sides = [len(logits) for logits in shown.values() if logits is not None]
        # Masks that were stored at another size come out as they are, unless that would shrink one.
        side = max(sides if len(sides) == len(shown) else [*sides, self._cells])
        if len(sides) < len(shown):
            self._capacity.reserve(len(step.present))
        channels = allocate(_LAYER, (len(shown) + 1, side, side), np.float16)
        self._space.zero(channels[0])  # the background, which a logit must beat
        due = []
        for number, (tracked, logits) in enumerate(shown.items(), 1):
            if logits is None:
                due.append((tracked, channels[number]))
            else:
                self._space.write(channels[number], resized(logits, side))
                step.kept_logits.append(logits)
        if due:
            self._track(step, rgba, due)
        return scores_of(channels, shown, step.frame)

    def _track(self, step: Step, rgba: Array, due: list[tuple[TrackedObject, Array]]) -> None:
        network = self._network
        if (backend := self._space.backend).slices:  # cancelling later would corrupt the banks
            with backend.cancellable(step.context.is_cancelled):
                network.encode(step.picture, rgba)
        updates = [update for tracked, _ in due for update in self._bank_updates(step, tracked)]
        # In this order each picture is encoded once, and the step's own comes last.
        updates.sort(key=lambda update: (update[0] is step.picture, update[0].index))
        for picture, apply in updates:
            pixels = picture if isinstance(picture, Picture) else picture.fetch()
            network.encode(pixels, rgba if pixels is step.picture else None)
            apply()
        with network.timing_frame():
            network.encode(step.picture, rgba)
            with self._space.stage("tracking"):
                self._track_objects(step, due)

    def _kept_mask(self, step: Step, tracked: TrackedObject) -> Mask | None:
        """Returns the stored mask, unless the frame is to be tracked again.

        A seek or a step back shows what is there. Playback replaces what it can improve.
        """
        scene, frame = step.scene, step.frame
        if step.context.fills_gaps and not step.context.annotations.keeps_masks:
            return None if self._is_gap(step, tracked) else step.unedited_mask(tracked, frame)
        mask = step.unedited_mask(tracked, frame)
        if mask is None or step.context.annotations.keeps_masks or frame in tracked.kept:
            return mask
        origin, direction = mask.origin, step.context.direction or max(step.direction, 0)
        if scene.has_edit_behind(tracked, frame, origin.serial, direction):
            return None
        retraces = direction or step.direction == origin.direction
        if direction < 0 < origin.direction or (
            retraces and mask.is_outdated(scene, tracked, frame)
        ):
            return None
        if origin.is_guess and step.previous:
            self._recorder.collect(wait=True)
            before = step.mask(tracked, at := step.previous.index)
            if at in tracked.given:
                return None
            if before and not (before.origin.is_guess or before.is_outdated(scene, tracked, at)):
                return None
        return mask

    def _is_gap(self, step: Step, tracked: TrackedObject) -> bool:
        """Returns whether a pass that fills gaps is to track the object on this frame."""
        if not step.is_covered(tracked) or step.is_up_to_date(tracked, step.frame):
            return False
        if step.previous:
            before, bank = step.previous.index, self._banks.get(tracked.key)
            if (bank and bank.has_followed_to(before)) or step.is_up_to_date(tracked, before):
                return True
        # With nothing sound leading up to it, a new guess would be no better than an old one.
        mask = step.mask(tracked, step.frame)
        is_guess = mask and mask.origin.is_guess
        is_guess = is_guess and not tracked.starts_afresh_after(step.frame - step.direction)
        return not (mask and is_guess) or mask.is_outdated(step.scene, tracked, step.frame)

    def _bank_updates(self, step: Step, tracked: TrackedObject) -> list[_BankUpdate]:
        """Returns what must be added to the object's bank before this frame can be tracked."""
        if tracked.has_anchor_on(step.frame):
            return []
        bank, direction, previous = self._bank(tracked), step.direction_for(tracked), step.previous
        updates: list[_BankUpdate] = [
            (anchor.picture, partial(self._encode_anchor, step, tracked, anchor))
            for anchor in step.anchors(tracked)
            if not bank.has_anchor(anchor)
        ]
        came_from = previous.index if previous else None
        if bank.move_to(step.scene, tracked, step.frame, direction, came_from):
            return updates
        self._recorder.collect(wait=True)
        if previous and previous.index in tracked.given:
            return updates
        mask = step.mask(tracked, previous.index) if previous else None
        if previous and mask and not mask.is_outdated(step.scene, tracked, previous.index):
            if not tracked.has_anchor_on(previous.index):
                bank.is_guess = mask.origin.is_guess and previous.index not in tracked.kept
                updates.append((previous, partial(self._encode_mask, step, bank, mask)))
        elif step.frame in tracked.prompts and (mask := step.mask(tracked, step.frame)):
            # With nothing leading up to it, a correction amends the mask that the user saw.
            updates.append((step.picture, partial(self._encode_mask, step, bank, mask)))
        return updates

    def _encode_anchor(self, step: Step, tracked: TrackedObject, anchor: Prompt) -> None:
        slots = self._bank(tracked).add_anchor(anchor, keep=step.anchors(tracked))
        if anchor.mask:
            self._network.encode_drawn(anchor, slots)
            return
        self._network.segment([ObjectQuery(anchor, slots=slots)])
        frame = anchor.picture.index
        # Another backend would give a slightly different mask than the one that the user saw.
        if frame == step.frame or not step.unedited_mask(tracked, frame):
            entry = step.entry(tracked, frame, Origin(step.scene.serial, 0))
            self._recorder.add([entry], self._fetch_masks(1))

    def _encode_mask(self, step: Step, bank: Bank, mask: Mask) -> None:
        self._network.encode_mask(mask, bank.add_previous(step.scene.serial))

    def _track_objects(self, step: Step, due: list[tuple[TrackedObject, Array]]) -> None:
        network, tracking = self._network, []
        for tracked, layer in due:
            if step.frame not in tracked.prompts:
                tracking.append((tracked, layer))
                continue
            if tracked.has_anchor_on(step.frame):
                self._encode_anchor(step, tracked, tracked.prompts[step.frame])
            else:
                self._correct(step, tracked)
            self._show(0, layer)
        for first in range(0, len(tracking), network.max_batch):
            batch = tracking[first : first + network.max_batch]
            plans = [self._query_for(step, tracked) for tracked, _ in batch]
            network.segment([query for query, _ in plans])
            for number, (_, layer) in enumerate(batch):
                self._show(number, layer)
            self._recorder.add([entry for _, entry in plans], self._fetch_tracked(len(batch)))

    def _correct(self, step: Step, tracked: TrackedObject) -> None:
        """Tracks the object with its clicks, and with the frame's mask as a further prompt."""
        query, entry = self._query_for(step, tracked)
        self._recorder.collect(wait=True)
        if mask := step.mask(tracked, step.frame):
            previous = mask.logits(self._cells)
        else:
            self._network.segment([replace(query, prompt=None)])
            (previous,) = self._space.fetch([self._network.shown[0]]).take()
        self._network.segment([replace(query, previous_logits=previous)])
        self._recorder.add([entry], self._fetch_tracked(1))

    def _show(self, number: int, layer: Array) -> None:
        """Copies the logits of one of the last queries into a channel."""
        shown, side = self._network.shown[number], layer.shape[0]
        if side == self._cells:
            self._space.copy(layer, shown)
        else:
            self._space.write(layer, resized(self._space.fetch([shown]).take()[0], side))

    def _query_for(self, step: Step, tracked: TrackedObject) -> tuple[ObjectQuery, Entry]:
        bank, prompt = self._bank(tracked), tracked.prompts.get(step.frame)
        selection = bank.select(step.anchors(tracked), step.context.length)
        query = ObjectQuery(prompt, selection, bank.add_recent(step.scene.serial))
        bank.is_guess &= prompt is None
        origin = Origin(step.scene.serial, step.direction_for(tracked), bank.is_guess)
        return query, step.entry(tracked, step.frame, origin)

    def _fetch_masks(self, count: int, *more: Array) -> PendingReadback:
        network = self._network
        return self._space.fetch([network.shown[:count], network.mask_stats[:count], *more])

    def _fetch_tracked(self, count: int) -> PendingReadback:
        """Fetches tracked masks, and tells the meter how many had exact attention."""
        if not self.info.is_focused:
            self._space.meter.count_attention(count, count)
            return self._fetch_masks(count)
        readback = self._fetch_masks(count, self._network.was_exact[:count])

        def take() -> list[HostArray]:
            *masks, was_exact = readback.take()
            self._space.meter.count_attention(sum(was_exact.tolist()), count)
            return masks

        return PendingReadback(readback.arrived, take)

    def masks_for(self, picture: Picture, rgba: Any, prompts: Sequence[Prompt]) -> list[Mask]:
        with self._explaining_errors():
            self._network.encode(picture, rgba)
            readbacks, size = [], self._network.max_batch
            for batch in (prompts[first : first + size] for first in range(0, len(prompts), size)):
                self._network.segment(list(map(ObjectQuery, batch)))
                readbacks.append(self._fetch_masks(len(batch)))
            found = (pair for each in readbacks for pair in zip(*each.take(), strict=True))
            return [Mask.of(logits, stats, Origin(0, 0)) for logits, stats in found]

    def _find_objects(self, search: Search, step: Step, rgba: Array) -> None:
        self.flush()
        taken = np.zeros((self._cells, self._cells), bool)
        for tracked in step.present:
            taken |= object_cells(step.context.annotations, tracked, step.frame, self._cells)
        grid = FINE_GRID if self._space.is_gpu else COARSE_GRID
        find_objects(search, step.picture, grid, partial(self.masks_for, step.picture, rgba), taken)

    def _preview(self, hover: Prompt, rgba: Array, allocate: Allocate) -> Array:
        layer: Array = allocate(PREVIEW, (self._cells, self._cells), np.float16)
        self._network.encode(hover.fetch_picture(), rgba)
        with self._space.stage("preview"):
            self._network.segment([ObjectQuery(hover)])
            self._show(0, layer)
        return layer
