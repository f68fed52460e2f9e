"""Records the memory encoder, which stores a frame's features and masks in the memory bank."""

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.models.nn.program import Activation, Program
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.mask_decoder import DecoderOutputs
from maskscope.models.sam2.fused.parameters import BANK, Batch
from maskscope.models.sam2.weight_folding import CONV_NORM_EPSILON, fuser_output

_DOWNSAMPLER = "memory_encoder.mask_downsampler.layers.{}".format


def encode_memory(
    p: Program[Checkpoint],
    batch: Batch,
    features: DeviceArray,
    decoded: DecoderOutputs,
    drawn: DeviceArray,
) -> None:
    constants = p.constants
    x = p.linear(
        _downsample_masks(p, batch, decoded.logits, drawn),
        "memory_encoder.mask_downsampler.final_conv",
        add=p.linear(features, "memory_encoder.feature_projection"),
    )
    for number in range(p.weights.config["memory_fuser_num_layers"]):
        name = f"memory_encoder.memory_fuser.layers.{number}"
        taps = constants.of(layers.taps, f"{name}.depthwise_conv")
        y = p.depthwise(x, batch.side, taps, constants[f"{name}.depthwise_conv.bias"])
        y = p.norm(y, f"{name}.layer_norm", CONV_NORM_EPSILON)
        y = p.linear(y, f"{name}.pointwise_conv1", Activation.GELU)
        x = p.linear(y, constants.layer(fuser_output, name), add=x)
    batch.launch(
        "keep",
        batch.tokens * p.weights.memory_width // 8,
        *(batch.parameters, batch.tokens),
        *(p.linear(x, "memory_encoder.projection"), decoded.pointers, decoded.mask_stats),
        constants["occlusion_spatial_embedding_parameter"],
        file=BANK,
    )
    if batch.is_focused:
        mask = decoded.logits, decoded.mask_stats, batch.side
        batch.launch("keep_focus", 1, batch.parameters, *mask, file=BANK)


def _downsample_masks(
    p: Program[Checkpoint], batch: Batch, logits: DeviceArray, drawn: DeviceArray
) -> DeviceArray:
    side = 8 * batch.side
    x = p.empty((batch.size * side * side, 4))
    batch.launch(
        "halve_mask",
        side * side,
        *(
            x,
            logits,
            drawn,
            batch.parameters,
            side // 2,
            p.constants.of(_first_downsampler, dtype=np.float32),
        ),
        *(float(p.weights.config[f"sigmoid_{name}_for_mem_enc"]) for name in ("scale", "bias")),
        CONV_NORM_EPSILON,
    )
    for number in (1, 2, 3):
        layer = p.constants.layer(layers.convolution, f"{_DOWNSAMPLER(number)}.conv")
        x = p.linear(p.unfold(x, side, kernel=3, stride=2), layer)
        x = p.norm(x, f"{_DOWNSAMPLER(number)}.layer_norm", CONV_NORM_EPSILON, gelu=True)
        side //= 2
    return x


def _first_downsampler(weights: Checkpoint) -> HostArray:
    """Packs the first downsampling layer's taps, bias and norm as `halve_mask` reads them."""
    norm = [weights[f"{_DOWNSAMPLER(0)}.layer_norm.{part}"] for part in ("weight", "bias")]
    return np.vstack([*weights.linear(f"{_DOWNSAMPLER(0)}.conv"), *norm]).reshape(12, 4)
