"""Decodes a result's scores into a caller's CUDA array of ids."""

from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Uploader
from maskscope.interop.cuda.dlpack import ArrayImporter
from maskscope.interop.cuda.stream import Argument, Stream
from maskscope.interop.frames.detection_table import MAX_DETECTIONS
from maskscope.interop.frames.result import Layer, Result
from maskscope.interop.system.errors import InputError
from maskscope.render.decode_device import DeviceDecoder
from maskscope.render.masks import label_dtype
from maskscope.render.readback import decoded_shapes

_KERNELS = Path(__file__).with_name("ids.cu")


class IdWriter:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._kernel = stream, stream.gpu.kernel(_KERNELS, "write_ids")
        self._decoder, self._borrower = DeviceDecoder(stream), ArrayImporter(stream)
        self._labels, self._cells = DeviceBuffer(stream), DeviceBuffer(stream)
        self._uploader, self._id_uploader = Uploader(stream), Uploader(stream, traffic=None)
        self._table: tuple[tuple[int, ...], DeviceArray] | None = None

    def _table_of(self, ids: tuple[int, ...]) -> DeviceArray:
        if self._table is None or self._table[0] != ids:
            self._table = ids, self._id_uploader.send([np.array(ids, np.uint16)])[0]
        return self._table[1]

    def write(self, result: Result, array: Any) -> None:
        """Writes each pixel's id into `array`, or zeros if the result has no masks."""
        stream, scores, size = self._stream, result.scores, result.picture.size
        ids = (scores.ids or tuple(range(scores.classes))) if scores else (0,)
        ids = tuple(range(MAX_DETECTIONS + 1)) if result.detections else ids
        with self._borrower.borrowed(array) as target, result.read_on(stream):
            kind = target.dtype
            if target.shape != size[::-1] or kind.kind == "f" or np.iinfo(kind).max < max(ids):
                raise InputError(
                    f"The ids need a {size[::-1]} array of integers that holds {max(ids)}, not a "
                    f"{target.shape} array of {kind}."
                )
            labels = self._labels.array(size[::-1], label_dtype(len(ids)))
            layer = scores or result.detections
            self._decode(layer, labels) if layer else stream.zero(labels)
            place: tuple[Argument, ...] = target, *target.strides, kind.itemsize, *size
            table = self._table_of(ids)
            stream.launch(self._kernel, size, *place, labels, labels.dtype.itemsize, table)

    def _decode(self, layer: Layer, labels: DeviceArray) -> None:
        if not isinstance(layer.arrays[0], DeviceArray):
            layer = layer.with_arrays(self._uploader.send(list(map(np.asarray, layer.arrays))))
        _, cells = decoded_shapes(layer, (labels.shape[1], labels.shape[0]))
        self._decoder.decode(layer, labels, self._cells.array(*cells))
