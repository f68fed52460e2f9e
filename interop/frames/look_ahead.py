"""Converts and preprocesses the next pictures on other threads, while a model runs on this one."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.rgba import for_model, quick_rgba
from maskscope.interop.profiling.meter import FrameRecord, Meter

_T = TypeVar("_T")
_PICTURES = 3  # two that wait for the model, and one that it is about to take


@dataclass(frozen=True)
class _Started:
    picture: Picture
    rgba: "Future[HostArray]"
    preprocess: Callable[[HostArray], Any] | None
    tensor: "Future[Any] | None"

    def cancel(self) -> None:
        for future in (self.tensor, self.rgba):
            if future:
                future.cancel()


def _colour(picture: Picture, meter: Meter) -> HostArray:
    with meter.stage("colour"):
        return quick_rgba(picture)


def _preprocessed(
    picture: Picture, rgba: HostArray | None, preprocess: Callable[[HostArray], _T], meter: Meter
) -> _T:
    with meter.stage("preprocess"):
        return preprocess(for_model(picture, rgba))


class LookAhead:
    """Gives a model its pixels, which are the same whether or not they were made ahead.

    Any thread may call `start` and `cancel`. The rest belongs to the thread that runs the model.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_PICTURES, "prepare")
        self._lock = threading.Lock()
        self._started: deque[_Started] = deque()
        self._current: _Started | None = None
        # What the last frame asked for. A frame with stored masks, for one, asks for nothing.
        self._expected: Callable[[HostArray], Any] | None = None
        self._was_asked = False

    def warm_up(self) -> None:
        """Starts all its threads, which would otherwise appear one by one during playback."""
        together = threading.Barrier(_PICTURES)
        for _ in range(_PICTURES):
            self._pool.submit(together.wait)

    def start(self, picture: Picture, record: FrameRecord, meter: Meter) -> None:
        """Starts on a picture that `rgba` will be asked for. Its times go into `record`."""

        def submit(work: Callable[[], _T]) -> "Future[_T]":
            def run() -> _T:
                meter.frame = record
                return work()

            return self._pool.submit(run)

        with self._lock:
            rgba, tensor = submit(partial(_colour, picture, meter)), None
            if preprocess := self._expected:
                tensor = submit(lambda: _preprocessed(picture, rgba.result(), preprocess, meter))
            self._started.append(_Started(picture, rgba, preprocess, tensor))
            if len(self._started) > _PICTURES:
                self._started.popleft().cancel()

    def cancel(self) -> None:
        """Forgets the pictures that were started and not yet asked for."""
        with self._lock:
            while self._started:
                self._started.pop().cancel()

    def rgba(self, picture: Picture, meter: Meter) -> HostArray:
        """Begins a frame, and returns its RGBA."""
        with self._lock:
            self._expected, self._was_asked = self._expected if self._was_asked else None, False
            self._current = next((s for s in self._started if s.picture is picture), None)
            while self._current and (earlier := self._started.popleft()) is not self._current:
                earlier.cancel()  # it was dropped
        return self._current.rgba.result() if self._current else _colour(picture, meter)

    def preprocessed(
        self,
        picture: Picture,
        rgba: HostArray | None,
        preprocess: Callable[[HostArray], _T],
        meter: Meter,
    ) -> _T:
        """Returns `preprocess` of the picture's pixels. Equal functions must give equal results."""
        self._expected, self._was_asked, ahead = preprocess, True, self._current
        if ahead and ahead.tensor and ahead.picture is picture and ahead.preprocess == preprocess:
            result: _T = ahead.tensor.result()
            return result
        return _preprocessed(picture, rgba, preprocess, meter)

    def close(self) -> None:
        self.cancel()
        self._current = None
        self._pool.shutdown()
