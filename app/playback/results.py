"""The results that wait for the screen."""

from collections import deque

from maskscope.app.runtime.engine import WAITING_RESULTS
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import Meter


class ResultQueue:
    """Its owner locks it.

    A result that the GPU has not finished would hold up the GL thread, so it can be kept back.
    """

    def __init__(self, meter: Meter) -> None:
        self.unfinished: Result | None = None
        self._meter = meter
        self._ready: deque[Result] = deque()

    def __len__(self) -> int:
        return len(self._ready)

    @property
    def has_room(self) -> bool:
        return len(self._ready) < WAITING_RESULTS

    def keep_back(self, result: Result | None) -> None:
        """Lets go of the one that was kept back before."""
        if self.unfinished:
            self._ready.append(self.unfinished)
        self.unfinished = result

    def drop_all_but(self, count: int) -> None:
        while len(self._ready) > count:
            self._ready.popleft().release()
            self._meter.dropped()

    def take(self) -> Result | None:
        return self._ready.popleft() if self._ready else None

    def clear(self) -> None:
        self.keep_back(None)
        while self._ready:
            self._ready.pop().release()
