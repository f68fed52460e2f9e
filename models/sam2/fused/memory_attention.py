"""Records the memory attention, which conditions a frame's features on each object's memory bank.

A memory's keys change with its age, so they are projected anew on every frame. That takes one
pass over them, as reading them from a cache would.
"""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, aligned
from maskscope.models.nn.program import Activation, Program, split
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.parameters import Batch
from maskscope.models.sam2.positions import frequencies, sine_table

_NO_MASK = "prompt_encoder.no_mask_embed.weight"  # which the decoder would add first
_MAX_TILE_ROWS = 128  # no tile of keys may span two objects


@dataclass(frozen=True)
class BankTensors:
    """Holds the memory bank's tensors for all objects."""

    memories: DeviceArray
    pointers: DeviceArray


@dataclass(frozen=True)
class _GatheredMemory:
    values: DeviceArray
    with_positions: DeviceArray
    rotary_rows: DeviceArray
    counts: DeviceArray


def skip_memory(p: Program[Checkpoint], features: DeviceArray, out: DeviceArray) -> None:
    """Records the step that replaces the memory attention for an object without memories."""
    p.take(features, add=p.constants.of(layers.summed, "no_memory_embedding", _NO_MASK), out=out)


def condition_on_memory(
    p: Program[Checkpoint],
    batch: Batch,
    slots: BankTensors,
    features: DeviceArray,
    out: DeviceArray,
) -> None:
    """Records the memory attention. All objects share one `x` until the first cross-attention."""
    constants, memory = p.constants, _gather_memory(p, batch, slots)
    rotations = constants.of(_rotations, batch.side)
    token_rotations = rotations[: batch.tokens]
    x = p.take(features, add=constants.of(_sines, batch.side, p.weights.width, 0.1))
    for number in range(p.weights.config["memory_attention_num_layers"]):
        name = f"memory_attention.layers.{number}"
        self_attention, cross = f"{name}.self_attn", f"{name}.cross_attn_image"

        normed = p.norm(x, f"{name}.layer_norm1")
        both = constants.layer(
            layers.joined, f"{self_attention}.q_proj", f"{self_attention}.k_proj"
        )
        queries, keys = split(p.linear(normed, both, rotary=token_rotations), 2)
        mixed = p.attend(queries, keys, normed, groups=batch.size if number else 1)
        x = p.linear(
            mixed, constants.layer(weight_folding.values_and_output, self_attention), add=x
        )

        mixed = p.attend(
            p.linear(p.norm(x, f"{name}.layer_norm2"), f"{cross}.q_proj", rotary=token_rotations),
            p.linear(
                memory.with_positions,
                f"{cross}.k_proj",
                rotary=rotations,
                indices=memory.rotary_rows,
            ),
            memory.values,
            groups=batch.size,
            counts=memory.counts,
            shares_queries=not number,
        )
        x = p.linear(mixed, constants.layer(weight_folding.values_and_output, cross), add=x)

        mixed = p.linear(p.norm(x, f"{name}.layer_norm3"), f"{name}.linear1", Activation.RELU)
        x = p.linear(mixed, f"{name}.linear2", add=x)
        del mixed
    last = "memory_attention.layer_norm"
    p.norm(x, last, bias=constants.of(layers.summed, f"{last}.bias", _NO_MASK), out=out)


def _gather_memory(p: Program[Checkpoint], batch: Batch, slots: BankTensors) -> _GatheredMemory:
    """Records the gathering of each object's memories and object pointers into consecutive rows."""
    constants, width, memory_width = p.constants, p.weights.width, p.weights.memory_width
    memories, pointers = batch.macros["MEMORIES"], batch.macros["POINTERS"]
    age_encodings = p.empty((batch.size * pointers, width))
    speeds = constants.of(_frequencies, dtype=np.float32)
    batch.launch("age_waves", pointers * width, age_encodings, batch.parameters, speeds)
    ages = p.linear(age_encodings, "temporal_positional_encoding_projection_layer")

    capacity = aligned(memories * batch.tokens + pointers * width // memory_width, _MAX_TILE_ROWS)
    rows = batch.size * capacity
    values, with_positions = p.empty((rows, memory_width)), p.empty((rows, memory_width))
    rotary_rows, counts = p.empty((rows,), np.int32), p.empty((batch.size,), np.int32)
    batch.launch(
        "gather",
        capacity * memory_width // 8,
        *(values, with_positions, rotary_rows, counts, capacity, batch.tokens, batch.parameters),
        *(slots.memories, slots.pointers, constants.of(_sines, batch.side, memory_width, 1.0)),
        *(constants.of(weight_folding.temporal_encodings), ages),
    )
    return _GatheredMemory(values, with_positions, rotary_rows, counts)


def _sines(_: Checkpoint, side: int, width: int, gain: float) -> HostArray:
    return sine_table(side, width) * gain


def _frequencies(weights: Checkpoint) -> HostArray:
    return frequencies(weights.width // 2)


def _rotations(weights: Checkpoint, side: int) -> HostArray:
    """Returns the rotary table: interleaved cosines and sines, with a row for each token.

    A last row serves the object pointers, which are not rotated.
    """
    angles = np.pad(weight_folding.memory_angles(weights, side), [(0, 1), (0, 0)])
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(angles), -1)
