"""Prepares masks as prompts. That is little arithmetic, so it runs on the host."""

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.weight_folding import CONV_NORM_EPSILON

LAST_LAYER = "prompt_encoder.mask_embed.conv3"  # the network applies it
NO_MASK = "prompt_encoder.no_mask_embed.weight"  # which stands in where there is no mask
DRAWN_LOGIT = 10.0
DRAWN_STATS = np.array([DRAWN_LOGIT, 1, 0], np.float32)
_MAX_LOGIT = 32


def _resized(values: HostArray, side: int) -> HostArray:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def at_input_size(bitmap: Bitmap, size: int) -> HostArray:
    return _resized(bitmap.pixels(), size) >= 0.5


def drawn_logits(inside: HostArray) -> HostArray:
    """Returns the logits that stand for a mask of the input's size."""
    return np.asarray((2 * _resized(inside, len(inside) // 4) - 1) * DRAWN_LOGIT)


def _gelu(x: HostArray) -> HostArray:
    """Approximates it to 3e-5, as halves.cuh does, since NumPy has no erf."""
    square = np.minimum(x * x, 49)
    slope = (1.0142630e-3 * square - 0.10677572) * square - 2.3011213
    return np.asarray(x / (1 + np.exp2(x * slope)))


class MaskEncoder:
    """Gives each token the features from which `LAST_LAYER` makes SAM's dense prompt."""

    def __init__(self, weights: Checkpoint) -> None:
        def pair(name: str) -> tuple[HostArray, HostArray]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        name = "prompt_encoder.mask_embed.{}".format
        self._downsample = pair("mask_downsample")
        self._layers = [(pair(name(f"conv{n}")), pair(name(f"layer_norm{n}"))) for n in (1, 2)]
        self.width = len(weights[f"{name('conv2')}.bias"])

    def of_logits(self, logits: HostArray) -> HostArray:
        return self._features(logits.astype(np.float32).clip(-_MAX_LOGIT, _MAX_LOGIT)[None])

    def of_mask(self, inside: HostArray) -> HostArray:
        return self._features(_convolved(inside.astype(np.float32)[None], *self._downsample))

    def _features(self, x_chw: HostArray) -> HostArray:
        for convolution, (scale, shift) in self._layers:
            x_chw = _convolved(x_chw, *convolution)
            x_chw = (x_chw - x_chw.mean(axis=0)) / np.sqrt(x_chw.var(axis=0) + CONV_NORM_EPSILON)
            x_chw = _gelu(x_chw * scale[:, None, None] + shift[:, None, None])
        return np.ascontiguousarray(x_chw.reshape(self.width, -1).T)


def _convolved(x_chw: HostArray, kernel: HostArray, bias: HostArray) -> HostArray:
    """Applies a convolution whose stride is its kernel's size."""
    step = kernel.shape[-1]
    side = x_chw.shape[-1] // step
    blocks = x_chw.reshape(-1, side, step, side, step)
    # Not a matrix product, whose threads would spin beside ONNX Runtime's.
    patches = np.ascontiguousarray(blocks.transpose(0, 2, 4, 1, 3))
    return np.asarray(np.einsum("ocij,cijyx->oyx", kernel, patches) + bias[:, None, None])
