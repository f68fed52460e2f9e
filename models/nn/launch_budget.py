"""Runs a network's launches whole, or in pieces once a budget is given or its frames are slow."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from maskscope.interop.cuda.launches import Launch, LaunchGraph
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.cut_points import SLOW_MS, default_budget, sliced_by_default
from maskscope.models.nn.sliced_launches import SlicedLaunches

_FRAMES = 3  # in a row, since a first one also builds graphs
_QUICK_MS = 0.8 * SLOW_MS  # lower, so that frames near the limit do not keep switching it


class LaunchBudget:
    """Holds the time that a piece may take. With none given, it sets one while frames are slow.

    A frame's time depends on its objects, so it cannot be known when the model loads.
    """

    def __init__(self, name: str, backend: CudaBackend) -> None:
        self.name, self.backend = name, backend
        self.milliseconds = backend.execution.budget_ms
        self._start, self._stop = (Event(backend.stream, timed=True) for _ in range(2))
        self._is_timing = False
        self._recent_ms: deque[float] = deque(maxlen=_FRAMES)
        self._remark = ""
        self.sliced: set[SlicedLaunches] = set()  # those that have run with the budget

    @contextmanager
    def timing_frame(self) -> Iterator[None]:
        """Times the block on the GPU, unless an earlier one is still under way. It never waits."""
        if self._is_timing and self._stop.passed():
            self._is_timing = False
            self._note(self._stop.milliseconds_since(self._start))
        if self._is_timing or self.backend.execution.budget_ms is not None:
            yield
            return
        self.backend.stream.record(self._start)
        yield
        self.backend.stream.record(self._stop)
        self._is_timing = True

    def _note(self, frame_ms: float) -> None:
        recent = self._recent_ms
        recent.append(frame_ms)
        if self.milliseconds and max(recent) < _QUICK_MS:
            self.milliseconds = None
            self.backend.remarks.remove(self._remark)
            while self.sliced:
                self.sliced.pop().reset()
        elif not self.milliseconds and len(recent) == _FRAMES and min(recent) > SLOW_MS:
            self.milliseconds = default_budget(min(recent))
            self._remark = sliced_by_default(self.name, self.backend.where, min(recent))
            self.backend.remarks.append(self._remark)


class BudgetedLaunches:
    """Runs launches as one CUDA graph, or as pieces if there is a budget."""

    def __init__(
        self, stage: str, stream: Stream, launches: Sequence[Launch], budget: LaunchBudget
    ) -> None:
        self._budget, self._whole = budget, LaunchGraph(stream, launches)
        name = f"{budget.name}'s {stage}"
        self._sliced = SlicedLaunches(name, stream, launches, budget.backend)

    def run(self) -> None:
        if budget_ms := self._budget.milliseconds:
            self._budget.sliced.add(self._sliced)
            self._sliced.run(budget_ms)
        else:
            self._whole.run()

    def close(self) -> None:
        self._sliced.reset()
        self._whole.close()
