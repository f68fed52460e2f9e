"""Brings a result's masks to the host, decoding them wherever the scores are. Needs no GL."""

from typing import Any

import numpy as np

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.buffers import DeviceBuffer, Downloader
from maskscope.interop.gpu import Gpu
from maskscope.interop.meter import Meter, Traffic
from maskscope.interop.result import Result
from maskscope.interop.stream import Stream
from maskscope.render import decode_host
from maskscope.render.decode_device import DeviceDecoder
from maskscope.render.masks import Masks, label_dtype


class _DeviceReadback:
    def __init__(self, stream: Stream, traffic: Traffic) -> None:
        self._stream = stream
        self._decoder = DeviceDecoder(stream)
        self._labels, self._cells = DeviceBuffer(stream), DeviceBuffer(stream)
        self._downloader = Downloader(stream, traffic)

    def read(
        self, result: Result, images: list[DeviceArray]
    ) -> tuple[list[HostArray], Masks | None]:
        wanted, scores = list(images), result.scores
        with result.read_on(self._stream):
            if scores:
                labels = self._labels.array(result.rgba.shape[:2], label_dtype(scores.classes))
                cells = self._cells.array((*scores.values_chw.shape[1:], 2), np.uint8)
                self._decoder.decode(scores, labels, cells)
                wanted += [labels, cells]
            with self._stream.stage("download"):
                fetched = self._downloader.fetch(wanted)
        self._downloader.arrived.wait()
        self._stream.timer.poll()
        counts = self._decoder.counts() if scores else None
        return fetched[: len(images)], Masks(fetched[-2], fetched[-1], counts) if counts else None


class Readback:
    """Belongs to one thread. The arrays that it gives hold until its next call."""

    def __init__(self, gpu: Gpu | None, meter: Meter, traffic: Traffic) -> None:
        self._gpu = gpu
        self._meter = meter
        self._traffic = traffic
        self._stream: Stream | None = None
        self._device: _DeviceReadback | None = None

    def _on_device(self) -> _DeviceReadback:
        # Made on first need: results on the host must work even where kernels do not.
        if self._device is None:
            assert self._gpu is not None
            self._stream = self._stream or Stream(self._gpu, self._meter)
            self._device = _DeviceReadback(self._stream, self._traffic)
        return self._device

    def masks(self, result: Result) -> Masks | None:
        if isinstance(result.rgba, DeviceArray):
            return self._on_device().read(result, [])[1]
        if result.scores is None:
            return None
        with self._meter.stage("masks"):
            return decode_host.decode(result.scores, result.picture.size)

    def images_and_masks(self, result: Result) -> tuple[list[HostArray], Masks | None]:
        images: list[Any] = result.images
        if isinstance(result.rgba, DeviceArray):
            return self._on_device().read(result, images)
        return images, self.masks(result)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
