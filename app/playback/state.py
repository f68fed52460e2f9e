"""What the pipeline's threads share."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Future

from maskscope.app.media.clock import PlayClock
from maskscope.app.media.source import Source
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.results import ResultQueue
from maskscope.app.runtime.engine import Engine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import FrameRecord, Meter
from maskscope.interop.system.errors import as_exception
from maskscope.models.tracking.annotations import Annotations


class State:
    """`lock` guards it all. A new epoch disowns whatever the threads have in hand."""

    def __init__(self, meter: Meter, wake: Callable[[], None]) -> None:
        self.pace: Pace | None = None
        self.looping = False
        self.examine: Callable[[Result, object, Annotations], None] | None = None
        self.meter, self.wake = meter, wake
        self.lock = threading.Condition()
        self.epoch = 0
        self.source: Source | None = None
        self.retired: list[Source] = []
        self.remembered: OrderedDict[int, Picture] = OrderedDict()
        self.shown: Picture | None = None
        self.pictures: deque[tuple[Picture, FrameRecord]] = deque()
        self.results = ResultQueue(meter)
        self.engine: Engine | None = None
        self.handovers: deque[tuple[Engine, Future[None]]] = deque()
        self.clock = PlayClock()
        self.errors: deque[Exception] = deque()
        self.position = self.cursor = 0
        self.direction = self.stride = 1
        self.annotations = Annotations()
        self.busy_since: float | None = None
        self.begin = 0
        self.end: int | None = None
        self.next_seek: int | None = None
        self.playing = self.reading = self.waiting = self.closing = False
        self.is_settled = True  # the engine has handed in all its masks and times

    def go_to(self, index: int) -> None:
        self.position, self.waiting = index, True
        self.flush(index, reading=True)

    def flush(self, cursor: int, reading: bool) -> None:
        self.epoch += 1
        self.cursor, self.reading = cursor, reading
        self.pictures.clear()
        self.results.clear()
        self.clock.restart()
        self.meter.interrupt()
        if self.source:
            self.source.interrupt()
        self.lock.notify_all()

    def finished(self) -> bool:
        waiting = self.pictures or self.results or self.results.unfinished
        return self.is_settled and self.busy_since is None and not (self.reading or waiting)

    def refresh(self) -> None:
        if self.source:
            self.go_to(self.position)

    def dropping(self) -> bool:
        live = self.source is not None and self.source.live
        return self.pace == Pace.REALTIME or (live and self.pace is not None)

    def may_overlap(self) -> bool:
        is_asynchronous = self.engine is not None and self.engine.is_asynchronous
        return is_asynchronous and self.pace is not None and not self.dropping()

    def is_past(self, epoch: int) -> bool:
        return epoch != self.epoch or self.closing

    def fail(self, error: BaseException, epoch: int) -> None:
        with self.lock:
            if epoch == self.epoch:
                self.errors.append(as_exception(error))
                self.reading, self.next_seek = False, None
                self.lock.notify_all()
        self.wake()
