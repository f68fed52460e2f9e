"""A picture with what was computed from it, so the two cannot drift apart on screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from maskscope.interop.arrays import Array
from maskscope.interop.errors import OwnershipError
from maskscope.interop.meter import FrameRecord
from maskscope.interop.picture import Picture
from maskscope.interop.ring import Slot
from maskscope.interop.stream import Stream

# The decode kernel counts each class in shared memory.
MAX_CLASSES = 4096


@dataclass(frozen=True)
class Scores:
    """A layer of class scores: float32 or float16, with any strides."""

    values_chw: Array
    probabilities: bool = False
    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()  # of each class, where that is not its position

    @property
    def classes(self) -> int:
        """One channel means two classes: background and foreground."""
        return max(2, self.values_chw.shape[0])

    @property
    def threshold(self) -> float:
        """Above it, a single channel means foreground."""
        return 0.5 if self.probabilities else 0.0

    @property
    def size(self) -> tuple[int, int]:
        _, height, width = self.values_chw.shape
        return width, height


class Result:
    """Has one reader, who releases it (`with result:`). Arrays on the device need `read_on`."""

    def __init__(
        self,
        picture: Picture,
        rgba: Array,
        scores: Scores | None,
        slot: Slot | None = None,
        preview: Array | None = None,
    ) -> None:
        self.picture = picture
        self.rgba = rgba
        self.scores = scores
        self.preview = preview  # float16 logits of what a click would select
        self.record = FrameRecord(picture.index)
        self._slot = slot
        self._released = False

    @property
    def images(self) -> list[Array]:
        """What goes to the screen as it is."""
        return [self.rgba] if self.preview is None else [self.rgba, self.preview]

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
