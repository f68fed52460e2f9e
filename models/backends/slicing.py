"""Opens a model, sliced if needed so that no piece occupies the device longer than the budget."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, TypeVar

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import read_cached_json, write_cached_json
from maskscope.models.backends import onnx_runtime
from maskscope.models.backends.backend import Backend, OnnxModel, Run, Session
from maskscope.models.backends.cut_points import (
    SLOW_MS,
    Slices,
    default_budget,
    pack,
    sliced_by_default,
)
from maskscope.models.backends.rewrite import rewritten

if TYPE_CHECKING:
    from maskscope.models.backends.graph import Graph
    from maskscope.models.backends.sliced_session import Piece

_LARGE = 20e9  # operations: what an integrated GPU does in about `SLOW_MS`
_BUDGET_MARGIN, _MAX_ROUNDS = 1.15, 5
_Result = TypeVar("_Result")


class _Slicer:
    """Cuts a graph to fit a budget. Each timed pass refines its estimate of every step's time."""

    def __init__(self, backend: Backend, graph: "Graph", feed: Mapping[str, HostArray]) -> None:
        self._backend, self._graph, self._feed = backend, graph, feed
        shapes = {name: array.shape for name, array in feed.items()}
        self._key = repr(
            (graph.model.identity, shapes, backend.fingerprint, onnx_runtime.version())
        )
        known = read_cached_json("timings", self._key)
        self.times: list[float] | None = known if known and len(known) == len(graph.steps) else None

    def _time_pieces(self, bounds: Sequence[int], keep: ExitStack | None = None) -> list["Piece"]:
        from maskscope.models.backends.sliced_session import open_pieces

        graph, backend, pieces = self._graph, self._backend, list["Piece"]()
        times = list(self.times or self._graph.operations)
        with ExitStack() as stack:
            for piece in open_pieces(graph, backend, self._feed, bounds):
                (keep or stack).callback(piece.close)
                pieces.append(piece)
                before = sum(times[n] for n in piece.span)
                for n in piece.span:
                    times[n] = piece.milliseconds * times[n] / (before or 1)
                for done in () if keep else pieces:  # free pieces whose outputs are all dead
                    if not any(
                        graph.is_live_at(name, piece.span.stop) for name in done.device_outputs
                    ):
                        done.close()
                backend.progress(
                    f"Timing {graph.model.name}: piece {len(pieces)} of {len(bounds) - 1}"
                )
        self.times = times
        write_cached_json("timings", self._key, times)
        return pieces

    def total_ms(self) -> float:
        """Returns the model's total time, measuring it in small pieces if it is not known yet."""
        if self.times is None:
            self._time_pieces(self._graph.small_pieces())
        return sum(self.times or ())

    def _whole_ms(self) -> float:
        from maskscope.models.backends.sliced_session import time_session

        backend = self._backend
        with backend.session_lock, closing(backend.open(self._graph.model)) as session:
            return time_session(backend, session, self._feed, self._graph.outputs)[1]

    def cut(self, budget_ms: float) -> Session | None:
        """Returns a sliced session, or None if the whole model fits the budget."""
        from maskscope.models.backends.sliced_session import SlicedSession

        graph, backend = self._graph, self._backend
        whole_ms = self._whole_ms() if self.total_ms() <= SLOW_MS or not backend.is_gpu else None
        if whole_ms and whole_ms <= budget_ms:
            return None
        assert self.times is not None
        bounds = pack(self.times, budget_ms, graph.cut_prices)
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            with ExitStack() as rollback:
                pieces = self._time_pieces(bounds, rollback)
                tried, bounds = bounds, pack(self.times, budget_ms, graph.cut_prices)
                nodes = [sum(graph.is_computed(graph.steps[n]) for n in p.span) for p in pieces]
                over = (
                    p.milliseconds > _BUDGET_MARGIN * budget_ms and n > 1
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
        if sum(slicer.times or ()) <= SLOW_MS:  # the cached times are too optimistic
            slicer.times = None
    budget = default_budget(total_ms := slicer.total_ms())
    if total_ms <= SLOW_MS or not (sliced := slicer.cut(budget)):
        return backend.open(model)
    backend.remarks.append(sliced_by_default(model.name, backend.where, total_ms))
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
        reason = onnx_runtime.short_message(error)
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


def open_session(backend: Backend, model: OnnxModel, feed: Mapping[str, HostArray]) -> Session:
    """Opens a model, rewritten and sliced as needed.

    It is timed on `feed`, and the backend owns the session.
    """
    backend.sessions.append(_within_budget(backend, rewritten(model, backend), feed))
    return backend.sessions[-1]


def open_with_trial(
    backend: Backend, model: OnnxModel, trial: Callable[[Run], _Result]
) -> tuple[Session, _Result]:
    """Calls `trial` with a function that runs the model, and returns the session and the result.

    The session is opened for the first inputs that work.
    """
    opened: list[Session] = []

    def run(outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        if not opened:
            opened.append(open_session(backend, model, feed))
        return opened[0].run_once(outputs, feed)

    found = trial(run)
    return opened[0], found
