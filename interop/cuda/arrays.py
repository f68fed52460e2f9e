"""Provides views of device memory that raise an error if used after the memory is gone."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from maskscope.interop.system.errors import OwnershipError


class Memory:
    """A span of device memory. Its owner calls `revoke` on freeing or unmapping it."""

    def __init__(self, address: int, size: int) -> None:
        self.size = size
        self._address = address
        self._revoked: str | None = None

    @property
    def address(self) -> int:
        if self._revoked:
            raise OwnershipError(f"Device memory was used after it was {self._revoked}.")
        return self._address

    def revoke(self, how: str) -> None:
        self._revoked = how

    def view(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> "DeviceArray":
        layout = _layout(shape, strides, np.dtype(dtype))
        if offset + layout.extent > self.size:
            raise OwnershipError(
                f"A {shape} array of {layout.dtype} does not fit in {self.size} bytes."
            )
        return DeviceArray(self, offset, layout)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int
    packed: bool
    extent: int  # from the first byte to past the last


@lru_cache(maxsize=1024)
def _layout(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, kind: np.dtype[Any]
) -> _Layout:
    """Computes an array's layout. It is cached, since every frame uses the same few."""
    packed = tuple(kind.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = strides or packed
    last = sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    size = math.prod(shape) * kind.itemsize
    return _Layout(shape, strides, kind, size, strides == packed, last + kind.itemsize)


class DeviceArray:
    """An immutable view of device memory that owns nothing. Strides are in bytes, as in NumPy."""

    __slots__ = ("dtype", "memory", "nbytes", "offset", "packed", "shape", "strides")

    def __init__(self, memory: Memory, offset: int, layout: _Layout) -> None:
        self.memory, self.offset = memory, offset
        self.shape, self.strides, self.dtype, self.nbytes, self.packed, _ = layout

    @property
    def address(self) -> int:
        return self.memory.address + self.offset

    def _part(self, skip: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> "DeviceArray":
        return DeviceArray(self.memory, self.offset + skip, _layout(shape, strides, self.dtype))

    def __getitem__(self, index: int | slice | None) -> "DeviceArray":
        """Indexes or slices the first axis, without a step. None adds an axis."""
        if index is None:
            return self._part(0, (1, *self.shape), (0, *self.strides))
        rows, strides = range(self.shape[0])[index], self.strides
        if isinstance(rows, int):
            return self._part(rows * strides[0], self.shape[1:], strides[1:])
        return self._part(rows.start * strides[0], (len(rows), *self.shape[1:]), strides)

    def columns(self, start: int, stop: int) -> "DeviceArray":
        """Returns a view of a matrix's columns from `start` up to `stop`."""
        return self._part(start * self.strides[1], (self.shape[0], stop - start), self.strides)

    def reshape(self, rows: int) -> "DeviceArray":
        """Returns a packed array as a matrix with that many rows."""
        shape = rows, math.prod(self.shape) // rows
        if not self.packed or math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"A {self.shape} array cannot be seen as {rows} rows.")
        return self.memory.view(shape, self.dtype, self.offset)

    def transpose(self, *axes: int) -> "DeviceArray":
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return self._part(0, shape, strides)


HostArray = NDArray[Any]
Array = HostArray | DeviceArray


def aligned(size: int, to: int = 256) -> int:
    return -(-size // to) * to
