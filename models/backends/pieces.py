"""A model as a row of sessions, with its tensors left on the device between them."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import Backend, Node, Tensors, WholeSession
from maskscope.models.backends.graph import Form, Graph, form_of
from maskscope.models.backends.slices import Slices

_TIMED_RUNS, _TIMING_S = 5, 0.1


@dataclass
class Piece:
    backend: Backend
    session: WholeSession
    span: range
    inputs: list[str]
    left: dict[str, Any]  # its outputs. A CUDA graph writes into these very values
    spent: list[str]  # what nobody reads after it
    milliseconds: float = 0.0

    def close(self) -> None:
        with self.backend.gate:
            self.left.clear()
            self.session.close()


def timed(
    backend: Backend, session: WholeSession, inputs: Tensors, outputs: Sequence[str]
) -> tuple[dict[str, Any], float]:
    """Its outputs, and its best time in milliseconds once it is warm."""
    left, times = session.leave(inputs, {}, outputs), list[float]()
    if session.has_graph:
        session.run(inputs, left, "timing")
    backend.finish()
    while len(times) < _TIMED_RUNS and sum(times) < _TIMING_S:
        began = time.perf_counter()
        if session.has_graph:
            session.run(inputs, left, "timing")
        else:
            left = session.leave(inputs, {}, outputs)
        backend.finish()
        times.append(time.perf_counter() - began)
    return left, min(times) * 1e3


def walk(
    graph: Graph, backend: Backend, feed: Mapping[str, HostArray], bounds: Sequence[int]
) -> Iterator[Piece]:
    """Opens and times each piece in turn. The caller closes them.

    A piece is built only once those before it have run, since that tells its inputs' shapes.
    """
    values: dict[str, Any] = dict(feed)
    forms: dict[str, Form] = {name: form_of(array) for name, array in feed.items()}
    constants: dict[str, HostArray] = {}
    for span in (range(*ends) for ends in pairwise(bounds)):
        given = graph.gives(span)
        if settled := [name for name in given if name in graph.constants]:
            model, inputs = graph.piece(span, settled, forms, constants)
            with backend.gate, closing(backend.open(model)) as session:
                found = session.leave({name: values[name] for name in inputs}, {}, settled)
                backend.finish()
                constants |= {name: found.pop(name).numpy().copy() for name in settled}
        if not (outputs := [name for name in given if name not in graph.constants]):
            continue
        model, inputs = graph.piece(span, outputs, forms, constants)
        with backend.gate, ExitStack() as rollback:
            session = rollback.enter_context(closing(backend.open(model)))
            left, milliseconds = timed(backend, session, {n: values[n] for n in inputs}, outputs)
            values |= left
            forms |= {name: form_of(value) for name, value in left.items()}
            spent = [name for name in values if not graph.is_read_from(name, span.stop)]
            values = {name: value for name, value in values.items() if name not in spent}
            rollback.pop_all()
        yield Piece(backend, session, span, inputs, left, spent, milliseconds)


class SlicedSession:
    """Waits for each piece before it issues the next, so that the GPU is free to draw between."""

    def __init__(self, backend: Backend, graph: Graph, pieces: list[Piece], slices: Slices) -> None:
        self._backend, self._pieces, self._slices = backend, pieces, slices
        self._is_static, self._outputs = graph.is_static, [list(piece.left) for piece in pieces]
        fed = {info.name for info in graph.proto.graph.input}
        self.host_inputs = {name for piece in pieces for name in piece.session.host_inputs} & fed
        self.cpu_nodes: tuple[Node, ...] = tuple(n for p in pieces for n in p.session.cpu_nodes)
        self._replays = all(piece.session.has_graph for piece in pieces)
        if not self.has_graph:
            with backend.gate:
                for piece in pieces:
                    piece.left.clear()

    @property
    def has_graph(self) -> bool:
        return self._is_static and all(piece.session.has_graph for piece in self._pieces)

    @property
    def no_graph_reason(self) -> str | None:
        if self._replays and not self._is_static:
            return "the shapes between its pieces may change"
        return next(filter(None, (piece.session.no_graph_reason for piece in self._pieces)), None)

    def _through(self, inputs: Tensors, outputs: Tensors, repeats_as: Hashable | None) -> Tensors:
        backend, values, times = self._backend, dict(inputs), []
        replays = repeats_as is not None and self.has_graph
        backend.finish()
        for piece, names in zip(self._pieces, self._outputs, strict=True):
            backend.between_pieces()
            began, fed = time.perf_counter(), {name: values[name] for name in piece.inputs}
            given = {name: outputs[name] for name in names if name in outputs}
            if replays:
                piece.session.run(fed, given := piece.left | given, repeats_as)
            else:
                given |= piece.session.leave(fed, given, [n for n in names if n not in given])
            backend.finish()
            times.append((time.perf_counter() - began) * 1e3)
            values |= given
            for name in piece.spent:
                values.pop(name, None)
        self._slices.add(times)
        return values

    def run(self, inputs: Tensors, outputs: Tensors, repeats_as: Hashable | None) -> None:
        with self._backend.running:
            self._through(inputs, outputs, repeats_as)

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        with self._backend.gate:
            values = dict(self._through(feed, {}, None))
            answers = [feed[n] if n in feed else values[n].numpy().copy() for n in outputs]
            values.clear()
        self._backend.count({}, answers)
        return answers

    def close(self) -> None:
        while self._pieces:
            self._pieces.pop().close()
