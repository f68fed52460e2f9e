"""Weights rearranged for fewer steps. Graphs and kernels both take them from here."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.positions import bicubic_matrix, fourier_table, rotary_angles

BACKBONE = "vision_encoder.backbone"
PATCHES = f"{BACKBONE}.patch_embed.projection"
LATERAL = "vision_encoder.neck.convs.{}".format
NARROW_EPSILON = 1e-6  # of the norms that stand between convolutions


def chained(weights: Checkpoint, first: str, second: str) -> Linear:
    """Two linear layers as one."""
    (inner, inner_bias), (outer, bias) = weights.linear(first), weights.linear(second)
    return inner @ outer, inner_bias @ outer + bias


def patch_offsets(weights: Checkpoint, side: int) -> HostArray:
    """Tokens × channels: what each patch is told of its place."""
    coarse, tile = weights[f"{BACKBONE}.pos_embed"][0], weights[f"{BACKBONE}.pos_embed_window"][0]
    down, across = (bicubic_matrix(length, side) for length in coarse.shape[1:])
    positions: HostArray = down @ coarse @ across.T + np.tile(tile, (side // tile.shape[1],) * 2)
    return positions.reshape(len(coarse), -1).T


def block_output(weights: Checkpoint, attention: str) -> Linear:
    """A weighted mean passes the values' bias through unchanged, so it joins the output's."""
    matrix, bias = weights.linear(f"{attention}.proj")
    return matrix, np.split(weights[f"{attention}.qkv.bias"], 3)[2] @ matrix + bias


def skip(weights: Checkpoint, level: int) -> Linear:
    """The decoder's own 1×1 convolution folds into the neck's."""
    return chained(weights, LATERAL(3 - level), f"mask_decoder.conv_s{level}")


def values_and_output(weights: Checkpoint, attention: str) -> Linear:
    """With one head, the values' projection commutes with the weighted mean."""
    return chained(weights, f"{attention}.v_proj", f"{attention}.o_proj")


def memory_angles(weights: Checkpoint, side: int) -> HostArray:
    config = weights.config
    theta = config.get("memory_attention_rope_theta") or config["rope_parameters"]["rope_theta"]
    return rotary_angles(side, weights.width, theta)


def memory_times(weights: Checkpoint) -> HostArray:
    """A row for each age. The weights begin at age 1, and end with the row for prompted frames."""
    return np.roll(weights["memory_temporal_positional_encoding"][:, 0], 1, axis=0)


def decoder_grid(weights: Checkpoint, side: int) -> HostArray:
    return fourier_table(side, weights["shared_image_embedding.positional_embedding"])


def doubling(weights: Checkpoint, name: str) -> Linear:
    """A 2×2 transposed convolution: a row becomes four, side by side."""
    kernel = weights[f"{name}.weight"]
    matrix = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
    return matrix, np.tile(weights[f"{name}.bias"], 4)


def fuser_output(weights: Checkpoint, block: str) -> Linear:
    matrix, bias = weights.linear(f"{block}.pointwise_conv2")
    return matrix * weights[f"{block}.scale"], bias * weights[f"{block}.scale"]
