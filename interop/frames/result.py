"""A picture with what was computed from it, so the two cannot drift apart on screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.ring import Slot
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.sampling import Placement
from maskscope.interop.profiling.meter import FrameRecord
from maskscope.interop.system.errors import OwnershipError

# The decode kernel counts each class in shared memory.
MAX_CLASSES = 4096


class Form(Enum):
    SCORES = auto()
    MATTE = auto()  # one channel of probabilities, which is opacity too
    LABELS = auto()  # one channel of class ids
    SCALAR = auto()
    PICTURE = auto()


@dataclass(frozen=True)
class _Layer:
    values_chw: Array  # float32 or float16, with any strides
    _: KW_ONLY
    placement: Placement | None = None  # or else over the whole picture

    @property
    def size(self) -> tuple[int, int]:
        _, height, width = self.values_chw.shape
        return width, height

    def placed_on(self, size: tuple[int, int]) -> Placement:
        return self.placement or Placement.over(size)


@dataclass(frozen=True)
class Scores(_Layer):
    """A layer that gives each pixel a class."""

    probabilities: bool = False
    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()  # of each class, where that is not its position
    form: Form = Form.SCORES
    id_limit: int = 0  # of a label map, whose ids lie below it

    @property
    def classes(self) -> int:
        """One channel of scores means two classes: background and foreground."""
        return self.id_limit or max(2, self.values_chw.shape[0])

    @property
    def threshold(self) -> float:
        """Above it, a single channel means foreground."""
        return 0.5 if self.probabilities else 0.0

    def ids_of(self, labels: HostArray, may_share: bool = False) -> HostArray:
        if self.ids == tuple(range(len(self.ids))):
            return labels if may_share else labels.copy()
        return np.array(self.ids, np.uint8).take(labels)


@dataclass(frozen=True)
class Field(_Layer):
    """A layer without classes: a scalar map, or a picture of one, three or four channels."""

    form: Form = Form.SCALAR
    limits: tuple[float, float] | None = None  # a scalar map without them gets its own extremes
    bgr: bool = False

    @property
    def unpadded(self) -> tuple[slice, slice]:
        """The rows and columns that lie on the picture."""
        (width, height), (x, y) = self.size, self.placed_on(self.size)
        return y.cells(height), x.cells(width)


Layer = Scores | Field


class Verdict(IntEnum):
    RIGHT = 0
    WRONG = 1
    IGNORED = 2


class ModelOutput(NamedTuple):
    layer: Layer | None = None
    preview: Array | None = None  # float16 logits of what a click would select
    seen: Array | None = None  # the model's input, as RGBA


class Result:
    """Has one reader, who releases it (`with result:`). Arrays on the device need `read_on`."""

    def __init__(
        self,
        picture: Picture,
        rgba: Array | None,  # without it the layer is drawn on nothing
        layer: Layer | None,
        preview: Array | None = None,
        seen: Array | None = None,
        slot: Slot | None = None,
    ) -> None:
        self.picture, self.rgba = picture, rgba
        self.layer, self.preview, self.seen = layer, preview, seen
        self.verdicts: HostArray | None = None  # a `Verdict` for each pixel, where truth is known
        self.record = FrameRecord(picture.index)
        self._slot = slot
        self._released = False

    @property
    def scores(self) -> Scores | None:
        return self.layer if isinstance(self.layer, Scores) else None

    @property
    def is_on_device(self) -> bool:
        first = self.layer.values_chw if self.layer else self.rgba
        return isinstance(first, DeviceArray)

    @property
    def images(self) -> dict[str, Array]:
        """What goes to the screen as it is."""
        images = {"picture": self.rgba, "preview": self.preview, "seen": self.seen}
        return {name: image for name, image in images.items() if image is not None}

    @contextmanager
    def read_on(self, stream: Stream) -> Iterator[None]:
        """Orders the block's work after the writer's, and the slot's reuse after the block's."""
        if self._released:
            raise OwnershipError("A result was read after it was released.")
        stream.gpu.bind()
        if self._slot:
            stream.wait_for(self._slot.written)
        try:
            yield
        finally:
            if self._slot:
                stream.record(self._slot.read)

    def wait(self) -> None:
        """Returns once the GPU has computed it."""
        if slot := self._slot:  # its reader may release it meanwhile
            slot.gpu.bind()
            slot.written.wait()

    def release(self) -> None:
        slot, self._slot, self._released = self._slot, None, True
        if slot:
            slot.give_back()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
