"""What every source of pictures offers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable

from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import MaskscopeError, UnavailableError

GPU_DECODER, CPU_DECODER = "gpu", "cpu"
_MOST_DAMAGE_TOLD = 10


class WaitInterruptedError(Exception):
    """`picture` gave up waiting because of `interrupt`, and may be called again."""


class Source(ABC):
    """Used by one thread at a time. Any thread may read its attributes, and `interrupt` it."""

    live = False
    way: str | None = None  # how its pictures reach the model, where there is a choice
    fallback: str | None = None  # why that is not the best way
    decoder = CPU_DECODER
    is_compressed_video = False  # so that the decoder is a choice
    nvdec_refusal: str | None = None  # once NVDEC has been tried, and cannot decode it

    def __init__(self, name: str, rate: float) -> None:
        self.name = name
        self.rate = rate  # frames a second, on average
        self.damage: list[str] = []  # a sentence for each of the first places that were met
        self._untold: list[str] = []
        self._listener: Callable[[str], None] = self._untold.append
        self._telling = threading.Lock()

    @property
    def length(self) -> int | None:
        """In frames. It may be an estimate until `picture` has given None."""
        return None

    @property
    def trouble(self) -> str | None:
        """Why no pictures come at present."""
        return None

    @abstractmethod
    def picture(self, index: int) -> Picture | None:
        """None past the end. Asking in order is fastest. A live source gives its newest picture."""

    @property
    def why_not_nvdec(self) -> str | None:
        if self.is_compressed_video:
            return self.nvdec_refusal
        return f"NVDEC is for video files and streams, not for {self.name}."

    def use_decoder(self, gpu: Gpu | None) -> None:
        """NVDEC on `gpu`, or else software. Any thread may ask. Close it before that GPU."""
        if not self.why_not_nvdec:
            self._change_decoder(gpu)
        if gpu and (reason := self.why_not_nvdec):
            raise UnavailableError(reason)

    def _change_decoder(self, gpu: Gpu | None) -> None:
        """Sets `decoder`, or else `nvdec_refusal`. It may be the one in use already."""
        raise NotImplementedError

    def _give_up_nvdec(self, error: MaskscopeError) -> None:
        if self.decoder == GPU_DECODER:
            self._tell(f"Decoding on the CPU from here: {error}")
        self.decoder, self.nvdec_refusal = CPU_DECODER, str(error)

    def tell_to(self, listener: Callable[[str], None]) -> None:
        """It gets each warning for the user, on any thread, and first those up to now."""
        with self._telling:
            self._listener = listener
            while self._untold:
                listener(self._untold.pop(0))

    def _tell(self, warning: str) -> None:
        with self._telling:
            self._listener(warning)

    def _note_damage(self, sentence: str) -> None:
        if sentence in self.damage or len(self.damage) > _MOST_DAMAGE_TOLD:
            return
        if len(self.damage) == _MOST_DAMAGE_TOLD:
            sentence = f"{self.name} is damaged in more places, which are not listed."
        self.damage.append(sentence)
        self._tell(sentence)

    def count_in(self, meter: Meter) -> None:  # noqa: B027
        """Where its drops and its copies to the host are counted from now on."""

    def interrupt(self) -> None:  # noqa: B027
        """Ends the wait that `picture` is in, or else its next one."""

    def close(self) -> None:  # noqa: B027
        """May be called twice."""
