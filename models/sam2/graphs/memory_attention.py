"""Builds the memory attention, which conditions a frame's features on one object's memory bank.

Each run gets only the memories to read. So a bank that is still filling needs neither padding nor
an attention mask, which would rule out the fast kernels.

    features        from the image encoder
    memories        count × tokens × 64
    memory_ages     in frames, from 1; 0 for a prompted frame
    pointers        slots × 256
    pointer_slots   which of them to read; there may be none
    pointer_ages    as fractions of the span of frames whose pointers are kept
 →  conditioned     tokens × 256
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto

from maskscope.models.backends.backend import CUDA
from maskscope.models.nn.builder import Value, long_attention
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.positions import frequencies, sine_table


@dataclass(frozen=True)
class Keys:
    """Says how a set of tokens is rotated, and how queries attend to it."""

    rotate: Callable[[Value], Value]
    attend: Callable[[Value, Value, Value], Value]  # takes queries, keys and values


def build(g: SamBuilder) -> bytes:
    count, width = g.side**2, g.weights.width
    keys = Keys(rotation(g), partial(long_attention, heads=1, shape=(count, width)))
    # ONNX Runtime's CUDA kernel answers wrongly when values are narrower than the keys.
    value_width = width if g.backend == CUDA else g.weights.memory_width
    return finish(g, layers(g, frame_tokens(g), *memory_tokens(g), keys, keys, value_width))


def frame_tokens(g: SamBuilder) -> Value:
    count, width = g.side**2, g.weights.width
    x = g.input("features", (count, width)) + 0.1 * sine_table(g.side, width)
    return x.reshape(1, count, width)


def memory_tokens(g: SamBuilder) -> tuple[Value, Value]:
    """Returns the memories, without and with their positions and ages."""
    width = g.weights.memory_width
    memories = g.input("memories", ("memory_count", g.side**2, width))
    # SAM keeps memories in bfloat16; the rounding matters where objects tie.
    memories = memories.op("Cast", to=TensorProto.BFLOAT16).op("Cast", to=TensorProto.FLOAT)
    ages = g.input("memory_ages", ("memory_count",), np.int32)
    age_encodings = g.constant(weight_folding.temporal_encodings(g.weights)).op("Gather", ages)
    return memories, memories + sine_table(g.side, width) + age_encodings


def rotation(g: SamBuilder, tokens: Value | None = None) -> Callable[[Value], Value]:
    """Returns a function that applies the rotary embedding of all tokens, or of those listed."""
    angles = weight_folding.memory_angles(g.weights, g.side)
    tables = [g.constant(wave(angles)) for wave in (np.cos, np.sin)]
    tables = [table.op("Gather", tokens) for table in tables] if tokens else tables
    return lambda x: x.op("RotaryEmbedding", (0,), *tables, interleaved=1)


def layers(
    g: SamBuilder,
    x: Value,
    memories: Value,
    with_positions: Value,
    frame: Keys,
    memory: Keys,
    value_width: int,
) -> Value:
    """Adds the layers, in which `x` attends to itself, and then to the memories and pointers."""
    width, memory_width = g.weights.width, g.weights.memory_width
    pointers, aged_pointers = _pointers(g)
    values = memories.reshape(1, -1, memory_width).op("Concat", pointers, axis=1)
    widening = np.eye(memory_width, value_width, dtype=np.float32)
    values = values @ widening if value_width > memory_width else values
    for number in range(g.config["memory_attention_num_layers"]):
        name = f"memory_attention.layers.{number}"
        own, cross = f"{name}.self_attn", f"{name}.cross_attn_image"

        normed = g.norm(x, f"{name}.layer_norm1")
        queries, keys = (frame.rotate(g.linear(normed, f"{own}.{part}_proj")) for part in "qk")
        mixed = frame.attend(queries, keys, normed)
        x = x + g.linear(mixed, weight_folding.values_and_output(g.weights, own))

        queries = frame.rotate(g.linear(g.norm(x, f"{name}.layer_norm2"), f"{cross}.q_proj"))
        keys = memory.rotate(g.linear(with_positions, f"{cross}.k_proj")).reshape(1, -1, width)
        keys = keys.op("Concat", g.linear(aged_pointers, f"{cross}.k_proj"), axis=1)
        matrix, bias = weight_folding.values_and_output(g.weights, cross)
        x = x + (memory.attend(queries, keys, values) @ (widening.T @ matrix) + bias)

        hidden = g.linear(g.norm(x, f"{name}.layer_norm3"), f"{name}.linear1").op("Relu")
        x = x + g.linear(hidden, f"{name}.linear2")
    return x


def finish(g: SamBuilder, x: Value) -> bytes:
    normed = g.norm(x, "memory_attention.layer_norm")
    return g.finish(conditioned=normed.reshape(g.side**2, g.weights.width))


def _pointers(g: SamBuilder) -> tuple[Value, Value]:
    """Splits each object pointer into tokens, and returns them without and with their age."""
    width, memory_width = g.weights.width, g.weights.memory_width
    slots = g.input("pointer_slots", ("pointer_count",), np.int32)
    pointers = g.input("pointers", ("pointer_capacity", width)).op("Gather", slots)
    pointers = pointers.reshape(0, width // memory_width, memory_width)
    ages = g.input("pointer_ages", ("pointer_count",))
    angles = ages.op("Unsqueeze", (1, 2)) * frequencies(width // 2)
    waves = angles.op("Sin").op("Concat", angles.op("Cos"), axis=2)
    aged_pointers = pointers + g.linear(waves, "temporal_positional_encoding_projection_layer")
    return pointers.reshape(1, -1, memory_width), aged_pointers.reshape(1, -1, memory_width)
