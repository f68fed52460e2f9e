"""Manages the kernels' device memory: weights that are uploaded once, and reusable scratch."""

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
    """Holds one or more linear layers of the same shape, which run side by side as groups."""

    matrix: DeviceArray  # groups × outputs × inputs
    bias: DeviceArray


class Constants(Generic[AnyWeights]):
    """Caches device arrays derived from the weights, keyed by the function and its arguments."""

    def __init__(self, weights: AnyWeights, stream: Stream) -> None:
        self.weights, self._stream = weights, stream
        self._cache: dict[Hashable, Any] = {}

    def __getitem__(self, name: str) -> DeviceArray:
        return self.of(operator.getitem, name)

    def of(
        self, make: Callable[..., HostArray], *arguments: Hashable, dtype: DTypeLike = np.float16
    ) -> DeviceArray:
        """Returns `make(weights, *arguments)` on the device, computing it only once."""
        if (make, arguments) not in self._cache:
            self._cache[make, arguments] = self.send(make(self.weights, *arguments), dtype)
        cached: DeviceArray = self._cache[make, arguments]
        return cached

    def layer(self, fold: Callable[..., Linear], *arguments: Hashable) -> Layer:
        """Returns `fold(weights, *arguments)` on the device.

        Its matrix may be a stack of matrices.
        """
        if (fold, arguments) not in self._cache:
            matrix, bias = fold(self.weights, *arguments)
            stack = matrix.reshape(-1, *matrix.shape[-2:]).swapaxes(1, 2)
            self._cache[fold, arguments] = Layer(self.send(stack), self.send(bias))
        cached: Layer = self._cache[fold, arguments]
        return cached

    def send(self, values: HostArray, dtype: DTypeLike = np.float16) -> DeviceArray:
        with np.errstate(over="ignore"):  # the tracker reports the non-finite results
            host = np.ascontiguousarray(values, dtype)
        array = DeviceBuffer(self._stream).array(host.shape, host.dtype)
        self._stream.upload(array, host, traffic=None)
        return array


class Scratch:
    """Allocates temporary arrays for the graphs of one stream, which never run concurrently.

    Launches are recorded in the order in which they run. So once Python drops the last view of
    an array, no later launch reads it, and its memory can be given out again.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._free: list[tuple[int, int]] = []  # size and address
        self._buffers: list[DeviceBuffer] = []

    def array(self, shape: tuple[int, ...], dtype: DTypeLike = np.float16) -> DeviceArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if block := min((block for block in self._free if block[0] >= size), default=None):
            self._free.remove(block)
        else:
            self._buffers.append(DeviceBuffer(self._stream))
            block = size, self._buffers[-1].array((size,), np.uint8).address
        memory = Memory(block[1], size)
        weakref.finalize(memory, self._free.append, block)
        return memory.view(shape, dtype)

    def close(self) -> None:
        """Frees all of it. No graph that was recorded with it may run again."""
        while self._buffers:
            self._buffers.pop().close()
