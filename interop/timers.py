"""Times stages on the GPU. Answers are polled, never awaited."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from maskscope.interop.meter import Clock, Meter


class Stopwatch(Protocol):
    """A pair of CUDA events, or a GL query."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def milliseconds(self) -> float | None:
        """None while the GPU has not got there."""


class GpuTimer:
    """Belongs to the thread that issues the timed work. Stages do not nest."""

    def __init__(self, meter: Meter, clock: Clock, make: Callable[[], Stopwatch]) -> None:
        self._meter = meter
        self._clock = clock
        self._make = make
        self._idle: list[Stopwatch] = []
        self._running: deque[tuple[str, Stopwatch]] = deque()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if not self._idle:
            self.poll()
        watch = self._idle.pop() if self._idle else self._make()
        watch.start()
        try:
            yield
        finally:
            watch.stop()
            self._running.append((name, watch))

    def poll(self) -> None:
        while self._running:
            name, watch = self._running[0]
            milliseconds = watch.milliseconds()
            if milliseconds is None:
                return
            self._meter.record(name, self._clock, milliseconds)
            self._idle.append(self._running.popleft()[1])
