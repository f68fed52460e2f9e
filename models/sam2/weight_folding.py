"""Merges and rearranges weights to save steps. The ONNX graphs and the kernels both use them."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.positions import bicubic_matrix, fourier_table, rotary_angles

BACKBONE = "vision_encoder.backbone"
PATCHES = f"{BACKBONE}.patch_embed.projection"
LATERAL = "vision_encoder.neck.convs.{}".format
CONV_NORM_EPSILON = 1e-6  # for the layer norms between convolutions


def chained(weights: Checkpoint, first: str, second: str) -> Linear:
    """Returns one linear layer that equals `first` followed by `second`."""
    (inner, inner_bias), (outer, bias) = weights.linear(first), weights.linear(second)
    return inner @ outer, inner_bias @ outer + bias


def patch_positions(weights: Checkpoint, side: int) -> HostArray:
    """Returns the position embedding of the patches, as tokens × channels."""
    coarse, tile = weights[f"{BACKBONE}.pos_embed"][0], weights[f"{BACKBONE}.pos_embed_window"][0]
    down, across = (bicubic_matrix(length, side) for length in coarse.shape[1:])
    positions: HostArray = down @ coarse @ across.T + np.tile(tile, (side // tile.shape[1],) * 2)
    return positions.reshape(len(coarse), -1).T


def block_output(weights: Checkpoint, attention: str) -> Linear:
    """Returns a block's output projection with the values' bias folded in.

    Attention is a weighted mean, so that bias passes through it unchanged.
    """
    matrix, bias = weights.linear(f"{attention}.proj")
    return matrix, np.split(weights[f"{attention}.qkv.bias"], 3)[2] @ matrix + bias


def skip(weights: Checkpoint, level: int) -> Linear:
    """Returns the neck's 1×1 convolution for a skip connection, merged with the decoder's."""
    return chained(weights, LATERAL(3 - level), f"mask_decoder.conv_s{level}")


def values_and_output(weights: Checkpoint, attention: str) -> Linear:
    """Returns the value and output projections as one layer.

    With one head, the value projection commutes with attention's weighted mean.
    """
    return chained(weights, f"{attention}.v_proj", f"{attention}.o_proj")


def memory_angles(weights: Checkpoint, side: int) -> HostArray:
    config = weights.config
    theta = config.get("memory_attention_rope_theta") or config["rope_parameters"]["rope_theta"]
    return rotary_angles(side, weights.width, theta)


def temporal_encodings(weights: Checkpoint) -> HostArray:
    """Returns the temporal position encoding, with a row for each age of a memory.

    The stored rows begin at age 1 and end with the row for prompted frames, which is age 0 here.
    """
    return np.roll(weights["memory_temporal_positional_encoding"][:, 0], 1, axis=0)


def decoder_grid(weights: Checkpoint, side: int) -> HostArray:
    return fourier_table(side, weights["shared_image_embedding.positional_embedding"])


def upscaling(weights: Checkpoint, name: str) -> Linear:
    """Returns a 2×2 transposed convolution as a linear layer that gives four rows side by side."""
    kernel = weights[f"{name}.weight"]
    matrix = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
    return matrix, np.tile(weights[f"{name}.bias"], 4)


def fuser_output(weights: Checkpoint, block: str) -> Linear:
    matrix, bias = weights.linear(f"{block}.pointwise_conv2")
    return matrix * weights[f"{block}.scale"], bias * weights[f"{block}.scale"]
