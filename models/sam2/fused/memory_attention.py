"""Records the memory attention, which conditions a frame's features on each object's memory bank.

A memory's keys change with its age, so they are projected anew on every frame. That takes one
pass over them, as reading them from a cache would.
"""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, aligned
from maskscope.models.nn.program import Activation, Program, UsedRows, split
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.parameters import BANK, Batch
from maskscope.models.sam2.mask_prompts import NO_MASK
from maskscope.models.sam2.positions import frequencies, sine_table

_MAX_TILE_ROWS = 128  # no tile of rows may span two objects


@dataclass(frozen=True)
class _GatheredMemory:
    values: DeviceArray
    with_positions: DeviceArray
    rotary_rows: DeviceArray
    sizes: DeviceArray
    counts: DeviceArray


@dataclass(frozen=True)
class _QueryGroups:
    """Describes the rows that each stand for a group of the frame's tokens."""

    used: UsedRows
    centres: DeviceArray
    sizes: DeviceArray


def skip_memory(p: Program[Checkpoint], features: DeviceArray, out: DeviceArray) -> None:
    """Records the step that replaces the memory attention for an object without memories.

    Both add `NO_MASK`, which the decoder would add first.
    """
    p.take(features, add=p.constants.of(layers.summed, "no_memory_embedding", NO_MASK), out=out)


def condition_on_memory(
    p: Program[Checkpoint],
    batch: Batch,
    features: DeviceArray,
    out: DeviceArray,
    was_exact: DeviceArray,
) -> None:
    x = p.take(features, add=p.constants.of(_sines, batch.side, p.weights.width, 0.1))
    x = _on_groups(p, batch, x, was_exact) if batch.is_focused else _layers(p, batch, x, None)
    last = "memory_attention.layer_norm"
    p.norm(x, last, bias=p.constants.of(layers.summed, f"{last}.bias", NO_MASK), out=out)


def _on_groups(
    p: Program[Checkpoint], batch: Batch, x: DeviceArray, was_exact: DeviceArray
) -> DeviceArray:
    """Records focused attention. On an exact frame, each token is a group of its own."""
    capacity, width = aligned(batch.tokens, _MAX_TILE_ROWS), p.weights.width
    rows = batch.size * capacity
    before, sizes = p.empty((rows, width)), p.empty((rows,))
    numbers, centres, counts = (p.empty((n,), np.int32) for n in (rows, rows, batch.size))
    outputs = before, numbers, centres, sizes, counts, was_exact
    inputs = capacity, batch.side, batch.parameters, x
    batch.launch("group_queries", capacity * width // 8, *outputs, *inputs, file=BANK)
    after = _layers(p, batch, before, _QueryGroups(UsedRows(numbers, counts), centres, sizes))
    out = p.empty((batch.size * batch.tokens, width))
    changes = capacity, batch.tokens, batch.parameters, x, before, after
    batch.launch("spread_changes", batch.tokens * width // 8, out, *changes, file=BANK)
    return out


def _layers(
    p: Program[Checkpoint], batch: Batch, x: DeviceArray, groups: _QueryGroups | None
) -> DeviceArray:
    """Records the layers. Without groups, all objects share one `x` until they read memories."""
    constants, memory = p.constants, _gather_memory(p, batch)
    rotations = constants.of(_rotations, batch.side)
    token_rotations = rotations[: batch.tokens]
    used, centres = (groups.used, groups.centres) if groups else (None, None)
    used_keys = UsedRows(memory.rotary_rows, memory.counts) if groups else None
    for number in range(p.weights.config["memory_attention_num_layers"]):
        name, is_shared = f"memory_attention.layers.{number}", not (number or groups)
        own, cross = f"{name}.self_attn", f"{name}.cross_attn_image"

        normed = p.norm(x, f"{name}.layer_norm1", used=used)
        both = constants.layer(layers.joined, f"{own}.q_proj", f"{own}.k_proj")
        queries, keys = split(
            p.linear(normed, both, rotary=token_rotations, indices=centres, used=used), 2
        )
        mixed = p.attend(
            queries,
            keys,
            normed,
            groups=1 if is_shared else batch.size,
            counts=used.counts if used else None,
            weighted=(groups.used, groups.sizes) if groups else None,
        )
        del queries, keys
        layer = constants.layer(weight_folding.values_and_output, own)
        x = p.linear(mixed, layer, add=x, used=used)

        normed = p.norm(x, f"{name}.layer_norm2", used=used)
        mixed = p.attend(
            p.linear(normed, f"{cross}.q_proj", rotary=token_rotations, indices=centres, used=used),
            p.linear(
                memory.with_positions,
                f"{cross}.k_proj",
                rotary=rotations,
                indices=memory.rotary_rows,
                used=used_keys,
            ),
            memory.values,
            groups=batch.size,
            counts=memory.counts,
            shares_queries=is_shared,
            weighted=(groups.used, memory.sizes) if groups else None,
        )
        layer = constants.layer(weight_folding.values_and_output, cross)
        x = p.linear(mixed, layer, add=x, used=used)

        normed = p.norm(x, f"{name}.layer_norm3", used=used)
        mixed = p.linear(normed, f"{name}.linear1", Activation.RELU, used=used)
        x = p.linear(mixed, f"{name}.linear2", add=x, used=used)
        del mixed, normed
    return x


def _gather_memory(p: Program[Checkpoint], batch: Batch) -> _GatheredMemory:
    """Records the gathering of each object's memories and object pointers into consecutive rows."""
    constants, width, memory_width = p.constants, p.weights.width, p.weights.memory_width
    memories, pointers = batch.macros["MEMORIES"], batch.macros["POINTERS"]
    waves = p.empty((batch.size * pointers, width))
    speeds = constants.of(_frequencies, dtype=np.float32)
    batch.launch("age_waves", pointers * width, waves, batch.parameters, speeds, file=BANK)
    ages = p.linear(waves, "temporal_positional_encoding_projection_layer")

    capacity = aligned(memories * batch.tokens + pointers * width // memory_width, _MAX_TILE_ROWS)
    rows = batch.size * capacity
    values, with_positions = p.empty((rows, memory_width)), p.empty((rows, memory_width))
    rotary_rows, counts = p.empty((rows,), np.int32), p.empty((batch.size,), np.int32)
    gathered = values, with_positions, rotary_rows, p.empty((rows,)), counts
    batch.launch(
        "gather",
        capacity * memory_width // 8,
        *(*gathered, capacity, batch.side, batch.parameters),
        constants.of(_sines, batch.side, memory_width, 1.0),
        *(constants.of(weight_folding.temporal_encodings), ages),
        file=BANK,
    )
    return _GatheredMemory(*gathered)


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
