"""Folds that only the kernels need."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray, aligned
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2.checkpoint import Checkpoint


def joined(weights: Checkpoint, *names: str) -> Linear:
    """Layers that read the same input, side by side."""
    matrices, biases = zip(*map(weights.linear, names), strict=True)
    return np.hstack(matrices), np.hstack(biases)


def stacked(weights: Checkpoint, least_width: int, *names: str) -> Linear:
    """Layers with inputs of their own, as groups. Narrow ones are filled up with zeros."""
    matrices, biases = zip(*map(weights.linear, names), strict=True)
    width = max(least_width, *map(len, biases))

    def widened(part: HostArray) -> HostArray:
        return np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, width - part.shape[-1])])

    return np.stack([*map(widened, matrices)]), np.stack([*map(widened, biases)])


def convolution(weights: Checkpoint, name: str) -> Linear:
    """For the rows that `Program.unfold` gives, of at least four channels."""
    kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
    kernel = np.pad(kernel, [(0, 0), (0, 0), (0, -kernel.shape[2] % 4), (0, 0)])
    matrix = kernel.reshape(-1, kernel.shape[3])
    spare = aligned(len(matrix), 8) - len(matrix)
    return np.pad(matrix, [(0, spare), (0, 0)]), weights[f"{name}.bias"]


def taps(weights: Checkpoint, name: str) -> HostArray:
    """Taps × channels, of a convolution with one input for each output."""
    return weights.linear(name)[0]


def summed(weights: Checkpoint, *names: str) -> HostArray:
    """Vectors, as one row."""
    return np.array([sum(weights[name].ravel() for name in names)])
