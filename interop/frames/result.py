"""A picture with what was computed from it, so the two cannot drift apart on screen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import Self

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.ring import Slot
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.sampling import Placement
from maskscope.interop.profiling.meter import FrameRecord
from maskscope.interop.system.errors import OwnershipError

# The decode kernel counts each class in shared memory.
MAX_CLASSES = 4096


class Form(Enum):
    """Says how a layer's values are to be read."""

    SCORES = auto()
    MATTE = auto()  # one channel of probabilities, which is opacity too
    LABELS = auto()  # one channel of class ids
    SCALAR = auto()
    PICTURE = auto()
    BOXES = auto()
    INSTANCES = auto()  # boxes with masks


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

    @property
    def arrays(self) -> list[Array]:
        return [self.values_chw]

    def with_arrays(self, arrays: Sequence[Array]) -> Self:
        """Returns it with copies of its `arrays`, which may lie elsewhere."""
        return replace(self, values_chw=arrays[0])


@dataclass(frozen=True)
class Scores(_Layer):
    """A layer that gives each pixel a class."""

    probabilities: bool = False
    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()  # of each class, where that is not its position
    form: Form = Form.SCORES
    id_limit: int = 0  # of a label map, whose ids lie below it
    is_multilabel: bool = False
    # Masks that win over the scores, by class. Of two that overlap, the later one wins.
    drawn: Mapping[int, Bitmap] = field(default_factory=dict)

    @property
    def implies_background(self) -> bool:
        """Whether channel n is class n + 1, and class 0 lies where none passes the threshold."""
        return self.is_multilabel or self.values_chw.shape[0] == 1

    @property
    def classes(self) -> int:
        """The number of classes. One channel of scores means two: background and foreground."""
        return self.id_limit or self.values_chw.shape[0] + self.implies_background

    @property
    def threshold(self) -> float:
        """The value above which a channel means foreground, if the background is implied."""
        return 0.5 if self.probabilities else 0.0

    def ids_of(self, labels: HostArray, may_share: bool = False) -> HostArray:
        if self.ids == tuple(range(len(self.ids))):
            return labels if may_share else labels.copy()
        return np.array(self.ids, np.min_scalar_type(max(self.ids))).take(labels)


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


@dataclass(frozen=True)
class Detections:
    """A layer of boxes with classes and scores, and perhaps a mask for each."""

    table: Array  # as in detection_table.py
    logits: Array | None  # float16, a map for each detection that covers the model's input
    placement: Placement
    classes: int
    names: tuple[str, ...] = ()
    crops_masks: bool = False  # a mask ends at its box

    @property
    def form(self) -> Form:
        return Form.BOXES if self.logits is None else Form.INSTANCES

    @property
    def size(self) -> tuple[int, int]:
        """The size of a mask's map."""
        return (1, 1) if self.logits is None else (self.logits.shape[2], self.logits.shape[1])

    @property
    def names_from_background(self) -> tuple[str, ...]:
        """The names in a map of classes, where each class's number is one higher."""
        return ("background", *self.names) if self.names else ()

    def placed_on(self, size: tuple[int, int]) -> Placement:
        return self.placement

    @property
    def arrays(self) -> list[Array]:
        return [self.table] if self.logits is None else [self.table, self.logits]

    def with_arrays(self, arrays: Sequence[Array]) -> Self:
        return replace(self, table=arrays[0], logits=arrays[1] if len(arrays) > 1 else None)


Layer = Scores | Field | Detections


class Verdict(IntEnum):
    """Says how a pixel compares with the ground truth."""

    RIGHT = 0
    WRONG = 1
    IGNORED = 2


PREVIEW = "preview"  # float16 logits of what a click would select
MODEL_INPUT = "model input"  # the picture as the model saw it, in RGBA


class NoLayer(Enum):
    """Says why a result has no layer."""

    NOT_COMPUTED = auto()
    NO_PROMPT = auto()  # the tracker waits for one
    NOTHING_FOUND = auto()  # by its detector


@dataclass(frozen=True)
class ModelOutput:
    """What a model computed from one picture, by name."""

    layers: Mapping[str, Layer] = field(default_factory=dict)
    images: Mapping[str, Array] = field(default_factory=dict)  # need no decoding to be shown
    beside: "ModelOutput | None" = None  # of a second model
    without_layer: NoLayer = NoLayer.NOT_COMPUTED

    @classmethod
    def of(cls, layer: Layer | None, name: str = "output") -> "ModelOutput":
        return cls({name: layer} if layer else {})


class Result:
    """A picture with the model's output for it.

    It has one reader, who releases it (`with result:`). Arrays on the device need `read_on`.
    """

    def __init__(
        self,
        picture: Picture,
        rgba: Array | None,  # without it the layers are drawn on nothing
        output: ModelOutput,
        slot: Slot | None = None,
    ) -> None:
        self.picture, self.rgba, self.output = picture, rgba, output
        self.verdicts: HostArray | None = None  # a `Verdict` for each pixel, where truth is known
        self.record = FrameRecord(picture.index)
        self._slot = slot
        self._released = False
        self.beside = self.with_output(output.beside) if output.beside else None

    def with_output(self, output: ModelOutput) -> "Result":
        """Returns a part of it, without the picture's pixels. Only the whole is released."""
        return Result(self.picture, None, output, self._slot)

    @property
    def sides(self) -> "list[Result]":
        """This result, and the second model's if there is one."""
        return [self, self.beside] if self.beside else [self]

    @property
    def layer(self) -> Layer | None:
        """The first layer, which is the one that is shown, scored and exported."""
        return next(iter(self.output.layers.values()), None)

    @property
    def scores(self) -> Scores | None:
        return self.layer if isinstance(self.layer, Scores) else None

    @property
    def detections(self) -> Detections | None:
        return self.layer if isinstance(self.layer, Detections) else None

    @property
    def is_on_device(self) -> bool:
        first = self.layer.arrays[0] if self.layer else self.rgba
        return isinstance(first, DeviceArray)

    @property
    def images(self) -> dict[str, Array]:
        """The arrays that go to the screen as they are, by name."""
        picture = {} if self.rgba is None else {"picture": self.rgba}
        return {**picture, **self.output.images}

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
        if self.beside:
            self.beside._slot, self.beside._released = None, True
        if slot:
            slot.release()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
