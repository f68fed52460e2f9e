"""Pictures that lie in GPU memory, and the pool that holds that memory."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.profiling.meter import Meter, Traffic


class _Block:
    def __init__(self, stream: Stream) -> None:
        self.buffer = DeviceBuffer(stream)
        self.used = Event(stream)  # passes after the write and after every read so far
        self.holder: Callable[[], DevicePixels | None] = lambda: None


@dataclass(frozen=True)
class SemiPlanar:
    """NV12 or P010 as one array: the rows of Y, then half as many of U and V in turn."""

    width: int
    height: int
    shift: int  # by which the samples lie too high

    def on_device(self, array: DeviceArray) -> list[DeviceArray]:
        chroma, size = array[self.height :], array.dtype.itemsize
        shape, strides = (chroma.shape[0], chroma.shape[1] // 2), (chroma.strides[0], 2 * size)
        u, v = (
            array.memory.view(shape, array.dtype, chroma.offset + n, strides) for n in (0, size)
        )
        return [array[: self.height].columns(0, self.width), u, v]

    def on_host(self, array: HostArray) -> list[HostArray]:
        luma, chroma = np.split(array >> self.shift, [self.height])
        return [luma[:, : self.width], chroma[:, ::2], chroma[:, 1::2]]


class DevicePixels:
    """RGBA, or else YUV in a `layout`. Any thread may read them, also after their pool closed."""

    def __init__(
        self, pool: "PixelPool", block: _Block, array: DeviceArray, layout: SemiPlanar | None
    ) -> None:
        self.shape = (layout.height, layout.width) if layout else array.shape
        self.dtype, self.layout = array.dtype, layout
        self._pool, self._block, self._array = pool, block, array
        self._host: list[HostArray] | None = None

    @contextmanager
    def read_on(self, stream: Stream) -> Iterator[list[DeviceArray] | None]:
        """The planes, for work on `stream` in the block. None if it cannot reach them."""
        with self._pool.lock:
            if self._pool.is_closed or stream.gpu.ordinal != self._pool.stream.gpu.ordinal:
                self.on_host()
                stream.gpu.bind()
                yield None
                return
            stream.wait_for(self._block.used)
            try:
                yield self.layout.on_device(self._array) if self.layout else [self._array]
            finally:
                stream.record(self._block.used)

    def on_host(self) -> list[HostArray]:
        """Downloads the planes once."""
        with self._pool.lock:
            if self._host is None:
                stream, pixels = self._pool.stream, np.empty(self._array.shape, self.dtype)
                stream.gpu.bind()
                stream.download(pixels, self._array, Traffic.TO_HOST)
                stream.finish()
                self._host = self.layout.on_host(pixels) if self.layout else [pixels]
            return self._host


class PixelPool:
    """A prompt keeps its picture for any length of time, so a block is free once nobody holds it.

    `stream` is used under `lock` only.
    """

    def __init__(self, gpu: Gpu, meter: Meter, follows_default: bool = False) -> None:
        self.stream = Stream(gpu, meter, follows_default=follows_default)
        self.lock = threading.RLock()
        self.is_closed = False
        self._blocks: list[_Block] = []

    def make(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        fill: Callable[[DeviceArray], None],
        layout: SemiPlanar | None = None,
    ) -> DevicePixels:
        """`fill` writes the array on `stream`."""
        with self.lock:
            self.stream.gpu.bind()
            block = next((block for block in self._blocks if block.holder() is None), None)
            if block is None:
                self._blocks.append(block := _Block(self.stream))
            block.used.wait()
            array = block.buffer.array(shape, dtype)
            fill(array)
            self.stream.record(block.used)
            pixels = DevicePixels(self, block, array, layout)
            block.holder = weakref.ref(pixels)
            return pixels

    def close(self) -> None:
        """Pixels that are still held move to the host."""
        with self.lock:
            if self.is_closed:
                return
            self.is_closed = True
            try:
                self.stream.gpu.bind()
                for block in self._blocks:
                    block.used.wait()
                    if pixels := block.holder():
                        pixels.on_host()
            finally:
                self.stream.close()
