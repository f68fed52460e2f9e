"""Opens a model so that no stretch of it keeps the device for longer than the budget."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, TypeVar

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import recall, remember
from maskscope.models.backends import runtime
from maskscope.models.backends.backend import Backend, OnnxModel, Run, Session
from maskscope.models.backends.rewrite import rewritten
from maskscope.models.backends.slices import SLOW_MS, Slices, pack

if TYPE_CHECKING:
    from maskscope.models.backends.graph import Graph
    from maskscope.models.backends.pieces import Piece

_LEAST_BUDGET_MS, _USUAL_PIECES = 25.0, 40  # of a slow run
_LARGE = 20e9  # operations: what an integrated GPU does in about `SLOW_MS`
_LEEWAY, _MOST_ROUNDS = 1.15, 5
_Found = TypeVar("_Found")


class _Slicer:
    """Keeps a time for each step, which every walk through the graph makes truer."""

    def __init__(self, backend: Backend, graph: "Graph", feed: Mapping[str, HostArray]) -> None:
        self._backend, self._graph, self._feed = backend, graph, feed
        shapes = {name: array.shape for name, array in feed.items()}
        self._key = repr((graph.model.identity, shapes, backend.fingerprint, runtime.version()))
        known = recall("timings", self._key)
        self.times: list[float] | None = known if known and len(known) == len(graph.steps) else None

    def _walk(self, bounds: Sequence[int], keep: ExitStack | None = None) -> list["Piece"]:
        from maskscope.models.backends.pieces import walk

        graph, backend, pieces = self._graph, self._backend, list["Piece"]()
        times = list(self.times or self._graph.operations)
        with ExitStack() as stack:
            for piece in walk(graph, backend, self._feed, bounds):
                (keep or stack).callback(piece.close)
                pieces.append(piece)
                before = sum(times[n] for n in piece.span)
                for n in piece.span:
                    times[n] = piece.milliseconds * times[n] / (before or 1)
                for done in () if keep else pieces:  # its memory goes with its last output
                    if not any(graph.is_read_from(name, piece.span.stop) for name in done.left):
                        done.close()
                backend.progress(
                    f"Timing {graph.model.name}: piece {len(pieces)} of {len(bounds) - 1}"
                )
        self.times = times
        remember("timings", self._key, times)
        return pieces

    def total_ms(self) -> float:
        """From small pieces, unless it is known."""
        if self.times is None:
            self._walk(self._graph.small_pieces())
        return sum(self.times or ())

    def _whole_ms(self) -> float:
        from maskscope.models.backends.pieces import timed

        backend = self._backend
        with backend.gate, closing(backend.open(self._graph.model)) as session:
            return timed(backend, session, self._feed, self._graph.outputs)[1]

    def cut(self, budget_ms: float) -> Session | None:
        """None if it fits the budget whole."""
        from maskscope.models.backends.pieces import SlicedSession

        graph, backend = self._graph, self._backend
        whole_ms = self._whole_ms() if self.total_ms() <= SLOW_MS or not backend.is_gpu else None
        if whole_ms and whole_ms <= budget_ms:
            return None
        assert self.times is not None
        bounds = pack(self.times, budget_ms, graph.cut_prices)
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            with ExitStack() as rollback:
                pieces = self._walk(bounds, rollback)
                tried, bounds = bounds, pack(self.times, budget_ms, graph.cut_prices)
                nodes = [sum(graph.computes(graph.steps[n]) for n in p.span) for p in pieces]
                over = (
                    p.milliseconds > _LEEWAY * budget_ms and n > 1
                    for p, n in zip(pieces, nodes, strict=True)
                )
                is_wasteful = len(bounds) < 0.75 * len(tried)
                if rounds_left and bounds != tried and (any(over) or is_wasteful):
                    continue
                rollback.pop_all()
            break
        times = [piece.milliseconds for piece in pieces]
        backend.slices.append(Slices(graph.model.name, budget_ms, nodes, times, whole_ms))
        return SlicedSession(backend, graph, pieces, backend.slices[-1])


def _sliced_if_slow(backend: Backend, graph: "Graph", feed: Mapping[str, HostArray]) -> Session:
    slicer, model = _Slicer(backend, graph, feed), graph.model
    if sum(graph.operations) < _LARGE or slicer.total_ms() <= SLOW_MS:
        with ExitStack() as rollback:
            session = rollback.enter_context(closing(backend.open(model)))
            if _is_quick(session.run_once, graph.outputs, feed):
                rollback.pop_all()
                return session
        if sum(slicer.times or ()) <= SLOW_MS:  # they are from a better day
            slicer.times = None
    budget = min(max(_LEAST_BUDGET_MS, slicer.total_ms() / _USUAL_PIECES), SLOW_MS)
    if slicer.total_ms() <= SLOW_MS or not (sliced := slicer.cut(budget)):
        return backend.open(model)
    backend.remarks.append(
        f"{model.name} takes {slicer.total_ms():.0f} ms {backend.where}, so it is cut into pieces "
        f"of {budget:.0f} ms to keep the screen alive; --budget sets another length, and 0 none."
    )
    return sliced


def _within_budget(backend: Backend, model: OnnxModel, feed: Mapping[str, HostArray]) -> Session:
    budget = backend.execution.budget_ms
    if budget == 0 or (budget is None and not backend.is_gpu):
        return backend.open(model)
    from maskscope.models.backends.graph import Graph

    if budget:
        return _Slicer(backend, Graph(model, feed), feed).cut(budget) or backend.open(model)
    try:
        return _sliced_if_slow(backend, Graph(model, feed), feed)
    except MaskscopeError:
        raise
    except Exception as error:  # nobody asked for pieces, so the model may still run whole
        reason = runtime.brief(error)
    with ExitStack() as rollback:
        session = rollback.enter_context(closing(backend.open(model)))
        session.run_once([], feed)
        rollback.pop_all()
    backend.remarks.append(f"{model.name} could not be timed in pieces, and runs whole: {reason}.")
    return session


def _is_quick(run: Run, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> bool:
    for _ in range(3):  # the first run also compiles
        began = time.perf_counter()
        run(outputs, feed)
        if (time.perf_counter() - began) * 1e3 <= SLOW_MS:
            return True
    return False


def open_for(backend: Backend, model: OnnxModel, feed: Mapping[str, HostArray]) -> Session:
    """Mended and cut as it must be. `feed` is to time it on. The backend keeps the session."""
    backend.sessions.append(_within_budget(backend, rewritten(model, backend), feed))
    return backend.sessions[-1]


def open_tried(
    backend: Backend, model: OnnxModel, trial: Callable[[Run], _Found]
) -> tuple[Session, _Found]:
    """With what `trial` found by running it. It is opened for the first inputs that work."""
    opened: list[Session] = []

    def run(outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        if not opened:
            opened.append(open_for(backend, model, feed))
        return opened[0].run_once(outputs, feed)

    found = trial(run)
    return opened[0], found
