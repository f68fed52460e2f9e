"""Builds the memory encoder, which turns a frame's features and an object's mask into a memory.

   features   from the image encoder
   logits, stats   from the mask decoder
   binarise   1 for a prompted mask, which is thresholded instead of passed through a sigmoid
   drawn      added to the enlarged logits, so that a drawn mask counts at the input's size
→  memory     tokens × 64
"""

import numpy as np

from maskscope.models.nn.builder import Value
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.weight_folding import CONV_NORM_EPSILON, fuser_output

_DOWNSAMPLING_LAYERS = 4


def build(g: SamBuilder) -> bytes:
    cells, width = 4 * g.side, g.weights.width
    logits = g.input("logits", (cells, cells)).reshape(1, 1, cells, cells)
    scales = g.constant(np.array([1, 1, 4, 4]))
    logits = logits.op("Resize", None, scales, mode="linear") + g.input("drawn", (g.size, g.size))
    binarise = g.input("binarise", (1,)).greater(0.0)
    mask = binarise.where(logits.greater(0.0).cast(np.float32), logits.op("Sigmoid"))
    mask = mask * g.config["sigmoid_scale_for_mem_enc"] + g.config["sigmoid_bias_for_mem_enc"]
    for number in range(_DOWNSAMPLING_LAYERS):
        mask = _downsample(
            g, mask, g.size >> (number + 1), f"memory_encoder.mask_downsampler.layers.{number}"
        )

    x = g.linear(
        mask.reshape(width, -1).transpose(1, 0), "memory_encoder.mask_downsampler.final_conv"
    )
    x = x + g.linear(g.input("features", (g.side**2, width)), "memory_encoder.feature_projection")
    for number in range(g.config["memory_fuser_num_layers"]):
        x = x + _fuse(g, x, f"memory_encoder.memory_fuser.layers.{number}")

    matrix, bias = g.weights.linear("memory_encoder.projection")
    is_present = g.input("stats", (3,)).rows(0, 1).greater(0.0)
    occluded = bias + g.weights["occlusion_spatial_embedding_parameter"].ravel()
    return g.finish(memory=x @ matrix + is_present.where(g.constant(bias), occluded))


def _downsample(g: SamBuilder, x: Value, side: int, name: str) -> Value:
    """Adds a convolution of stride 2, a norm and a GELU.

    The norm is written out, because LayerNormalization is slow on so few channels.
    """
    kernel, bias = g.weights[f"{name}.conv.weight"], g.weights[f"{name}.conv.bias"]
    # Weights that are centred over the channels give a centred output.
    x = x.op("Conv", kernel - kernel.mean(axis=0), bias - bias.mean(), strides=(2, 2), pads=[1] * 4)
    x = x.reshape(len(bias), -1)
    variance = g.constant(np.full((1, len(bias)), 1 / len(bias))) @ (x * x)
    x = (
        x
        / (variance + CONV_NORM_EPSILON).op("Sqrt")
        * g.weights[f"{name}.layer_norm.weight"][:, None]
    )
    return (x + g.weights[f"{name}.layer_norm.bias"][:, None]).op("Gelu").reshape(1, -1, side, side)


def _fuse(g: SamBuilder, x: Value, name: str) -> Value:
    """Adds a ConvNeXt block."""
    kernel, bias = (g.weights[f"{name}.depthwise_conv.{part}"] for part in ("weight", "bias"))
    planes = x.transpose(1, 0).reshape(1, -1, g.side, g.side)
    planes = planes.op("Conv", kernel, bias, group=len(bias), pads=[kernel.shape[-1] // 2] * 4)
    x = g.norm(
        planes.reshape(len(bias), -1).transpose(1, 0), f"{name}.layer_norm", CONV_NORM_EPSILON
    )
    return g.linear(g.linear_gelu(x, f"{name}.pointwise_conv1"), fuser_output(g.weights, name))
