"""Queues the results that wait for the screen."""

from collections import deque
from collections.abc import Callable

from maskscope.app.runtime.engine import WAITING_RESULTS
from maskscope.interop.frames.result import Result


class ResultQueue:
    """A queue of results, which its owner must lock.

    A result that the GPU has not finished would hold up the GL thread, so it can be held back.
    """

    def __init__(self) -> None:
        self.unfinished: deque[Result] = deque()
        self.consumer_is_woken = False  # for a result that it has not taken yet
        self._ready: deque[Result] = deque()

    def __len__(self) -> int:
        return len(self._ready)

    @property
    def has_room(self) -> bool:
        return len(self._ready) < WAITING_RESULTS

    def mark_ready(self, keep: int = 0) -> None:
        """Makes the unfinished results ready, but for the newest `keep`."""
        while len(self.unfinished) > keep:
            self._ready.append(self.unfinished.popleft())

    def discard_all_but(self, count: int, on_each: Callable[[], None]) -> None:
        while len(self._ready) > count:
            self._ready.popleft().release()
            on_each()

    def take(self) -> Result | None:
        self.consumer_is_woken = False
        return self._ready.popleft() if self._ready else None

    def clear(self) -> None:
        self.mark_ready()
        while result := self.take():
            result.release()
