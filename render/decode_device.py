"""Decodes layers on the GPU, into any device memory."""

import math
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, HostCounters, Uploader
from maskscope.interop.cuda.stream import Argument, Stream
from maskscope.interop.frames.detection_table import TABLE_SHAPE
from maskscope.interop.frames.result import Detections, Field, Form, Layer, Scores
from maskscope.interop.frames.sampling import Span
from maskscope.render.masks import Counts, drawn_labels

_KERNELS = Path(__file__).with_name("decode.cu")
_NAMES = (
    *("decode_cells", "label_cells", "decode_labels", "post_counts"),
    *("shade_scalars", "shade_picture", "post_limits", "label_detections"),
)
_ROWS_PER_THREAD = 4


def _tap_table(span: Span, cells: int, pixels: int, nearest: bool) -> HostArray:
    """Returns the kernel's `Taps` for each row or column of the picture."""
    low, high, *weights = span.taps(cells, nearest)
    table = np.full((pixels, 4), -1, np.int32)
    table[span.pixels] = np.column_stack([low, high, *(w.view(np.int32) for w in weights)])
    return table


class DeviceDecoder:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._kernels = {name: stream.gpu.kernel(_KERNELS, name) for name in _NAMES}
        self._winners, self._tally = DeviceBuffer(stream), DeviceBuffer(stream)
        self._host_counters = HostCounters(stream)
        self._uploader = Uploader(stream, traffic=None)  # no pixels, and only when a size changes
        self._drawn_uploader = Uploader(stream)
        self._taps: list[DeviceArray] = []
        self._taps_for: object = None
        self._form = Form.SCORES  # of the last layer

    def decode(self, layer: Layer, first: DeviceArray, second: DeviceArray) -> None:
        """Fills the two arrays of `Masks` or of `Shades`. Their rows may be pitched."""
        self._form = layer.form
        if isinstance(layer, Detections):
            self._label_detections(layer, first, second)
            return
        values = layer.values_chw
        assert isinstance(values, DeviceArray)
        channels, is_half = values.shape[0], values.dtype == np.float16
        source: tuple[Argument, ...] = values, *values.strides, channels, is_half, *layer.size
        if isinstance(layer, Scores):
            self._label(layer, source, first, second)
        else:
            self._shade(layer, source, first, second)

    def _label(
        self, scores: Scores, source: tuple[Argument, ...], labels: DeviceArray, cells: DeviceArray
    ) -> None:
        stream, kernels, classes = self._stream, self._kernels, scores.classes
        height, width = labels.shape
        taps, drawn = self._taps_of(scores, (width, height)), self._drawn(scores, (width, height))
        tally = self._tally.array((classes + 1,), np.uint32)
        winners = self._winners.array(scores.size[::-1], np.uint16)
        split = scores.threshold, scores.implies_background
        common: tuple[Argument, ...] = *source, *split, winners, tally
        per_cell: tuple[Argument, ...] = *common, cells, cells.strides[0]
        with stream.stage("masks"):
            stream.zero(tally)
            if scores.form == Form.LABELS:
                stream.launch(kernels["label_cells"], scores.size, *per_cell, classes)
            else:
                per_cell += scores.probabilities, scores.form == Form.MATTE
                stream.launch(kernels["decode_cells"], scores.size, *per_cell)
            stream.launch(
                kernels["decode_labels"],
                (width, -(-height // _ROWS_PER_THREAD)),
                *common,
                *(labels, labels.strides[0], labels.dtype.itemsize),
                *(width, height, _ROWS_PER_THREAD),
                *taps,
                *drawn,
                classes,
                shared_bytes=4 * classes,
            )
        with self._host_counters.writing(classes + 1) as posted:
            stream.launch(kernels["post_counts"], (classes + 1, 1), tally, posted, classes + 1)

    def _label_detections(self, layer: Detections, labels: DeviceArray, copy: DeviceArray) -> None:
        stream, table, size = self._stream, layer.table, (labels.shape[1], labels.shape[0])
        assert isinstance(table, DeviceArray)
        logits: Argument = layer.logits if isinstance(layer.logits, DeviceArray) else 0
        taps, words = self._taps_of(layer, size), math.prod(TABLE_SHAPE)
        with stream.stage("masks"):
            stream.copy(copy, table)
            source: tuple[Argument, ...] = table, logits, *layer.size, layer.crops_masks
            target: tuple[Argument, ...] = labels, labels.strides[0], *size, *taps
            stream.launch(self._kernels["label_detections"], size, *source, *target)
        with self._host_counters.writing(words) as posted:
            stream.launch(self._kernels["post_counts"], (words, 1), table, posted, words)

    def _drawn(self, scores: Scores, size: tuple[int, int]) -> tuple[Argument, ...]:
        if not scores.drawn:
            return 0, 0, 0, 0, 0
        left, top, labels = drawn_labels(scores, size)
        return *self._drawn_uploader.send([labels]), left, top, *labels.shape[::-1]

    def _taps_of(self, layer: Layer, size: tuple[int, int]) -> list[DeviceArray]:
        nearest = layer.form == Form.LABELS
        if self._taps_for != (key := (layer.placement, layer.size, size, nearest)):
            axes = zip(layer.placed_on(size), layer.size, size, strict=True)
            self._taps = self._uploader.send([_tap_table(*axis, nearest) for axis in axes])
            self._taps_for = key
        return self._taps

    def _shade(
        self, field: Field, source: tuple[Argument, ...], shades: DeviceArray, limits: DeviceArray
    ) -> None:
        stream, tally = self._stream, self._tally.array((3,), np.uint32)
        low, high = map(float, field.limits or (0, 1))
        how: tuple[Argument, ...]
        if field.form == Form.PICTURE:
            name, how = "shade_picture", (low, 1 / (high - low), field.bgr)
        else:
            rows, columns = field.unpadded
            name, how = "shade_scalars", (columns.start, columns.stop, rows.start, rows.stop)
        with stream.stage("masks"):
            stream.zero(tally)
            target = tally, shades, shades.strides[0]
            stream.launch(self._kernels[name], field.size, *source, *target, *how)
        with self._host_counters.writing(3) as posted:
            given = field.limits is not None, low, high
            stream.launch(self._kernels["post_limits"], (1, 1), tally, posted, limits, *given)

    def counts(self) -> Counts | None:
        """Returns the counts of the last `decode`, or None until the GPU has finished it."""
        if not (tally := self._host_counters.read()):
            return None
        if self._form in (Form.BOXES, Form.INSTANCES):
            return Counts.of_table(np.array(tally, np.uint32).view(np.float32).reshape(TABLE_SHAPE))
        if self._form not in (Form.SCALAR, Form.PICTURE):
            return Counts(tuple(tally[:-1]), tally[-1])
        low, high = np.array(tally[:2], np.uint32).view(np.float32).tolist()
        return Counts((), tally[-1], (low, high))
