"""Times stages on the GPU. Results are polled, never awaited."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from maskscope.interop.profiling.meter import Clock, FrameRecord, Meter


class Stopwatch(Protocol):
    """Times one span of GPU work, with a pair of CUDA events or GL queries."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def milliseconds(self) -> float | None:
        """Returns the elapsed time, or None until the GPU has finished the work."""

    def began(self) -> float:
        """Returns the start time on a tracing meter's clock, once `milliseconds` has a result."""


class GpuTimer:
    """Times stages on the GPU, for the one thread that issues the work. Stages do not nest."""

    def __init__(self, meter: Meter, clock: Clock, make: Callable[[], Stopwatch]) -> None:
        self._meter = meter
        self._clock = clock
        self._make = make
        self._idle: list[Stopwatch] = []
        self._running: deque[tuple[str, FrameRecord | None, Stopwatch]] = deque()

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Times the block on the host, as `Meter.stage` does, and also its work on the GPU."""
        frame = self._meter.frame
        if frame and not frame.is_timed:
            return self._meter.stage(name)
        return self._time_host_and_gpu(self._meter.name_of(name), frame)

    @contextmanager
    def _time_host_and_gpu(self, name: str, frame: FrameRecord | None) -> Iterator[None]:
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
