"""Device memory for results on their way from the inference stream to a reader's."""

import queue

from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.system.errors import OwnershipError

_TIMEOUT_S = 10


class Slot:
    """One result's device memory, with the events that order its writer and its reader."""

    def __init__(self, stream: Stream, free: "queue.Queue[Slot]") -> None:
        self.gpu = stream.gpu
        self.rgba = DeviceBuffer(stream)
        self._stream, self._buffers = stream, dict[str, DeviceBuffer]()
        self.written, self.read = Event(stream), Event(stream)
        self._free = free

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Returns memory for the layer or image of that name, which later frames reuse."""
        if name not in self._buffers:
            self._buffers[name] = DeviceBuffer(self._stream)
        return self._buffers[name].array(shape, dtype)

    def release(self) -> None:
        self._free.put(self)


class Ring:
    """A fixed pool of slots, whose memory the stream owns.

    The writer's thread takes slots, and any thread may release them.
    """

    def __init__(self, stream: Stream, size: int) -> None:
        self._free: queue.Queue[Slot] = queue.Queue()
        self._size = size
        for _ in range(size):
            self._free.put(Slot(stream, self._free))

    def take(self) -> Slot:
        """Returns a slot, once the GPU has finished writing and reading it."""
        try:
            slot = self._free.get(timeout=_TIMEOUT_S)
        except queue.Empty:
            raise OwnershipError("A result was never released by its reader.") from None
        slot.written.wait()
        slot.read.wait()
        return slot

    def close(self) -> None:
        """Waits for every reader."""
        while self._size:
            self._size -= 1
            self.take()
