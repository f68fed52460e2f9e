"""Runs the ONNX graphs, which are connected through arrays with fixed addresses."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.models.backends.backend import Session
from maskscope.models.backends.slicing import open_session
from maskscope.models.nn.workspace import Workspace
from maskscope.models.preprocessing.input_spec import IMAGENET, InputSpec, Layout
from maskscope.models.sam2 import holes, mask_prompts
from maskscope.models.sam2.bank import ANCHORS, BankSize, BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.focus import Focus, TokenGroups
from maskscope.models.sam2.graphs import focused_attention
from maskscope.models.sam2.graphs.stages import STAGES, model_of
from maskscope.models.sam2.network import STRIDE, ObjectQuery
from maskscope.models.sam2.tokens import MAX_TOKENS, PromptEncoder
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import Point, Prompt

_REPLAYED_POINTS = 8  # each count is a CUDA graph of its own
_FOCUSED = "focused-attention"
_WIRING = {
    "encoder": ("image", "features no_memory fine finest"),
    "attention": ("features pointers", "conditioned"),
    _FOCUSED: ("features pointers", "conditioned"),
    "decoder": ("conditioned fine finest mask rule", "logits pointer stats shown"),
    "memory": ("features logits drawn stats binarise", "memory"),
}


def outputs_of(stage: str) -> list[str]:
    return _WIRING[stage][1].split()


@dataclass(frozen=True)
class _BankArrays:
    memories: Array
    pointers: Array
    foci: dict[int, Focus] = field(default_factory=dict)  # for each memory, if attention is focused


class GraphNetwork:
    """Runs SAM 2.1 in float32, one object at a time. Each graph reads the earlier ones' outputs."""

    max_batch = 1
    first_inputs: dict[str, dict[str, HostArray]] | None = None  # if set, records them by stage

    def __init__(
        self, weights: Checkpoint, size: int, space: Workspace, is_focused: bool = False
    ) -> None:
        self._shape = shape = BankSize.of(weights)
        self._cells = cells = size // 4
        self._space, self._is_focused = space, is_focused
        self._prompts, self._masks = PromptEncoder(weights, size), mask_prompts.MaskEncoder(weights)
        dtype = np.dtype(np.float32)
        self._input = space.picture_input(
            InputSpec("image", Layout.NCHW, (size, size), dtype), IMAGENET
        )
        count, width, memory_width = (size // STRIDE) ** 2, weights.width, weights.memory_width
        self._pieces = width // memory_width  # the tokens of an object pointer
        self._ungrouped = TokenGroups.of(np.ones((size // STRIDE,) * 2, bool))
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "features": ((count, width), dtype),
            "no_memory": ((count, width), dtype),
            "conditioned": ((count, width), dtype),
            "fine": ((count, 4, width // 4), dtype),
            "finest": ((count, 16, width // 8), dtype),
            "prompt": ((MAX_TOKENS, width), dtype),
            "mask": ((count, self._masks.width + 1), dtype),
            "drawn": ((size, size), dtype),
            "rule": ((5,), dtype),
            "logits": ((cells, cells), dtype),
            "pointer": ((1, width), dtype),
            "binarise": ((1,), dtype),
            "memory": ((count, memory_width), dtype),
            "memories": ((ANCHORS + shape.memories, count, memory_width), dtype),
            "memory_ages": ((ANCHORS + shape.memories,), np.int32),
            "pointers": ((shape.pointer_slots, width), dtype),
            "pointer_slots": ((ANCHORS + shape.pointers,), np.int32),
            "pointer_ages": ((ANCHORS + shape.pointers,), dtype),
            "was_exact": ((1,), np.int32),
        }
        if is_focused:
            largest = self._ungrouped_feed(ANCHORS + shape.memories, ANCHORS + shape.pointers)
            layout |= {name: (array.shape, array.dtype) for name, array in largest.items()}
        self._arrays = arrays = {name: space.array(*kind) for name, kind in layout.items()}
        self.shown = space.array((1, cells, cells), np.float16)
        self.mask_stats, self.was_exact = space.array((1, 3), dtype), arrays["was_exact"]
        arrays |= {"image": self._input.tensor, "shown": self.shown[0], "stats": self.mask_stats[0]}
        space.zero(arrays["mask"])
        space.zero(arrays["drawn"])
        self._banks: list[_BankArrays] = []
        self.add_bank()
        self._encoded: Picture | None = None
        self._conditioned_on: MemorySelection | None = None  # what `conditioned` comes from
        stages = [stage for stage in STAGES if is_focused or stage != _FOCUSED]
        self._graphs = {stage: self._open(weights, stage, size) for stage in stages}

    def _ungrouped_feed(self, memories: int, pointers: int) -> dict[str, HostArray]:
        groups = self._ungrouped
        return focused_attention.feed(groups, [groups] * memories, pointers * self._pieces)

    def _open(self, weights: Checkpoint, stage: str, size: int) -> Session:
        """Opens a stage's session, which is timed on its slowest input: a full memory bank."""
        memories, pointers = 1 + self._shape.memories, 1 + self._shape.pointers
        lengths = {name: self._arrays[name].shape[0] for name in _WIRING[stage][0].split()}
        if stage in ("attention", _FOCUSED):
            lengths |= {"memories": memories, "memory_ages": memories}
            lengths |= {"pointer_slots": pointers, "pointer_ages": pointers}
        lengths |= {"prompt": _REPLAYED_POINTS} if stage == "decoder" else {}
        feed = self._ungrouped_feed(memories, pointers) if stage == _FOCUSED else {}
        for name, length in lengths.items():
            array = self._arrays[name]
            feed[name] = np.zeros((length, *array.shape[1:]), array.dtype)
        backend = self._space.backend
        return open_session(backend, model_of(weights, stage, size, backend), feed)

    def _run(self, stage: str, graph_key: Hashable | None, **more: Array) -> None:
        inputs, outputs = ({n: self._arrays[n] for n in names.split()} for names in _WIRING[stage])
        if self.first_inputs is not None and stage not in self.first_inputs:
            self.first_inputs[stage] = {name: np.array(a) for name, a in (inputs | more).items()}
        self._graphs[stage].run(inputs | more, outputs, graph_key)

    def _set(self, name: str, values: Any) -> Array:
        """Writes `values` to the start of the named array, and returns that part."""
        array = self._arrays[name]
        host = np.array(values, array.dtype)
        self._space.write(array[: len(host)], host)
        return array[: len(host)]

    @contextmanager
    def _holding(self, name: str, values: HostArray) -> Iterator[None]:
        """Fills an array that is zero at all other times."""
        self._set(name, values)
        try:
            yield
        finally:
            self._space.zero(self._arrays[name])

    def add_bank(self) -> None:
        shape = self._shape.memory_slots, *self._arrays["memory"].shape
        memories = self._space.array(shape, np.float32)
        pointers = self._space.array(self._arrays["pointers"].shape, np.float32)
        self._banks.append(_BankArrays(memories, pointers))

    def timing_frame(self) -> AbstractContextManager[None]:
        """Does nothing, because each session was timed when it was opened."""
        return nullcontext()

    def warm_up(self) -> None:
        if not self._space.is_gpu:  # only CUDA has graphs to capture
            return
        blank = Picture((np.zeros((1, 1, 4), np.uint8),))
        self.encode(blank)
        for points in range(1, _REPLAYED_POINTS + 1):
            self.segment(
                [ObjectQuery(Prompt(blank, (Point(0, 0),) * points), slots=BankSlots(0, 0))]
            )
        for memories, pointers in ((1, 1), (1 + self._shape.memories, 1 + self._shape.pointers)):
            self._condition_on_memory(
                MemorySelection([(0, 0)] * memories, [(0, 1)] * pointers, memories > 1)
            )

    def encode(self, picture: Picture, rgba: Array | None = None) -> None:
        if picture is not self._encoded:
            self._encoded = self._conditioned_on = None
            self._input.load(picture, rgba)
            with self._space.stage("encoder"):
                self._run("encoder", ())
            self._encoded = picture

    def segment(self, queries: Sequence[ObjectQuery]) -> None:
        (query,) = queries
        self._condition_on_memory(query.selection)
        previous = query.previous_logits
        self._decode(query, None if previous is None else self._masks.of_logits(previous))
        has_holes = holes.largest_hole(self._cells) > 0
        shown = self._space.fetch([self.shown[0]]) if has_holes else None
        if query.slots:
            before = self._focus_before(query.selection)
            self._encode_memory(query.slots, before, binarise=query.prompt is not None)
        if shown:  # ONNX has no operator for connected parts
            self._space.write(self.shown[0], holes.filled(*shown.take()))

    def _decode(self, query: ObjectQuery, mask: HostArray | None) -> None:
        assert self._encoded is not None
        tokens = self._prompts.tokens(query.prompt, self._encoded.size)
        is_replayed = not query.prompt or len(query.prompt.points) <= _REPLAYED_POINTS
        self._set("rule", query.rule)
        key, prompt = len(tokens) if is_replayed else None, self._set("prompt", tokens)
        if mask is not None:
            mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        with nullcontext() if mask is None else self._holding("mask", mask):
            self._run("decoder", key, prompt=prompt)

    def encode_drawn(self, prompt: Prompt, slots: BankSlots) -> None:
        assert prompt.mask is not None
        inside = mask_prompts.at_input_size(prompt.mask, 4 * self._cells)
        self._conditioned_on = None
        self._space.copy(self._arrays["conditioned"], self._arrays["features"])
        self._decode(ObjectQuery(prompt), self._masks.of_mask(inside))
        self._set("logits", mask_prompts.drawn_logits(inside))
        self._set("stats", mask_prompts.DRAWN_STATS)
        with self._holding("drawn", (inside - 0.5) * 4 * mask_prompts.DRAWN_LOGIT):
            self._encode_memory(slots, None, binarise=True)

    def encode_mask(self, mask: Mask, slots: BankSlots) -> None:
        self._set("logits", mask.logits(self._cells))
        self._set("stats", mask.stats)
        self._encode_memory(slots, None, binarise=False)

    def _focus_before(self, selection: MemorySelection | None) -> Focus | None:
        if not self._is_focused or selection is None or selection.previous is None:
            return None
        return self._banks[selection.bank].foci[selection.previous]

    def _condition_on_memory(self, selection: MemorySelection | None) -> None:
        if selection and selection == self._conditioned_on:  # a correction reuses the attention
            return
        self._conditioned_on = None
        if selection is None:
            self._space.copy(self._arrays["conditioned"], self._arrays["no_memory"])
            return
        inputs, before = self._gather(selection), self._focus_before(selection)
        is_exact = before is None or before.exact_frames > 0
        if before is None or is_exact:
            lengths = len(selection.memories), len(selection.pointers)
            self._run("attention", lengths if selection.is_full else None, **inputs)
        else:
            foci = self._banks[selection.bank].foci
            keys = [foci[slot].keys if age else self._ungrouped for slot, age in selection.memories]
            queries = self._ungrouped if selection.follows_gap else before.queries
            feed = focused_attention.feed(queries, keys, len(selection.pointers) * self._pieces)
            self._run(_FOCUSED, None, **inputs, **{n: self._set(n, a) for n, a in feed.items()})
        if self._is_focused:
            self._set("was_exact", [is_exact])
        self._conditioned_on = selection

    def _gather(self, selection: MemorySelection) -> dict[str, Array]:
        """Copies from an object's bank into the attention's inputs, which never move."""
        bank, arrays = self._banks[selection.bank], self._arrays
        for number, (slot, _) in enumerate(selection.memories):
            self._space.copy(arrays["memories"][number], bank.memories[slot])
        self._space.copy(arrays["pointers"], bank.pointers)
        return {
            "memories": arrays["memories"][: len(selection.memories)],
            "memory_ages": self._set("memory_ages", [age for _, age in selection.memories]),
            "pointer_slots": self._set("pointer_slots", [slot for slot, _ in selection.pointers]),
            "pointer_ages": self._set("pointer_ages", [age for _, age in selection.pointers]),
        }

    def _encode_memory(self, slots: BankSlots, before: Focus | None, binarise: bool) -> None:
        arrays, bank = self._arrays, self._banks[slots.bank]
        if self._conditioned_on and self._conditioned_on.includes(slots):
            self._conditioned_on = None
        # The groups decide the next run's shapes, so on CUDA too the host needs the mask.
        mask = self._space.fetch([arrays["logits"], arrays["stats"]]) if self._is_focused else None
        self._set("binarise", [binarise])
        self._run("memory", ())
        self._space.copy(bank.memories[slots.memory], arrays["memory"])
        if slots.pointer is not None:
            self._space.copy(bank.pointers[slots.pointer], arrays["pointer"][0])
        if mask:
            logits, stats = mask.take()
            bank.foci[slots.memory] = Focus.of(logits, stats, before)
