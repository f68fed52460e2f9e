"""Device memory for the kernels: weights that are sent once, and scratch that is reused."""

import math
import operator
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, Memory
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.stream import Stream
from maskscope.models.nn.weights import AnyWeights, Linear


@dataclass(frozen=True)
class Layer:
    """Linear layers of one shape, side by side."""

    matrix: DeviceArray  # groups × outputs × inputs
    bias: DeviceArray


class Constants(Generic[AnyWeights]):
    """Each is made by a function of the weights and some details, and is kept under those."""

    def __init__(self, weights: AnyWeights, stream: Stream) -> None:
        self.weights, self._stream = weights, stream
        self._kept: dict[Hashable, Any] = {}

    def __getitem__(self, name: str) -> DeviceArray:
        return self.of(operator.getitem, name)

    def of(
        self, make: Callable[..., HostArray], *details: Hashable, dtype: DTypeLike = np.float16
    ) -> DeviceArray:
        if (make, details) not in self._kept:
            self._kept[make, details] = self.send(make(self.weights, *details), dtype)
        kept: DeviceArray = self._kept[make, details]
        return kept

    def layer(self, fold: Callable[..., Linear], *details: Hashable) -> Layer:
        """A fold may give a stack of matrices."""
        if (fold, details) not in self._kept:
            matrix, bias = fold(self.weights, *details)
            stack = matrix.reshape(-1, *matrix.shape[-2:]).swapaxes(1, 2)
            self._kept[fold, details] = Layer(self.send(stack), self.send(bias))
        kept: Layer = self._kept[fold, details]
        return kept

    def send(self, values: HostArray, dtype: DTypeLike = np.float16) -> DeviceArray:
        with np.errstate(over="ignore"):  # the tracker reports what comes of it
            host = np.ascontiguousarray(values, dtype)
        array = DeviceBuffer(self._stream).array(host.shape, host.dtype)
        self._stream.upload(array, host, traffic=None)
        return array


class Scratch:
    """For the graphs of one stream, which run in turn.

    Launches are recorded in the order in which they run. So once Python drops the last view of
    an array, no later launch reads it, and its memory can be given out again.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._free: list[tuple[int, int]] = []  # size and address

    def array(self, shape: tuple[int, ...], dtype: DTypeLike = np.float16) -> DeviceArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if block := min((block for block in self._free if block[0] >= size), default=None):
            self._free.remove(block)
        else:
            block = size, DeviceBuffer(self._stream).array((size,), np.uint8).address
        memory = Memory(block[1], size)
        weakref.finalize(memory, self._free.append, block)
        return memory.view(shape, dtype)
