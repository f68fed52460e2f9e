"""Defines the interface that every source of pictures implements."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import MaskscopeError, UnavailableError

GPU_DECODER, CPU_DECODER = "gpu", "cpu"
_MAX_DAMAGE_REPORTS = 10


class WaitInterruptedError(Exception):
    """`picture` gave up waiting because of `interrupt`, and may be called again."""


class Source(ABC):
    """A source of numbered pictures, such as a video, a folder or a camera.

    One thread at a time uses it. Any thread may read its attributes, and `interrupt` it.
    """

    live = False
    input_route: str | None = None  # how its pictures reach the model, where there is a choice
    fallback: str | None = None  # why a slower route is in use
    decoder = CPU_DECODER
    is_compressed_video = False  # only then is there a choice of decoder
    nvdec_error: str | None = None  # why NVDEC failed, once it has been tried
    has_levels = False  # it has shown values of more than 8 bits, to which levels apply
    chosen_levels: Levels | None = None  # the user's; any thread may set them
    found_levels: Levels | None = None  # if the format's own range would show the values badly

    def __init__(self, name: str, rate: float) -> None:
        self.name = name
        self.rate = rate  # frames a second, on average
        self.damage: list[str] = []  # a message for each of the first damaged places
        self._pending_warnings: list[str] = []
        self._listener: Callable[[str], None] = self._pending_warnings.append
        self._warning_lock = threading.Lock()

    @property
    def length(self) -> int | None:
        """The number of frames. It may be an estimate until `picture` has returned None."""
        return None

    @property
    def levels(self) -> Levels | None:
        """The levels in effect, or None for the format's own range."""
        return self.chosen_levels or self.found_levels

    @property
    def stall_reason(self) -> str | None:
        """The reason why no pictures are arriving, or None if they are."""
        return None

    @abstractmethod
    def picture(self, index: int) -> Picture | None:
        """Returns picture `index`, or None past the end.

        Reading in order is fastest. A live source returns its newest picture.
        """

    def timestamps(self, frames: Sequence[int]) -> Iterator[float]:
        """Yields the times of ascending frames, up to the source's end, without decoding them.

        Any thread may call it. A live source cannot tell.
        """
        length = self.length
        return (frame / self.rate for frame in frames if length is None or frame < length)

    @property
    def why_not_nvdec(self) -> str | None:
        if self.is_compressed_video:
            return self.nvdec_error
        return f"NVDEC is for video files and streams, not for {self.name}."

    def use_decoder(self, gpu: Gpu | None) -> None:
        """Switches to NVDEC on `gpu`, or to software for None.

        Any thread may call it. Close the source before that GPU.
        """
        if not self.why_not_nvdec:
            self._change_decoder(gpu)
        if gpu and (reason := self.why_not_nvdec):
            raise UnavailableError(reason)

    def _change_decoder(self, gpu: Gpu | None) -> None:
        """Sets `decoder`, or on failure `nvdec_error`. That decoder may be in use already."""
        raise NotImplementedError

    def _give_up_nvdec(self, error: MaskscopeError) -> None:
        if self.decoder == GPU_DECODER:
            self._warn(f"Decoding on the CPU from here: {error}")
        self.decoder, self.nvdec_error = CPU_DECODER, str(error)

    def set_warning_listener(self, listener: Callable[[str], None]) -> None:
        """Sends all past and future user warnings to `listener`, which any thread may call."""
        with self._warning_lock:
            self._listener = listener
            while self._pending_warnings:
                listener(self._pending_warnings.pop(0))

    def _warn(self, warning: str) -> None:
        with self._warning_lock:
            self._listener(warning)

    def _note_damage(self, sentence: str) -> None:
        if sentence in self.damage or len(self.damage) > _MAX_DAMAGE_REPORTS:
            return
        if len(self.damage) == _MAX_DAMAGE_REPORTS:
            sentence = f"{self.name} is damaged in more places, which are not listed."
        self.damage.append(sentence)
        self._warn(sentence)

    def set_meter(self, meter: Meter) -> None:  # noqa: B027
        """Sets the meter that counts dropped frames and copies to the host."""

    def interrupt(self) -> None:  # noqa: B027
        """Ends the wait that `picture` is in, or else its next one."""

    def close(self) -> None:  # noqa: B027
        """Releases the source. It may be called twice."""
