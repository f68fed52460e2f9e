"""Picks a frame's detections from a model's rows on the GPU, with no wait and no download."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Uploader
from maskscope.interop.cuda.stream import BLOCK, Argument, Stream
from maskscope.interop.frames.detection_table import MAX_DETECTIONS, TABLE_SHAPE
from maskscope.interop.frames.sampling import Placement
from maskscope.models.model import Allocate
from maskscope.models.onnx.detectors.layout import Columns, MaskMaps
from maskscope.models.onnx.detectors.select_host import Selection

_KERNELS = Path(__file__).with_name("select.cu")
_TYPES = "float32", "float16", "int64", "int32"
_CANDIDATE_BYTES = 32
_Outputs = Mapping[str, DeviceArray]


def _matrix(part: Columns | None, outputs: _Outputs) -> tuple[Argument, ...]:
    if part is None:
        return 0, 0, 0, 0
    values = part.of(outputs)
    return values, *values.strides, _TYPES.index(values.dtype.name)


class DeviceSelector:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._list, self._keep, self._mask_logits = (
            stream.gpu.kernel(_KERNELS, name)
            for name in ("list_candidates", "keep_best", "mask_logits")
        )
        self._candidates, self._tally = DeviceBuffer(stream), DeviceBuffer(stream)
        self._uploader = Uploader(stream, traffic=None)  # no pixels, and only after a change
        self._tables: tuple[Selection, list[DeviceArray]] | None = None

    def _tables_of(self, how: Selection) -> tuple[Argument, Argument]:
        """Returns the grid, if there is one, and which classes are wanted."""
        if self._tables is None or self._tables[0] is not how:
            tables = [how.is_wanted, *([] if how.grid is None else [how.grid])]
            self._tables = how, self._uploader.send(tables)
        is_wanted, *grid = self._tables[1]
        return grid[0] if grid else 0, is_wanted

    def select(
        self, how: Selection, outputs: _Outputs, placement: Placement, allocate: Allocate
    ) -> DeviceArray:
        """Returns the table of detections."""
        stream, layout = self._stream, how.layout
        rows, columns = layout.scores.of(outputs).shape
        most = max(rows, 1) * (columns if layout.has_pairs else 1)
        candidates = self._candidates.array((most, _CANDIDATE_BYTES), np.uint8)
        table: DeviceArray = allocate(f"table {layout.boxes.output}", TABLE_SHAPE, np.float32)
        tally, geometry = self._tally.array((2,), np.uint32), layout.to_picture(placement)
        parts = layout.boxes, layout.scores, layout.objectness, layout.labels
        stream.zero(tally)
        stream.zero(table)
        stream.launch(
            self._list,
            (-(-max(rows, 1) // BLOCK[1]), BLOCK[1]),
            *(argument for part in parts for argument in _matrix(part, outputs)),
            *(rows, columns, int(layout.activation), layout.has_pairs, layout.is_centred),
            *(*self._tables_of(how), how.classes, float(how.threshold)),
            *(*geometry.ravel().tolist(), candidates, tally),
        )
        nms = layout.nms_iou is not None, float(layout.nms_iou or 0)
        bounds = geometry[2:].ravel().tolist()
        stream.launch(self._keep, BLOCK, candidates, tally, *nms, *bounds, table)
        return table

    def mask_logits(
        self, masks: MaskMaps, outputs: _Outputs, table: DeviceArray, allocate: Allocate
    ) -> DeviceArray:
        """Returns room for a map for each possible detection, of which those found are filled."""
        count, height, width = (maps := masks.of(outputs)).shape
        # One row may be found as several classes. Masks at the input's size never are.
        room = MAX_DETECTIONS if masks.has_batch else min(max(count, 1), MAX_DETECTIONS)
        logits: DeviceArray = allocate(f"masks {masks.output}", (room, height, width), np.float16)
        flat = maps, maps.strides[0], maps.dtype.itemsize, _TYPES.index(maps.dtype.name)
        self._stream.launch(
            self._mask_logits,
            (height * width, BLOCK[1]),
            *(table, *flat, *_matrix(masks.weights, outputs)),
            *(count, height * width, float(masks.threshold), logits),
        )
        return logits
