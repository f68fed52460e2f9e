"""Rearranges weights in the ways that only the kernels need."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray, aligned
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2.checkpoint import Checkpoint


def joined(weights: Checkpoint, *names: str) -> Linear:
    """Concatenates linear layers that read the same input into one."""
    matrices, biases = zip(*map(weights.linear, names), strict=True)
    return np.hstack(matrices), np.hstack(biases)


def stacked(weights: Checkpoint, min_width: int, *names: str) -> Linear:
    """Stacks linear layers with separate inputs as groups, padding narrow ones with zeros."""
    matrices, biases = zip(*map(weights.linear, names), strict=True)
    width = max(min_width, *map(len, biases))

    def widened(part: HostArray) -> HostArray:
        return np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, width - part.shape[-1])])

    return np.stack([*map(widened, matrices)]), np.stack([*map(widened, biases)])


def convolution(weights: Checkpoint, name: str) -> Linear:
    """Returns a convolution as a linear layer on `Program.unfold`'s rows.

    The input channels are padded to a multiple of four.
    """
    kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
    kernel = np.pad(kernel, [(0, 0), (0, 0), (0, -kernel.shape[2] % 4), (0, 0)])
    matrix = kernel.reshape(-1, kernel.shape[3])
    padding = aligned(len(matrix), 8) - len(matrix)
    return np.pad(matrix, [(0, padding), (0, 0)]), weights[f"{name}.bias"]


def taps(weights: Checkpoint, name: str) -> HostArray:
    """Returns the kernel of a depthwise convolution, as taps × channels."""
    return weights.linear(name)[0]


def summed(weights: Checkpoint, *names: str) -> HostArray:
    """Returns the sum of the named vectors as one row."""
    return np.array([sum(weights[name].ravel() for name in names)])
