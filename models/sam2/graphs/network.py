"""Runs the four ONNX graphs, which are connected through arrays with fixed addresses."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.models.backends.backend import OnnxModel, Session
from maskscope.models.backends.slicing import open_session
from maskscope.models.nn.workspace import Workspace
from maskscope.models.preprocessing.input_spec import IMAGENET, InputSpec, Layout
from maskscope.models.sam2.bank import ANCHORS, BankSize, BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.graphs.stages import STAGES, model_of
from maskscope.models.sam2.network import STRIDE, ObjectQuery
from maskscope.models.sam2.tokens import MAX_TOKENS, PromptEncoder
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import MAX_OBJECTS, Point, Prompt

_REPLAYED_POINTS = 8  # each count is a CUDA graph of its own
_WIRING = {
    "encoder": ("image", "features no_memory fine finest"),
    "attention": ("features memories pointers", "conditioned"),
    "decoder": ("conditioned fine finest rule", "logits pointer stats shown"),
    "memory": ("features logits stats binarise", "memory"),
}


def outputs_of(stage: str) -> list[str]:
    return _WIRING[stage][1].split()


class GraphNetwork:
    """Runs SAM 2.1 in float32, one object at a time. Each graph reads the earlier ones' outputs."""

    max_batch = 1
    first_inputs: dict[str, dict[str, HostArray]] | None = None  # if set, records them by stage

    def __init__(self, weights: Checkpoint, size: int, space: Workspace) -> None:
        self._shape = shape = BankSize.of(weights)
        self._cells = cells = size // 4
        self._space = space
        self._prompts = PromptEncoder(weights, size)
        dtype = np.dtype(np.float32)
        self._input = space.picture_input(
            InputSpec("image", Layout.NCHW, (size, size), dtype), IMAGENET
        )
        count, width, memory_width = (size // STRIDE) ** 2, weights.width, weights.memory_width
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "features": ((count, width), dtype),
            "no_memory": ((count, width), dtype),
            "conditioned": ((count, width), dtype),
            "fine": ((count, 4, width // 4), dtype),
            "finest": ((count, 16, width // 8), dtype),
            "prompt": ((MAX_TOKENS, width), dtype),
            "rule": ((5,), dtype),
            "logits": ((cells, cells), dtype),
            "pointer": ((1, width), dtype),
            "binarise": ((1,), dtype),
            "memory": ((count, memory_width), dtype),
            "memories": ((MAX_OBJECTS * shape.memory_slots, count, memory_width), dtype),
            "memory_slots": ((ANCHORS + shape.memories,), np.int32),
            "memory_ages": ((ANCHORS + shape.memories,), np.int32),
            "pointers": ((MAX_OBJECTS * shape.pointer_slots, width), dtype),
            "pointer_slots": ((ANCHORS + shape.pointers,), np.int32),
            "pointer_ages": ((ANCHORS + shape.pointers,), dtype),
        }
        self._arrays = arrays = {name: space.array(*kind) for name, kind in layout.items()}
        self.shown = space.array((1, cells, cells), np.float16)
        self.mask_stats = space.array((1, 3), dtype)
        arrays |= {"image": self._input.tensor, "shown": self.shown[0], "stats": self.mask_stats[0]}
        self._encoded: Picture | None = None
        self._conditioned_on: MemorySelection | None = None  # what `conditioned` comes from
        self._graphs = {
            stage: self._open(stage, model_of(weights, stage, size, space.backend))
            for stage in STAGES
        }

    def _open(self, stage: str, model: OnnxModel) -> Session:
        """Opens a stage's session, which is timed on its slowest input: a full memory bank."""
        memories, pointers = 1 + self._shape.memories, 1 + self._shape.pointers
        lengths = {"memories": 1, "pointers": 1}
        if stage == "attention":
            lengths |= {"memory_slots": memories, "memory_ages": memories}
            lengths |= {"pointer_slots": pointers, "pointer_ages": pointers}
        lengths |= {"prompt": _REPLAYED_POINTS} if stage == "decoder" else {}
        extra = [name for name in lengths if name not in ("memories", "pointers")]
        feed = {}
        for name in (*_WIRING[stage][0].split(), *extra):
            array = self._arrays[name]
            feed[name] = np.zeros(
                (lengths.get(name, array.shape[0]), *array.shape[1:]), array.dtype
            )
        return open_session(self._space.backend, model, feed)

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
        assert self._encoded is not None
        tokens = self._prompts.tokens(query.prompt, self._encoded.size)
        is_replayed = not query.prompt or len(query.prompt.points) <= _REPLAYED_POINTS
        self._set("rule", query.rule)
        self._run(
            "decoder", len(tokens) if is_replayed else None, prompt=self._set("prompt", tokens)
        )
        if query.slots:
            self._encode_memory(query.slots, binarise=query.prompt is not None)

    def encode_mask(self, mask: Mask, slots: BankSlots) -> None:
        self._set("logits", mask.logits(self._cells))
        self._set("stats", mask.stats)
        self._encode_memory(slots, binarise=False)

    def _condition_on_memory(self, selection: MemorySelection | None) -> None:
        if (
            selection and selection == self._conditioned_on
        ):  # a correction reuses the frame's attention
            return
        self._conditioned_on = None
        if selection is None:
            self._space.copy(self._arrays["conditioned"], self._arrays["no_memory"])
            return
        memories, pointers, more = selection.memories, selection.pointers, {}
        slots, bank = [slot for slot, _ in memories], self._arrays["memories"]
        if isinstance(bank, np.ndarray):  # WebGPU would be sent every object's bank
            slots, more = list(range(len(slots))), {"memories": bank[slots]}
        self._run(
            "attention",
            (len(memories), len(pointers)) if selection.is_full else None,
            memory_slots=self._set("memory_slots", slots),
            memory_ages=self._set("memory_ages", [age for _, age in memories]),
            pointer_slots=self._set("pointer_slots", [slot for slot, _ in pointers]),
            pointer_ages=self._set("pointer_ages", [age for _, age in pointers]),
            **more,
        )
        self._conditioned_on = selection

    def _encode_memory(self, slots: BankSlots, binarise: bool) -> None:
        arrays = self._arrays
        if self._conditioned_on and self._conditioned_on.includes(slots):
            self._conditioned_on = None
        self._set("binarise", [binarise])
        self._run("memory", ())
        self._space.copy(arrays["memories"][slots.memory], arrays["memory"])
        if slots.pointer is not None:
            self._space.copy(arrays["pointers"][slots.pointer], arrays["pointer"][0])
