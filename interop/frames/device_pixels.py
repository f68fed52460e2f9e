"""Stores pictures in a pool of GPU memory."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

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
    """The layout of NV12 or P010: the rows of Y, then half as many of interleaved U and V."""

    width: int
    height: int
    shift: int  # how many bits the samples are shifted left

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


@lru_cache(maxsize=256)
def _planes_of(array: DeviceArray, layout: SemiPlanar | None) -> Sequence[DeviceArray]:
    """Returns views of the planes. They are cached, since a pool reuses its few arrays."""
    return layout.on_device(array) if layout else [array]


class DevicePixels:
    """A picture's pixels on the GPU: RGBA, or YUV if there is a `layout`.

    Any thread may read them, even after their pool has closed.
    """

    def __init__(
        self, pool: "PixelPool", block: _Block, array: DeviceArray, layout: SemiPlanar | None
    ) -> None:
        self.shape = (layout.height, layout.width) if layout else array.shape
        self.dtype, self.layout = array.dtype, layout
        self._pool, self._block, self._array = pool, block, array
        self._host: list[HostArray] | None = None

    @contextmanager
    def read_on(self, stream: Stream) -> Iterator[Sequence[DeviceArray] | None]:
        """Yields the planes for work on `stream`, or None if that stream cannot reach them."""
        with self._pool.lock:
            if self._pool.is_closed or stream.gpu.ordinal != self._pool.stream.gpu.ordinal:
                self.on_host()
                stream.gpu.bind()
                yield None
                return
            stream.wait_for(self._block.used)
            try:
                yield _planes_of(self._array, self.layout)
            finally:
                stream.record(self._block.used)

    def on_host(self) -> list[HostArray]:
        """Returns the planes on the host, and downloads them on the first call."""
        with self._pool.lock:
            if self._host is None:
                stream, pixels = self._pool.stream, np.empty(self._array.shape, self.dtype)
                stream.gpu.bind()
                stream.download(pixels, self._array, Traffic.TO_HOST)
                stream.finish()
                self._host = self.layout.on_host(pixels) if self.layout else [pixels]
            return self._host


class PixelPool:
    """A pool of GPU memory for pictures.

    A block is reused only once nothing refers to its pixels, since a prompt may keep its picture
    indefinitely. Use `stream` only under `lock`.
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
        """Returns new pixels in a free block. `fill` must write the array on `stream`."""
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
        """Frees the pool, after moving the pixels that are still in use to the host."""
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
