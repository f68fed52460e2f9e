"""Copies a result's layer to the host, and decodes it wherever it is. It needs no GL."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Downloader
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import LazyStream, Stream
from maskscope.interop.frames.detection_table import TABLE_SHAPE
from maskscope.interop.frames.result import Detections, Field, Form, Layer, Result, Scores
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.render import decode_detections, decode_host
from maskscope.render.decode_device import DeviceDecoder
from maskscope.render.masks import Masks, Shades, label_dtype

_Read = tuple[list[HostArray], Masks | Shades | None]
_Collect = Callable[[], _Read]


def decoded_shapes(layer: Layer, size: tuple[int, int]) -> list[tuple[tuple[int, ...], DTypeLike]]:
    cells = layer.size[::-1]
    if isinstance(layer, Detections):
        return [(size[::-1], np.uint8), (TABLE_SHAPE, np.float32)]
    if isinstance(layer, Scores):
        return [(size[::-1], label_dtype(layer.classes)), ((*cells, 2), np.uint8)]
    is_picture = layer.form == Form.PICTURE
    return [((*cells, 4), np.uint8) if is_picture else (cells, np.float32), ((1, 2), np.float32)]


def decode_on_host(layer: Layer, size: tuple[int, int]) -> Masks | Shades:
    if isinstance(layer, Detections):
        return decode_detections.decode(layer, size)
    return decode_host.shade(layer) if isinstance(layer, Field) else decode_host.decode(layer, size)


class _DeviceReadback:
    def __init__(self, stream: Stream, traffic: Traffic) -> None:
        self._stream = stream
        self._decoder = DeviceDecoder(stream)
        self._buffers = DeviceBuffer(stream), DeviceBuffer(stream)
        self._downloader = Downloader(stream, traffic)

    def begin(self, result: Result, images: list[DeviceArray], layer: Layer | None) -> _Collect:
        wanted = list(images)
        with result.read_on(self._stream):
            if layer:
                shapes = zip(self._buffers, decoded_shapes(layer, result.picture.size), strict=True)
                wanted += [buffer.array(*shape_and_dtype) for buffer, shape_and_dtype in shapes]
                self._decoder.decode(layer, *wanted[-2:])
            with self._stream.stage("download"):
                return partial(self._collect, self._downloader.fetch(wanted), layer)

    def _collect(self, fetched: list[HostArray], layer: Layer | None) -> _Read:
        self._stream.gpu.bind()
        self._downloader.arrived.wait()
        if not (layer and (counts := self._decoder.counts())):
            return fetched, None
        kind = Shades if isinstance(layer, Field) else Masks
        return fetched[:-2], kind(fetched[-2], fetched[-1], counts)


class Readback:
    """Reads results back to the host. It belongs to one thread.

    The arrays of a read stay valid for `depth` reads, that one included.
    """

    def __init__(self, gpu: Gpu | None, meter: Meter, traffic: Traffic, depth: int = 1) -> None:
        self._meter, self._traffic, self._depth = meter, traffic, depth
        self._stream = LazyStream(gpu, meter)
        self._readers: deque[_DeviceReadback] = deque()

    def _on_device(self) -> _DeviceReadback:
        if len(self._readers) < self._depth:
            self._readers.append(_DeviceReadback(self._stream.get(), self._traffic))
        else:
            self._readers.rotate(-1)
        return self._readers[-1]

    def begin(self, result: Result, images: list[Any], layer: Layer | None) -> _Collect:
        """Starts a read, and returns a function that waits for it, which any thread may call.

        The result may be released at once.
        """
        if result.is_on_device:
            return self._on_device().begin(result, images, layer)
        return partial(self._on_host, images, layer, result.picture.size)

    def _on_host(self, images: list[Any], layer: Layer | None, size: tuple[int, int]) -> _Read:
        if layer is None:
            return images, None
        with self._meter.stage("masks"):
            return images, decode_on_host(layer, size)

    def _read(self, result: Result, images: list[Any]) -> _Read:
        read = self.begin(result, images, result.layer)()
        if result.is_on_device:
            self._stream.get().timer.poll()
        return read

    def masks(self, result: Result) -> Masks | None:
        decoded = self._read(result, [])[1]
        return decoded if isinstance(decoded, Masks) else None

    def detections(self, result: Result) -> Detections | None:
        """Returns a result's detections on the host, once they are there. They stay valid."""
        if not ((layer := result.detections) and result.is_on_device):
            return layer
        stream = self._stream.get()

        def fetched(array: Any) -> HostArray:
            stream.download(copy := np.empty(array.shape, array.dtype), array, self._traffic)
            stream.finish()
            return copy

        with result.read_on(stream):
            table = fetched(layer.table)
            used = slice(max(int(table[0, 0]), 1))
            return layer.with_arrays([table, *(fetched(each[used]) for each in layer.arrays[1:])])

    def images_and_layer(self, result: Result) -> _Read:
        return self._read(result, list(result.images.values()))

    def close(self) -> None:
        self._stream.close()
