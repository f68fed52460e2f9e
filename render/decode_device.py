"""Decodes scores on the GPU, into any device memory."""

from pathlib import Path

import numpy as np

from maskscope.interop.arrays import DeviceArray
from maskscope.interop.buffers import DeviceBuffer, Mailbox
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
        self._post_kernel = stream.gpu.kernel(_KERNELS, "post_counts")
        self._winners, self._tally = DeviceBuffer(stream), DeviceBuffer(stream)
        self._mailbox = Mailbox(stream)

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
        (count,) = tally.shape
        with self._mailbox.writing(count) as posted:
            self._stream.launch(self._post_kernel, (count, 1), tally, posted, count)

    def counts(self) -> Counts | None:
        """Of the last `decode`, or None until the GPU has got that far."""
        tally = self._mailbox.read()
        return Counts(tuple(tally[:-1]), tally[-1]) if tally else None
