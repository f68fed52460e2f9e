"""Times stages on the GPU. Answers are polled, never awaited."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from maskscope.interop.profiling.meter import Clock, FrameRecord, Meter


class Stopwatch(Protocol):
    """A pair of CUDA events, or a GL query."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def milliseconds(self) -> float | None:
        """None while the GPU has not got there."""

    def began(self) -> float:
        """On the clock of a meter that is tracing, once `milliseconds` has answered."""


class GpuTimer:
    """Belongs to the thread that issues the timed work. Stages do not nest."""

    def __init__(self, meter: Meter, clock: Clock, make: Callable[[], Stopwatch]) -> None:
        self._meter = meter
        self._clock = clock
        self._make = make
        self._idle: list[Stopwatch] = []
        self._running: deque[tuple[str, FrameRecord | None, Stopwatch]] = deque()

    def stage(self, name: str) -> AbstractContextManager[None]:
        """As `Meter.stage`, and times the block's work on the GPU too."""
        frame = self._meter.frame
        if frame and not frame.is_timed:
            return self._meter.stage(name)
        return self._on_both(name, frame)

    @contextmanager
    def _on_both(self, name: str, frame: FrameRecord | None) -> Iterator[None]:
        if not self._idle:
            self.poll()
        watch = self._idle.pop() if self._idle else self._make()
        watch.start()
        try:
            with self._meter.stage(name):
                yield
        finally:
            watch.stop()
            self._running.append((name, frame, watch))

    def poll(self) -> None:
        while self._running:
            name, frame, watch = self._running[0]
            milliseconds = watch.milliseconds()
            if milliseconds is None:
                return
            began = watch.began() if self._meter.is_tracing else None
            self._meter.record(name, self._clock, milliseconds, frame, began)
            self._idle.append(self._running.popleft()[2])
