"""Packs what changes between runs into device memory, so that one CUDA graph serves every run."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.stream import Argument
from maskscope.models.nn.program import Program
from maskscope.models.sam2.bank import ANCHORS, BankSize, BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.network import CANDIDATES, ObjectQuery

_KERNELS = Path(__file__).with_name("objects.cu")
_NO_MEMORIES, _NO_SLOTS = MemorySelection([], [], is_full=False), BankSlots(0, None)


def macros(weights: Checkpoint) -> dict[str, int]:
    """Returns the macros that objects.cu is compiled with."""
    shape = BankSize.of(weights)
    return {
        "WIDTH": weights.width,
        "NARROW": weights.memory_width,
        "MEMORIES": ANCHORS + shape.memories,
        "POINTERS": ANCHORS + shape.pointers,
    }


class KernelParameters:
    """Packs queries as the `Parameters` of objects.cu."""

    def __init__(self, weights: Checkpoint) -> None:
        self._memories, self._pointers = (macros(weights)[n] for n in ("MEMORIES", "POINTERS"))
        self._layout = struct.Struct(
            f"{5 + 2 * self._memories + self._pointers}i{self._pointers + CANDIDATES + 1}f"
        )
        self.size = self._layout.size

    def pack(self, queries: Sequence[ObjectQuery]) -> HostArray:
        return np.frombuffer(b"".join(map(self._pack_query, queries)), np.uint8)

    def _pack_query(self, query: ObjectQuery) -> bytes:
        selection, slots = query.selection or _NO_MEMORIES, query.slots or _NO_SLOTS
        return self._layout.pack(
            *(len(selection.memories), len(selection.pointers)),
            *(slots.memory, -1 if slots.pointer is None else slots.pointer),
            query.prompt is not None,
            *_slots_then_ages(selection.memories, self._memories),
            *_slots_then_ages(selection.pointers, self._pointers),
            *query.rule.tolist(),
        )


def _slots_then_ages(pairs: Sequence[tuple[int, float]], capacity: int) -> tuple[float, ...]:
    slots, ages = zip(*pairs, *[(0, 0)] * (capacity - len(pairs)), strict=True)
    return slots + ages


class Batch:
    """Describes the batch of objects that a graph is recorded for."""

    def __init__(self, p: Program[Checkpoint], parameters: DeviceArray, side: int) -> None:
        self.parameters, self.size = parameters, parameters.shape[0]
        self.side, self.tokens = side, side * side
        self.macros = macros(p.weights)
        self._program = p

    def launch(self, kernel: str, threads: int, *arguments: Argument) -> None:
        """Launches a kernel of objects.cu with `threads` for each object."""
        self._program.launch_untiled(
            kernel, threads, *arguments, file=_KERNELS, defines=self.macros, objects=self.size
        )
