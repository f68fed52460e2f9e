"""Runs a list of kernel launches in pieces that each fit the time budget."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import pairwise, repeat

from maskscope.interop.cuda.launches import Launch, LaunchGraph
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.cut_points import SLOW_MS, Slices, pack


class SlicedLaunches:
    """Runs launches in pieces.

    The first real runs are timed to choose the cuts, so none is wasted.
    """

    def __init__(
        self, name: str, stream: Stream, launches: Sequence[Launch], backend: Backend
    ) -> None:
        self._name, self._stream, self._launches, self._backend = name, stream, launches, backend
        self._runs: Iterator[Callable[[], object]] | None = None
        self._owned, self._done = ExitStack(), Event(stream)
        self._events: list[Event] = []

    def run(self, budget_ms: float) -> None:
        """Runs them once. The budget must stay the same until `reset`."""
        self._runs = self._runs or self._each_run(budget_ms)
        try:
            run = next(self._runs)
        except BaseException:
            self._runs = None  # a generator that has failed cannot go on
            raise
        run()

    def reset(self) -> None:
        """Frees the pieces. Another run would time and cut the launches anew."""
        self._runs = None
        self._owned.close()

    def _graph(self, launches: Sequence[Launch]) -> LaunchGraph:
        return self._owned.enter_context(closing(LaunchGraph(self._stream, launches)))

    def _each_run(self, budget: float) -> Iterator[Callable[[], object]]:
        launches, events = self._launches, self._events
        singles = [self._graph([launch]) for launch in launches]
        events += [Event(self._stream, timed=True) for _ in range(len(events), len(singles) + 1)]
        for _ in range(2):  # the first also warms up
            yield partial(self._run_singly, singles, events)
        times = [end.milliseconds_since(start) for start, end in pairwise(events)]
        spans, whole_ms = list(pairwise(pack(times, budget))), list[list[float]]()
        if len(spans) > 1 and sum(times) <= SLOW_MS:
            whole = [self._graph(launches)]
            for _ in range(2):
                yield partial(self._run_pieces, whole, whole_ms.append)
        pieces = [self._graph(launches[a:b]) for a, b in spans]
        nodes, planned = [b - a for a, b in spans], [sum(times[a:b]) for a, b in spans]
        slices = Slices(self._name, budget, nodes, planned, min(whole_ms)[0] if whole_ms else None)
        if len(spans) > 1:
            self._backend.slices.append(slices)
            self._owned.callback(self._backend.slices.remove, slices)
        yield from repeat(partial(self._run_pieces, pieces, slices.add))

    def _finish(self) -> None:
        """Waits on an event, which spins. The stream may not be the backend's own."""
        self._stream.record(self._done)
        self._done.wait()

    def _run_singly(self, singles: list[LaunchGraph], events: list[Event]) -> None:
        self._stream.record(events[0])
        for launch, event in zip(singles, events[1:], strict=True):
            launch.run()
            self._stream.record(event)
        self._finish()

    def _run_pieces(self, pieces: list[LaunchGraph], report: Callable[[list[float]], None]) -> None:
        times = []
        self._finish()
        for piece in pieces:
            self._backend.raise_if_cancelled()
            began = time.perf_counter()
            piece.run()
            self._finish()
            times.append((time.perf_counter() - began) * 1e3)
        report(times)
