"""Builds the image encoder, Hiera and its neck. It runs once a frame, for all objects.

   image      1 × 3 × size × size
→  features   tokens × 256
   no_memory  the same plus the no-memory embedding, for an object without memories
   fine       tokens × 4 × 64: each token's 2×2 part of the picture
   finest     tokens × 16 × 32: each 2×2 part of those
"""

import numpy as np

from maskscope.models.nn.builder import Value, attention, long_attention
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.checkpoint import Block
from maskscope.models.sam2.graphs.builder import SamBuilder


def build(g: SamBuilder) -> bytes:
    side = g.size // 4
    x = _embed(g, g.input("image", (1, 3, g.size, g.size)), side)
    stages = []
    for number, block in enumerate(g.weights.blocks):
        x = _block(g, x, side, block, f"{weight_folding.BACKBONE}.blocks.{number}")
        side //= 2 if block.pools else 1
        if block.ends_stage:
            stages.append(x)
    return _neck(g, *stages)


def _embed(g: SamBuilder, image: Value, side: int) -> Value:
    kernel = g.weights[f"{weight_folding.PATCHES}.weight"]
    patches = image.op("Conv", kernel, strides=(4, 4), pads=[kernel.shape[-1] // 2] * 4)
    offsets = (
        weight_folding.patch_positions(g.weights, side)
        + g.weights[f"{weight_folding.PATCHES}.bias"]
    )
    return patches.reshape(len(kernel), -1).transpose(1, 0) + offsets


def _block(g: SamBuilder, x: Value, side: int, block: Block, name: str) -> Value:
    epsilon = g.config["vision_config"]["backbone_config"]["layer_norm_eps"]
    normed = g.norm(x, f"{name}.layer_norm1", epsilon)
    if block.pools:
        matrix, bias = g.weights.linear(f"{name}.proj")
        x = _pooled(normed @ matrix, side, block.width).reshape(-1, block.width) + bias
    x = x + _attend(g, normed, side, block, f"{name}.attn")
    hidden = g.linear_gelu(g.norm(x, f"{name}.layer_norm2", epsilon), f"{name}.mlp.proj_in")
    return x + g.linear(hidden, f"{name}.mlp.proj_out")


def _attend(g: SamBuilder, x: Value, side: int, block: Block, name: str) -> Value:
    window, width = block.window or side, block.width
    across = -(-side // window)
    (to_q, to_k, to_v), (q_bias, _, _) = (
        np.split(part, 3, axis=-1) for part in g.weights.linear(f"{name}.qkv")
    )
    # The softmax cancels the keys' bias. Without biases, zero padding can follow the products.
    keys, values = (_to_windows(x @ to, side, across, window, width) for to in (to_k, to_v))
    queries = x @ to_q
    if block.pools:
        queries = _pooled(queries, side, width).reshape(-1, width)
        side, window = side // 2, window // 2
    queries = _to_windows(queries + q_bias, side, across, window, width)
    if block.window:
        mixed = attention(queries, keys, values, block.heads, width)
    else:
        mixed = long_attention(queries, keys, values, block.heads, (side * side, width))
    mixed = _from_windows(mixed, side, across, window, width)
    return g.linear(mixed, weight_folding.block_output(g.weights, name))


def _pooled(x: Value, side: int, width: int) -> Value:
    """Returns the maximum of each 2×2 block of tokens."""
    for shape in ((-1, 2, side * width), (-1, 2, width)):
        pairs = x.reshape(*shape)
        first, second = (pairs.op("Slice", (n,), (n + 1,), (1,)) for n in (0, 1))
        x = first.op("Max", second)
    return x


def _to_windows(x: Value, side: int, across: int, window: int, width: int) -> Value:
    if padding := across * window - side:
        # Joining zeros is faster than Pad.
        x = x.reshape(side, side, width).op("Concat", np.zeros((side, padding, width)), axis=1)
        x = x.op("Concat", np.zeros((padding, side + padding, width)), axis=0)
    if across > 1:
        x = x.reshape(across, window, across, window * width).transpose(0, 2, 1, 3)
    return x.reshape(-1, window * window, width)


def _from_windows(x: Value, side: int, across: int, window: int, width: int) -> Value:
    if across > 1:
        x = x.reshape(across, across, window, window * width).transpose(0, 2, 1, 3)
    if (padded := across * window) > side:
        x = x.reshape(padded, padded, width).op("Slice", (0, 0), (side, side), (0, 1))
    return x.reshape(-1, width)


def _neck(g: SamBuilder, quarter: Value, eighth: Value, sixteenth: Value, coarsest: Value) -> bytes:
    side, width, lateral = g.side, g.weights.width, weight_folding.LATERAL
    greater = g.linear(coarsest, lateral(0)).reshape(side // 2, 1, side // 2, 1, width)
    features = g.linear(sixteenth, lateral(1)).reshape(side // 2, 2, side // 2, 2, width) + greater
    features = features.reshape(-1, width)
    fine, finest = (
        g.linear(x, weight_folding.skip(g.weights, n)) for x, n in ((eighth, 1), (quarter, 0))
    )
    # Grouped by token, so that the decoder enlarges with plain matrix products.
    fine = fine.reshape(side, 2, side, -1).transpose(0, 2, 1, 3)
    finest = finest.reshape(side, 2, 2, side, 2, -1).transpose(0, 3, 1, 4, 2, 5)
    return g.finish(
        features=features,
        no_memory=features + g.weights["no_memory_embedding"].ravel(),
        fine=fine.reshape(side * side, 4, -1),
        finest=finest.reshape(side * side, 16, -1),
    )
