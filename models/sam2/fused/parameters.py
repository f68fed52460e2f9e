"""Packs what changes between runs into device memory, so that one CUDA graph serves every run."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.stream import Argument
from maskscope.models.nn.program import Program
from maskscope.models.sam2 import focus
from maskscope.models.sam2.bank import ANCHORS, BankSize, BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.network import CANDIDATES, ObjectQuery

OBJECTS, BANK = (Path(__file__).with_name(name) for name in ("objects.cu", "bank.cu"))
_MAX_TOKENS = 64 * 64
FOCUS_INTS = 3 + focus.KEPT_AREAS + 3 * _MAX_TOKENS  # the size of `Focus` in objects.cuh
_NO_MEMORIES, _NO_SLOTS = MemorySelection([], [], is_full=False), BankSlots(0, None)


class BankTensors(NamedTuple):
    """Holds one object's memory bank."""

    memories: DeviceArray
    pointers: DeviceArray
    foci: DeviceArray | None  # if attention is focused


def macros(weights: Checkpoint) -> dict[str, int]:
    """Returns the macros that objects.cu and bank.cu are compiled with."""
    shape = BankSize.of(weights)
    return {
        "WIDTH": weights.width,
        "NARROW": weights.memory_width,
        "MEMORIES": ANCHORS + shape.memories,
        "POINTERS": ANCHORS + shape.pointers,
        "MAX_TOKENS": _MAX_TOKENS,
        "FOCUS_INTS": FOCUS_INTS,
        "KEY_REACH": focus.KEY_REACH,
        "QUERY_REACH": focus.QUERY_REACH,
        "EXACT_FRAMES": focus.EXACT_FRAMES,
        "KEPT_AREAS": focus.KEPT_AREAS,
        "MIN_OBJECT_SCORE": focus.MIN_OBJECT_SCORE,
        "MIN_IOU_PERCENT": focus.MIN_IOU_PERCENT,
        "MIN_AREA_PERCENT": focus.MIN_AREA_PERCENT,
    }


class KernelParameters:
    """Packs queries as the `Parameters` of objects.cuh."""

    def __init__(self, weights: Checkpoint, banks: Sequence[BankTensors]) -> None:
        self._memories, self._pointers = (macros(weights)[n] for n in ("MEMORIES", "POINTERS"))
        self._layout = struct.Struct(
            f"3q{8 + 2 * self._memories + self._pointers}i{self._pointers + CANDIDATES + 1}f0q"
        )
        self._banks, self.size = banks, self._layout.size

    def pack(self, queries: Sequence[ObjectQuery]) -> HostArray:
        return np.frombuffer(b"".join(map(self._pack_query, queries)), np.uint8)

    def _pack_query(self, query: ObjectQuery) -> bytes:
        selection, slots = query.selection or _NO_MEMORIES, query.slots or _NO_SLOTS
        is_drawn = bool(query.prompt and query.prompt.mask)
        return self._layout.pack(
            *(tensor.address if tensor else 0 for tensor in self._banks[slots.bank]),
            *(len(selection.memories), len(selection.pointers), slots.memory),
            *(-1 if slot is None else slot for slot in (slots.pointer, selection.previous)),
            *(selection.follows_gap, query.prompt is not None, is_drawn),
            *_slots_then_ages(selection.memories, self._memories),
            *_slots_then_ages(selection.pointers, self._pointers),
            *query.rule.tolist(),
        )


def _slots_then_ages(pairs: Sequence[tuple[int, float]], capacity: int) -> tuple[float, ...]:
    slots, ages = zip(*pairs, *[(0, 0)] * (capacity - len(pairs)), strict=True)
    return slots + ages


class Batch:
    """Describes the batch of objects that a graph is recorded for."""

    def __init__(
        self, p: Program[Checkpoint], parameters: DeviceArray, side: int, is_focused: bool
    ) -> None:
        self.parameters, self.size = parameters, parameters.shape[0]
        self.side, self.tokens, self.is_focused = side, side * side, is_focused
        self.macros = macros(p.weights)
        self._program = p

    def launch(self, kernel: str, threads: int, *arguments: Argument, file: Path = OBJECTS) -> None:
        """Launches a kernel with `threads` for each object."""
        self._program.launch_untiled(
            kernel, threads, *arguments, file=file, defines=self.macros, objects=self.size
        )
