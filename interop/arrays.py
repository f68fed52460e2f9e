"""Views of device memory that refuse to be used once the memory is gone."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from maskscope.interop.errors import OwnershipError


class Memory:
    """A span of device memory. Its owner calls `revoke` on freeing or unmapping it."""

    def __init__(self, address: int, size: int) -> None:
        self.size = size
        self._address = address
        self._gone: str | None = None

    @property
    def address(self) -> int:
        if self._gone:
            raise OwnershipError(f"Device memory was used after it was {self._gone}.")
        return self._address

    def revoke(self, how: str) -> None:
        self._gone = how

    def view(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> "DeviceArray":
        kind = np.dtype(dtype)
        strides = strides or _packed_strides(shape, kind.itemsize)
        last = sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        if offset + last + kind.itemsize > self.size:
            raise OwnershipError(f"A {shape} array of {kind} does not fit in {self.size} bytes.")
        return DeviceArray(self, offset, shape, strides, kind)


@lru_cache(maxsize=256)
def _packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class DeviceArray:
    """Strides are in bytes, as in NumPy. It owns nothing."""

    memory: Memory
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def address(self) -> int:
        return self.memory.address + self.offset

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def packed(self) -> bool:
        return self.strides == _packed_strides(self.shape, self.dtype.itemsize)

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        """Along the first axis, and without a step."""
        rows = range(self.shape[0])[index]
        if isinstance(rows, int):
            offset = self.offset + rows * self.strides[0]
            return DeviceArray(self.memory, offset, self.shape[1:], self.strides[1:], self.dtype)
        offset, shape = self.offset + rows.start * self.strides[0], (len(rows), *self.shape[1:])
        return DeviceArray(self.memory, offset, shape, self.strides, self.dtype)

    def transpose(self, *axes: int) -> "DeviceArray":
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in axes))


HostArray = NDArray[Any]
Array = HostArray | DeviceArray


def aligned(size: int, to: int = 256) -> int:
    return -(-size // to) * to
