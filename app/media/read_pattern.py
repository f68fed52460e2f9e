"""Watches which frames are asked for and how fast, to tell when more decoders would help."""

import time
from collections import deque
from collections.abc import Callable
from itertools import islice

_RUN = 64  # frames in order, which a few steps or a short loop do not reach
_BACKWARD_RUN = 8  # sooner, since the frames before a seek's own run out
# The share of the time spent in reading, from which the decoder holds playback up. It is high since
# a read also waits for the GIL.
_BUSY_SHARE = 0.9
_FAST_RATE = 60  # frames a second, beyond which one decoder falls behind on the way back


class ReadPattern:
    """Keeps the times of the last reads that each followed the one before, in one direction."""

    def __init__(self, now: Callable[[], float] = time.perf_counter) -> None:
        self.direction = 0
        self._now, self._last = now, -2
        self._began = 0.0
        self._reads: deque[tuple[float, float]] = deque(maxlen=_RUN)

    def begin(self, index: int) -> bool:
        """Starts a read, and returns whether it goes on in the same direction."""
        step, self._began = index - self._last, self._now()
        if step and step == self.direction:
            return True
        self.direction = step if abs(step) == 1 else 0
        self.forget()
        return False

    def end(self, index: int) -> None:
        self._last = index
        self._reads.append((self._began, self._now()))

    def forget(self) -> None:
        """Drops the times, so that the next advice needs a new run of reads."""
        self._reads.clear()

    def decoders_ahead(self, is_hardware: bool) -> int:
        """Returns how many decoders should work ahead. Software fills the cores with one."""
        reads = self._reads
        if self.direction < 0 and len(reads) >= _BACKWARD_RUN:
            # The first read may be the seek itself, so it does not count.
            rate = (len(reads) - 1) / max(reads[-1][1] - reads[0][1], 1e-9)
            return 3 if is_hardware and rate > _FAST_RATE else 1
        if self.direction > 0 and is_hardware and len(reads) == _RUN:
            busy = sum(end - began for began, end in islice(reads, 1, None))
            return 2 if busy > _BUSY_SHARE * (reads[-1][1] - reads[0][1]) else 0
        return 0
