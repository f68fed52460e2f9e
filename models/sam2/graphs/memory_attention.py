"""Builds the memory attention, which conditions a frame's features on one object's memory bank.

The bank stays where it is, and each run names the slots to read. So a bank that is still
filling needs neither padding nor an attention mask, which would rule out the fast kernels.

    features        from the image encoder
    memories        slots × tokens × 64
    memory_slots    which of them to read
    memory_ages     in frames, from 1; 0 for a prompted frame
    pointers        slots × 256
    pointer_slots   which of them to read; there may be none
    pointer_ages    as fractions of the span of frames whose pointers are kept
 →  conditioned     tokens × 256
"""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from maskscope.models.backends.backend import CUDA
from maskscope.models.nn.builder import Value, long_attention
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.positions import frequencies, sine_table

_Rotation = Callable[[Value], Value]


def build(g: SamBuilder) -> bytes:
    count, width, memory_width = g.side**2, g.weights.width, g.weights.memory_width
    x = g.input("features", (count, width)) + 0.1 * sine_table(g.side, width)
    x = x.reshape(1, count, width)

    slots = g.input("memory_slots", ("memory_count",), np.int32)
    memories = g.input("memories", ("memory_capacity", count, memory_width)).op("Gather", slots)
    # SAM keeps memories in bfloat16; the rounding matters where objects tie.
    memories = memories.op("Cast", to=TensorProto.BFLOAT16).op("Cast", to=TensorProto.FLOAT)
    ages = g.input("memory_ages", ("memory_count",), np.int32)
    age_encodings = g.constant(weight_folding.temporal_encodings(g.weights)).op("Gather", ages)
    with_positions = memories + sine_table(g.side, memory_width) + age_encodings
    pointers, aged_pointers = _pointers(g)
    values = memories.reshape(1, -1, memory_width).op("Concat", pointers, axis=1)
    # ONNX Runtime's CUDA kernel answers wrongly when values are narrower than these keys.
    widening = np.eye(memory_width, width if g.backend == CUDA else memory_width, dtype=np.float32)
    values = values @ widening if g.backend == CUDA else values

    rotate = _rotary(g)
    for number in range(g.config["memory_attention_num_layers"]):
        name = f"memory_attention.layers.{number}"
        x = x + _attend_to_self(g, g.norm(x, f"{name}.layer_norm1"), rotate, f"{name}.self_attn")

        cross = f"{name}.cross_attn_image"
        queries = rotate(g.linear(g.norm(x, f"{name}.layer_norm2"), f"{cross}.q_proj"))
        keys = rotate(g.linear(with_positions, f"{cross}.k_proj")).reshape(1, -1, width)
        keys = keys.op("Concat", g.linear(aged_pointers, f"{cross}.k_proj"), axis=1)
        matrix, bias = weight_folding.values_and_output(g.weights, cross)
        mixed = long_attention(queries, keys, values, 1, (count, width))
        x = x + (mixed @ (widening.T @ matrix) + bias)

        hidden = g.linear(g.norm(x, f"{name}.layer_norm3"), f"{name}.linear1").op("Relu")
        x = x + g.linear(hidden, f"{name}.linear2")
    return g.finish(conditioned=g.norm(x, "memory_attention.layer_norm").reshape(count, width))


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


def _rotary(g: SamBuilder) -> _Rotation:
    """Returns a function that applies the rotary embedding, alike in every frame of a batch."""
    angles = weight_folding.memory_angles(g.weights, g.side)
    cosines, sines = g.constant(np.cos(angles)), g.constant(np.sin(angles))
    return lambda x: x.op("RotaryEmbedding", (0,), cosines, sines, interleaved=1)


def _attend_to_self(g: SamBuilder, x: Value, rotate: _Rotation, name: str) -> Value:
    queries, keys = (rotate(g.linear(x, f"{name}.{part}_proj")) for part in "qk")
    mixed = long_attention(queries, keys, x, 1, (g.side**2, g.weights.width))
    return g.linear(mixed, weight_folding.values_and_output(g.weights, name))
