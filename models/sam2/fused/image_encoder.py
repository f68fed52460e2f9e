"""Records the image encoder, Hiera and its neck. It runs once a frame, for all objects."""

from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.models.nn.program import Activation, Program, Windows, split
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.checkpoint import Block, Checkpoint
from maskscope.models.sam2.fused import layers

_PATCH, _PATCH_STRIDE = 7, 4


@dataclass(frozen=True)
class ImageFeatures:
    features: DeviceArray
    fine: DeviceArray  # four rows for each token
    finest: DeviceArray  # sixteen rows for each token


def encode(p: Program[Checkpoint], image: DeviceArray, size: int) -> ImageFeatures:
    """Records the encoder. `image` has a row of four channels for each pixel."""
    side, constants = size // _PATCH_STRIDE, p.constants
    x = p.linear(
        p.unfold(image, size, _PATCH, _PATCH_STRIDE),
        constants.layer(layers.convolution, weight_folding.PATCHES),
        add=constants.of(weight_folding.patch_positions, side),
    )
    stages = []
    for number, block in enumerate(p.weights.blocks):
        x = _block(p, x, side, block, f"{weight_folding.BACKBONE}.blocks.{number}")
        side //= 2 if block.pools else 1
        if block.ends_stage:
            stages.append(x)
    quarter, eighth, sixteenth, coarsest = stages
    above = p.linear(coarsest, weight_folding.LATERAL(0))
    parents = constants.of(_parents, side, dtype=np.int32)
    return ImageFeatures(
        p.linear(sixteenth, weight_folding.LATERAL(1), add=above, indices=parents),
        p.linear(eighth, constants.layer(weight_folding.skip, 1)),
        p.linear(quarter, constants.layer(weight_folding.skip, 0)),
    )


def copy_features(p: Program[Checkpoint], encoded: ImageFeatures, side: int) -> ImageFeatures:
    """Records a copy of the features, which frees the encoder for the next picture.

    The finer rows are grouped by token, so that the decoder upscales with plain matrix products.
    """
    fine, finest = (p.constants.of(_token_order, side, n, dtype=np.int32) for n in (1, 2))
    return ImageFeatures(
        p.take(encoded.features),
        p.take(encoded.fine, indices=fine),
        p.take(encoded.finest, indices=finest),
    )


def _block(
    p: Program[Checkpoint], x: DeviceArray, side: int, block: Block, name: str
) -> DeviceArray:
    epsilon = p.weights.config["vision_config"]["backbone_config"]["layer_norm_eps"]
    inputs = p.constants.layer(_block_inputs, name, block.pools)
    projected = p.linear(p.norm(x, f"{name}.layer_norm1", epsilon), inputs)
    *_, queries, keys, values = split(projected, 4 if block.pools else 3)
    query_windows = key_windows = Windows(side, block.window)
    if block.pools:
        x, queries = split(p.pool(projected.columns(0, 2 * block.width), side), 2)
        query_windows = Windows(side // 2, block.window // 2)
    mixed = p.attend(
        queries,
        keys,
        values,
        block.heads,
        windows=(query_windows, key_windows) if block.window else None,
    )
    del projected, queries, keys, values  # frees the largest tensors' scratch for reuse
    x = p.linear(mixed, p.constants.layer(weight_folding.block_output, f"{name}.attn"), add=x)
    hidden = p.norm(x, f"{name}.layer_norm2", epsilon)
    hidden = p.linear(hidden, f"{name}.mlp.proj_in", Activation.GELU)
    return p.linear(hidden, f"{name}.mlp.proj_out", add=x)


def _block_inputs(weights: Checkpoint, name: str, pools: bool) -> Linear:
    """Returns a block's input projections as one layer.

    Keys and values lose their bias, so they are zero where a window overhangs the picture.
    """
    shortcut = [f"{name}.proj"] if pools else []
    matrix, bias = layers.joined(weights, *shortcut, f"{name}.attn.qkv")
    bias[-2 * len(bias) // (3 + pools) :] = 0
    return matrix, bias


def _parents(_: Checkpoint, side: int) -> HostArray:
    """Returns the index of the parent token for each token of a grid twice as fine."""
    return np.arange(side * side).reshape(side, side).repeat(2, 0).repeat(2, 1).ravel()


def _token_order(_: Checkpoint, side: int, doublings: int) -> HostArray:
    """Returns the row order that groups a finer grid by token, in nested 2×2 blocks."""
    axis, levels = (side, *[2] * doublings), doublings + 1
    order = [n + half for n in range(levels) for half in (0, levels)]
    return np.arange((side << doublings) ** 2).reshape(axis * 2).transpose(order).ravel()
