"""The memory attention: a frame's features look at what is remembered of each object.

A memory's keys change with its age, so they are projected anew on every frame. That takes one
pass over them, as reading them from a cache would.
"""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, aligned
from maskscope.models.nn.program import Activation, Program, split
from maskscope.models.sam2 import folds
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.parameters import Batch
from maskscope.models.sam2.positions import frequencies, sine_table

_NO_MASK = "prompt_encoder.no_mask_embed.weight"  # which the decoder would add first
_TALLEST_TILE = 128  # no tile of keys may span two objects


@dataclass(frozen=True)
class Slots:
    """The bank, for all objects."""

    memories: DeviceArray
    pointers: DeviceArray


@dataclass(frozen=True)
class _Recalled:
    values: DeviceArray
    placed: DeviceArray
    places: DeviceArray
    counts: DeviceArray


def forgo_memory(p: Program[Checkpoint], features: DeviceArray, out: DeviceArray) -> None:
    p.take(features, add=p.constants.of(layers.summed, "no_memory_embedding", _NO_MASK), out=out)


def recall(
    p: Program[Checkpoint], batch: Batch, slots: Slots, features: DeviceArray, out: DeviceArray
) -> None:
    """Until they first look at their memories, all objects share one `x`."""
    constants, recalled = p.constants, _line_up(p, batch, slots)
    rotations = constants.of(_rotations, batch.side)
    turn = rotations[: batch.tokens]
    x = p.take(features, add=constants.of(_sines, batch.side, p.weights.width, 0.1))
    for number in range(p.weights.config["memory_attention_num_layers"]):
        name = f"memory_attention.layers.{number}"
        among, cross = f"{name}.self_attn", f"{name}.cross_attn_image"

        normed = p.norm(x, f"{name}.layer_norm1")
        both = constants.layer(layers.joined, f"{among}.q_proj", f"{among}.k_proj")
        queries, keys = split(p.linear(normed, both, turn=turn), 2)
        mixed = p.attend(queries, keys, normed, groups=batch.size if number else 1)
        x = p.linear(mixed, constants.layer(folds.values_and_output, among), add=x)

        mixed = p.attend(
            p.linear(p.norm(x, f"{name}.layer_norm2"), f"{cross}.q_proj", turn=turn),
            p.linear(recalled.placed, f"{cross}.k_proj", turn=rotations, places=recalled.places),
            recalled.values,
            groups=batch.size,
            counts=recalled.counts,
            shares_queries=not number,
        )
        x = p.linear(mixed, constants.layer(folds.values_and_output, cross), add=x)

        mixed = p.linear(p.norm(x, f"{name}.layer_norm3"), f"{name}.linear1", Activation.RELU)
        x = p.linear(mixed, f"{name}.linear2", add=x)
        del mixed
    last = "memory_attention.layer_norm"
    p.norm(x, last, bias=constants.of(layers.summed, f"{last}.bias", _NO_MASK), out=out)


def _line_up(p: Program[Checkpoint], batch: Batch, slots: Slots) -> _Recalled:
    constants, width, narrow = p.constants, p.weights.width, p.weights.memory_width
    memories, pointers = batch.macros["MEMORIES"], batch.macros["POINTERS"]
    waves = p.empty((batch.size * pointers, width))
    speeds = constants.of(_frequencies, dtype=np.float32)
    batch.each("age_waves", pointers * width, waves, batch.parameters, speeds)
    ages = p.linear(waves, "temporal_positional_encoding_projection_layer")

    capacity = aligned(memories * batch.tokens + pointers * width // narrow, _TALLEST_TILE)
    rows = batch.size * capacity
    values, placed = p.empty((rows, narrow)), p.empty((rows, narrow))
    places, counts = p.empty((rows,), np.int32), p.empty((batch.size,), np.int32)
    batch.each(
        "gather",
        capacity * narrow // 8,
        *(values, placed, places, counts, capacity, batch.tokens, batch.parameters),
        *(slots.memories, slots.pointers, constants.of(_sines, batch.side, narrow, 1.0)),
        *(constants.of(folds.memory_times), ages),
    )
    return _Recalled(values, placed, places, counts)


def _sines(_: Checkpoint, side: int, width: int, gain: float) -> HostArray:
    return sine_table(side, width) * gain


def _frequencies(weights: Checkpoint) -> HostArray:
    return frequencies(weights.width // 2)


def _rotations(weights: Checkpoint, side: int) -> HostArray:
    """Cosine and sine in turn, for each token, and last for the pointers, which do not turn."""
    angles = np.pad(folds.memory_angles(weights, side), [(0, 1), (0, 0)])
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(angles), -1)
