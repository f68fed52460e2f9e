"""Gives the library's caller access to one frame's masks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskscope.app.library.base import Array
from maskscope.app.runtime.output_problems import OutputProblems
from maskscope.interop.cuda.dlpack import cuda_device_of
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import LazyStream
from maskscope.interop.frames.result import Field, Result
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import InputError, OwnershipError
from maskscope.render.decode_detections import Instance, instances
from maskscope.render.ids import IdWriter
from maskscope.render.masks import Counts
from maskscope.render.readback import Readback


@dataclass(frozen=True, eq=False)
class Detection:
    """One object that a detector has found."""

    box: tuple[float, float, float, float]
    """Its x0, y0, x1 and y1, in pixels."""
    score: float
    class_id: int
    name: str
    """The name of its class, or an empty string."""
    _instance: Instance = field(repr=False)
    _size: tuple[int, int] = field(repr=False)

    def mask(self) -> NDArray[np.bool_]:
        """Returns its whole H×W mask, which others may overlap. A box without one is filled."""
        return self._instance.pixels(self._size)


class MaskReader:
    """Holds one model's newest result, and what is needed to copy its masks out."""

    def __init__(
        self,
        gpu: Gpu | None,
        meter: Meter,
        preserved_state: Callable[[], AbstractContextManager[Any]],
        note: Callable[..., None],
    ) -> None:
        self._note, self._problems = note, OutputProblems()
        self.gpu, self.preserved_state = gpu, preserved_state
        self.result: Result | None = None
        self.readback = Readback(gpu, meter, Traffic.EXPORT)
        self._stream = LazyStream(gpu, meter)
        self._writer: IdWriter | None = None

    def writer(self) -> IdWriter:
        stream = self._stream.get()
        self._writer = self._writer or IdWriter(stream)
        return self._writer

    def note_problems(self, counts: Counts, result: Result) -> None:
        self._note(*self._problems.note(counts, result.layer, result.picture.index))

    def release(self) -> None:
        result, self.result = self.result, None
        if result:
            result.release()

    def close(self) -> None:
        self.release()
        self.readback.close()
        self._stream.close()


class Masks:
    """One frame's masks, in the model's memory. They are valid until its next frame.

    An `Overlay` shows them. An id is a class's number, an object's, or a detection's from 1. For
    the last two, 0 is none.
    """

    def __init__(self, reader: MaskReader, result: Result) -> None:
        self._reader, self._result = reader, result

    @property
    def size(self) -> tuple[int, int]:
        """The width and height, which are the frame's."""
        return self._result.picture.size

    def _current(self, needs_ids: bool = True) -> Result:
        if self._reader.result is not self._result:
            raise OwnershipError(
                "These masks are gone, since their model has had another frame or was closed; "
                "take numpy() before that."
            )
        if needs_ids and isinstance(self._result.layer, Field):
            raise InputError("This output has no classes, and so no ids; an Overlay can show it.")
        return self._result

    def numpy(self) -> NDArray[np.uint8 | np.uint16]:
        """Returns a new H×W array of ids: uint8, or uint16 past 256 classes."""
        result = self._current()
        with self._reader.preserved_state():
            if result.layer and (masks := self._reader.readback.masks(result)):
                return result.scores.ids_of(masks.labels) if result.scores else masks.labels.copy()
        return np.zeros(self.size[::-1], np.uint8)

    def detections(self) -> list[Detection]:
        """Returns what a detector has found, best first, as the ids count them. They stay valid."""
        result = self._current()
        with self._reader.preserved_state():
            if not (layer := self._reader.readback.detections(result)):
                raise InputError("This model is no detector; its ids are in numpy().")
        self._reader.note_problems(Counts.of_table(np.asarray(layer.table)), result)
        names = dict(enumerate(layer.names))
        return [
            Detection(*each.detection, names.get(each.detection.class_id, ""), each, self.size)
            for each in instances(layer)
        ]

    def copy_to(self, array: Array) -> None:
        """Writes the ids into an H×W CUDA array of integers, with no host copy if made in CUDA."""
        result = self._current()
        if cuda_device_of(array) is None:
            raise InputError("copy_to takes a CUDA array; for the host, use numpy().")
        with self._reader.preserved_state():
            self._reader.writer().write(result, array)
