"""Launches that run in pieces, each within the budget."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, repeat

from maskscope.interop.cuda.launches import Launch, LaunchGraph
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.slices import SLOW_MS, Slices, pack


class SlicedLaunches:
    """Its first runs are timed, so that it is measured on real data and never run for nothing."""

    def __init__(
        self, name: str, stream: Stream, launches: Sequence[Launch], backend: Backend
    ) -> None:
        self._name, self._stream, self._launches, self._backend = name, stream, launches, backend
        self._runs = self._each_run()

    def run(self) -> None:
        next(self._runs)()

    def _each_run(self) -> Iterator[Callable[[], object]]:
        stream, launches, budget = self._stream, self._launches, self._backend.execution.budget_ms
        assert budget
        singles = [LaunchGraph(stream, [launch]) for launch in launches]
        marks = [Event(stream, timed=True) for _ in range(len(singles) + 1)]
        for _ in range(2):  # the first also warms up
            yield partial(self._one_by_one, singles, marks)
        times = [end.milliseconds_since(start) for start, end in pairwise(marks)]
        spans, whole_ms = list(pairwise(pack(times, budget))), list[list[float]]()
        if len(spans) > 1 and sum(times) <= SLOW_MS:
            whole = [LaunchGraph(stream, launches)]
            for _ in range(2):
                yield partial(self._in_turn, whole, whole_ms.append)
        pieces = [LaunchGraph(stream, launches[a:b]) for a, b in spans]
        nodes, planned = [b - a for a, b in spans], [sum(times[a:b]) for a, b in spans]
        slices = Slices(self._name, budget, nodes, planned, min(whole_ms)[0] if whole_ms else None)
        self._backend.slices += [slices] * (len(spans) > 1)
        yield from repeat(partial(self._in_turn, pieces, slices.add))

    def _one_by_one(self, singles: list[LaunchGraph], marks: list[Event]) -> None:
        self._stream.record(marks[0])
        for launch, mark in zip(singles, marks[1:], strict=True):
            launch.run()
            self._stream.record(mark)
        self._backend.finish()

    def _in_turn(self, pieces: list[LaunchGraph], report: Callable[[list[float]], None]) -> None:
        times = []
        self._backend.finish()
        for piece in pieces:
            self._backend.between_pieces()
            began = time.perf_counter()
            piece.run()
            self._backend.finish()
            times.append((time.perf_counter() - began) * 1e3)
        report(times)
