"""Decodes scores on the GPU, into any device memory."""

from pathlib import Path

import numpy as np

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.buffers import DeviceBuffer, Downloader
from maskscope.interop.meter import Traffic
from maskscope.interop.result import Scores
from maskscope.interop.stream import Stream
from maskscope.render.masks import Counts

_KERNELS = Path(__file__).with_name("decode.cu")
_ROWS_PER_THREAD = 4


class DeviceDecoder:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._cells_kernel = stream.gpu.kernel(_KERNELS, "decode_cells")
        self._labels_kernel = stream.gpu.kernel(_KERNELS, "decode_labels")
        self._winners, self._tally = DeviceBuffer(stream), DeviceBuffer(stream)
        self._downloader = Downloader(stream, Traffic.COUNTERS)
        self._coming: HostArray | None = None

    def decode(self, scores: Scores, labels: DeviceArray, cells: DeviceArray) -> None:
        """Fills `labels` and `cells`, as in `Masks`. Their rows may be pitched."""
        values = scores.values_chw
        assert isinstance(values, DeviceArray)
        height, width = labels.shape
        tally = self._tally.array((scores.classes + 1,), np.uint32)
        common: tuple[DeviceArray | int | float, ...] = (
            values,
            *values.strides,
            *(values.shape[0], values.dtype == np.float16),
            *(*scores.size, scores.threshold),
            self._winners.array(values.shape[1:], np.uint16),
            tally,
        )
        with self._stream.stage("masks"):
            self._stream.zero(tally)
            self._stream.launch(
                self._cells_kernel,
                scores.size,
                *common,
                *(cells, cells.strides[0], scores.probabilities),
            )
            self._stream.launch(
                self._labels_kernel,
                (width, -(-height // _ROWS_PER_THREAD)),
                *common,
                *(labels, labels.strides[0], labels.dtype.itemsize),
                *(width, height, _ROWS_PER_THREAD),
                shared_bytes=4 * scores.classes,
            )
        (self._coming,) = self._downloader.fetch([tally])

    def counts(self) -> Counts | None:
        """Of the last `decode`, or None until the GPU has got that far."""
        if self._coming is None or not self._downloader.arrived.passed():
            return None
        *pixels, non_finite = self._coming.tolist()
        return Counts(tuple(pixels), non_finite)
