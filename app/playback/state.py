"""Holds the state that the pipeline's threads share."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from maskscope.app.media.clock import PlayClock
from maskscope.app.media.source import Source
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.results import ResultQueue
from maskscope.app.runtime.engine import Engine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import FrameRecord, Meter
from maskscope.interop.system.errors import as_exception
from maskscope.models.model import ModelInfo
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.passes import Pass


@dataclass(eq=False)
class PassRun:
    """A list of passes that the pipeline works through without waiting for its consumer."""

    remaining: deque[Pass]  # the first is the one being read
    frames_done: int = 0
    has_failed: bool = False
    is_refresh_due: bool = False


class Job(NamedTuple):
    """A picture that waits for the model."""

    picture: Picture
    record: FrameRecord
    part_of: Pass | None


class State:
    """The pipeline's shared state, guarded by `lock`. A new `epoch` cancels the work under way."""

    def __init__(self, meter: Meter, wake: Callable[[], None]) -> None:
        self.chosen_pace: Pace | None = None
        self.run: PassRun | None = None
        self.looping = False
        self.result_hook: Callable[[Result, ModelInfo | None, Annotations], None] | None = None
        self.meter, self.wake = meter, wake
        self.lock = threading.Condition()
        self.epoch = 0
        self.source: Source | None = None
        self.sources_to_close: list[Source] = []  # the reader thread closes them
        self.recent_pictures: OrderedDict[int, Picture] = OrderedDict()
        self.shown: Picture | None = None
        self.is_shown_outdated = False  # the source now gives other pixels for it
        self.reread_epoch = 0  # so it does for all pictures that were read before this epoch
        self.pictures: deque[Job] = deque()
        self.results = ResultQueue()
        self.engine: Engine | None = None
        self.pending_engines: deque[tuple[Engine | None, Future[None]]] = deque()
        self.clock = PlayClock()
        self.errors: deque[Exception] = deque()
        self.position = self.cursor = 0
        self.direction = 1
        self.annotations = Annotations()
        self.busy_since: float | None = None
        self.end: int | None = None
        self.bounds: range | None = None  # from the in point to the out point
        self.next_seek: int | None = None
        self.playing = self.reading = self.waiting = self.closing = False
        self.is_settled = True  # the engine has delivered all its masks and timings

    @property
    def pace(self) -> Pace | None:
        """The pace in effect. With None, every result waits to be taken."""
        return Pace.MAX if self.run and self.chosen_pace else self.chosen_pace

    @property
    def current_pass(self) -> Pass | None:
        return self.run.remaining[0] if self.run and self.run.remaining else None

    def is_past_bounds(self, index: int) -> bool:
        """Returns whether playback ends before that frame. A seek may go anywhere."""
        if self.bounds is None or self.run or (self.waiting and index == self.position):
            return False
        return index >= self.bounds.stop if self.direction > 0 else index < self.bounds.start

    def start_pass(self) -> None:
        """Points the reader at the first of the remaining passes, or stops it."""
        if current := self.current_pass:
            self.cursor, self.direction = current.frames.start, current.direction
        self.reading = current is not None
        self.lock.notify_all()

    def go_to(self, index: int) -> None:
        self.position, self.waiting = index, True
        self.flush(index, reading=True)

    def flush(self, cursor: int, reading: bool) -> None:
        """Cancels all queued and running work, and points the reader at the frame `cursor`."""
        self.epoch += 1
        self.cursor, self.reading = cursor, reading
        self.pictures.clear()
        if self.engine:
            self.engine.cancel_look_ahead()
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
        """Runs the shown frame again. Passes bring new frames, so it waits until they stop."""
        if self.run:
            self.run.is_refresh_due = True
        elif self.source:
            self.go_to(self.position)

    def skipping(self) -> bool:
        """Returns whether every frame is run, though only the newest result is shown."""
        return self.pace == Pace.MAX and not self.dropping()

    def discard_old_results(self, keep: int) -> None:
        """Discards all but the newest results, at a pace that does not show every frame."""
        if self.dropping():
            self.results.discard_all_but(keep, self.meter.dropped)
        elif self.skipping():
            self.results.discard_all_but(1, self.meter.skipped)

    def wake_consumer(self) -> None:
        """Wakes the consumer of results, unless a result that it knows of was only replaced."""
        if self.skipping():
            with self.lock:
                if self.results.consumer_is_woken and self.reading:
                    return
                self.results.consumer_is_woken = bool(self.results)
        self.wake()

    def dropping(self) -> bool:
        """Returns whether pictures that the model is too slow for are left out."""
        live = self.source is not None and self.source.live
        return self.pace == Pace.REALTIME or (live and self.pace is not None)

    def may_overlap(self) -> bool:
        is_asynchronous = self.engine is not None and self.engine.is_asynchronous
        return is_asynchronous and self.pace is not None and not self.dropping()

    def is_stale(self, epoch: int) -> bool:
        return epoch != self.epoch or self.closing

    def report(self, error: BaseException) -> None:
        with self.lock:
            self.errors.append(as_exception(error))
            if self.run:
                self.run.has_failed = True

    def fail(self, error: BaseException, epoch: int) -> None:
        with self.lock:
            if epoch == self.epoch:
                self.report(error)
                self.reading, self.next_seek = False, None
                self.lock.notify_all()
        self.wake()
