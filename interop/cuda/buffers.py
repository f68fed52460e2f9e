"""Provides device and pinned buffers, which are reallocated only when they must grow.

Each buffer belongs to a stream, which frees it on closing.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, Memory, aligned
from maskscope.interop.cuda.driver import cu
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.profiling.meter import Traffic


def _size(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize


class DeviceBuffer:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._memory: Memory | None = None
        self._last: tuple[object, DeviceArray] | None = None
        stream.on_close(self._free)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Returns a view of the buffer. If the buffer must grow, earlier views become invalid."""
        if self._last and self._last[0] == (shape, dtype):
            return self._last[1]
        size = _size(shape, dtype)
        if self._memory is None or self._memory.size < size:
            self.close()
            size = aligned(size)  # so that one more counter needs no new memory
            self._memory = Memory(int(cu.cuMemAlloc(size)), size)
        self._last = (shape, dtype), self._memory.view(shape, dtype)
        return self._last[1]

    def close(self) -> None:
        """Frees the memory before the stream closes, once the stream has finished with it."""
        self._stream.finish()
        self._free()

    def _free(self) -> None:
        memory, self._memory, self._last = self._memory, None, None
        if memory is not None:
            address = memory.address
            memory.revoke("freed")
            cu.cuMemFree(address)


class _PinnedBuffer:
    """Pins pages that NumPy owns, so that an array stays valid if it outlives the buffer."""

    _PAGE = 4096
    _DEVICE_MAP = 2

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._bytes: HostArray | None = None
        self._last: tuple[object, HostArray] | None = None
        self.device_address = 0
        stream.on_close(self._unpin)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        if self._last and self._last[0] == (shape, dtype):
            return self._last[1]
        size = _size(shape, dtype)
        if self._bytes is None or self._bytes.size < size:
            self._stream.finish()
            self._unpin()
            # The buffer takes whole pages, since CUDA refuses to pin a page twice.
            whole = aligned(size, self._PAGE)
            spare = np.empty(whole + self._PAGE, np.uint8)
            pages = spare[-spare.ctypes.data % self._PAGE :][:whole]
            cu.cuMemHostRegister(pages.ctypes.data, whole, self._DEVICE_MAP)
            self._bytes = pages
            self.device_address = int(cu.cuMemHostGetDevicePointer(pages.ctypes.data, 0))
        self._last = (shape, dtype), self._bytes[:size].view(dtype).reshape(shape)
        return self._last[1]

    def _unpin(self) -> None:
        pages, self._bytes, self._last = self._bytes, None, None
        if pages is not None:
            cu.cuMemHostUnregister(pages.ctypes.data)


class Uploader:
    """Uploads host arrays through pinned memory. The results are valid until the next `send`."""

    def __init__(self, stream: Stream, traffic: Traffic | None = Traffic.TO_DEVICE) -> None:
        self._stream, self._traffic = stream, traffic
        self._sent = Event(stream)
        self._buffers: list[tuple[_PinnedBuffer, DeviceBuffer]] = []

    def send(self, arrays: Sequence[HostArray], stage: str | None = None) -> list[DeviceArray]:
        while len(self._buffers) < len(arrays):
            self._buffers.append((_PinnedBuffer(self._stream), DeviceBuffer(self._stream)))
        self._sent.wait()
        copies = []
        for array, (pinned, device) in zip(arrays, self._buffers, strict=False):
            staged = pinned.array(array.shape, array.dtype)
            np.copyto(staged, array)
            copies.append((device.array(array.shape, array.dtype), staged))
        with self._stream.stage(stage) if stage else nullcontext():
            for target, staged in copies:
                self._stream.upload(target, staged, self._traffic)
        self._stream.record(self._sent)
        return [target for target, _ in copies]


class Downloader:
    """Fetches device arrays into pinned memory, which the next `fetch` overwrites."""

    def __init__(self, stream: Stream, traffic: Traffic) -> None:
        self.arrived = Event(stream)
        self._stream = stream
        self._traffic = traffic
        self._buffers: list[_PinnedBuffer] = []

    def fetch(self, arrays: Sequence[DeviceArray]) -> list[HostArray]:
        """Starts the downloads. The returned arrays are filled once `arrived` has passed."""
        while len(self._buffers) < len(arrays):
            self._buffers.append(_PinnedBuffer(self._stream))
        fetched = []
        for array, pinned in zip(arrays, self._buffers, strict=False):
            fetched.append(pinned.array(array.shape, array.dtype))
            self._stream.download(fetched[-1], array, self._traffic, is_pinned=True)
        self._stream.record(self.arrived)
        return fetched


class HostCounters:
    """A few counters that a kernel writes straight into host memory.

    A download between a map and its unmap, however small, costs as much again as the map.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._pinned = _PinnedBuffer(stream)
        self._arrived = Event(stream)
        self._counters: HostArray | None = None

    @contextmanager
    def writing(self, count: int) -> Iterator[DeviceArray]:
        """Yields the counters as a device array, for the kernels launched in the block."""
        self._counters = counters = self._pinned.array((count,), np.uint32)
        memory = Memory(self._pinned.device_address, counters.nbytes)
        try:
            yield memory.view(counters.shape, counters.dtype)
        finally:
            memory.revoke("handed to the host")
        self._stream.record(self._arrived)
        self._stream.meter.count(Traffic.COUNTERS, counters.nbytes)

    def read(self) -> list[int] | None:
        """Returns the counters that were written last, or None until the GPU has written them."""
        if self._counters is None or not self._arrived.passed():
            return None
        return list(self._counters.tolist())
