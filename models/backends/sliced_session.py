"""Runs a model as a sequence of sessions, and keeps its tensors on the device between them."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import Backend, Node, Session, Tensors
from maskscope.models.backends.cut_points import Slices
from maskscope.models.backends.graph import Graph, TensorType, tensor_type_of

_TIMED_RUNS, _TIMING_S = 5, 0.1


@dataclass
class Piece:
    backend: Backend
    session: Session
    span: range
    inputs: list[str]
    device_outputs: dict[str, Any]  # a CUDA graph writes into exactly these values
    last_uses: list[str]  # the values that no later piece reads
    milliseconds: float = 0.0

    def close(self) -> None:
        with self.backend.session_lock:
            self.device_outputs.clear()
            self.session.close()


def time_session(
    backend: Backend, session: Session, inputs: Tensors, outputs: Sequence[str]
) -> tuple[dict[str, Any], float]:
    """Runs a session, and returns its outputs and its best warm time in milliseconds."""
    device_outputs, times = session.run_on_device(inputs, {}, outputs), list[float]()
    if session.has_graph:
        session.run(inputs, device_outputs, "timing")
    backend.finish()
    while len(times) < _TIMED_RUNS and sum(times) < _TIMING_S:
        began = time.perf_counter()
        if session.has_graph:
            session.run(inputs, device_outputs, "timing")
        else:
            device_outputs = session.run_on_device(inputs, {}, outputs)
        backend.finish()
        times.append(time.perf_counter() - began)
    return device_outputs, min(times) * 1e3


def open_pieces(
    graph: Graph, backend: Backend, feed: Mapping[str, HostArray], bounds: Sequence[int]
) -> Iterator[Piece]:
    """Opens and times each piece in turn. The caller closes them.

    A piece is built only once those before it have run, since that tells its inputs' shapes.
    """
    values: dict[str, Any] = dict(feed)
    tensor_types: dict[str, TensorType] = {
        name: tensor_type_of(array) for name, array in feed.items()
    }
    constants: dict[str, HostArray] = {}
    for span in (range(*ends) for ends in pairwise(bounds)):
        given = graph.live_outputs(span)
        if constant_names := [name for name in given if name in graph.constants]:
            model, inputs = graph.piece(span, constant_names, tensor_types, constants)
            with backend.session_lock, closing(backend.open(model)) as session:
                found = session.run_on_device(
                    {name: values[name] for name in inputs}, {}, constant_names
                )
                backend.finish()
                constants |= {name: found.pop(name).numpy().copy() for name in constant_names}
        if not (outputs := [name for name in given if name not in graph.constants]):
            continue
        model, inputs = graph.piece(span, outputs, tensor_types, constants)
        with backend.session_lock, ExitStack() as rollback:
            session = rollback.enter_context(closing(backend.open(model)))
            device_outputs, milliseconds = time_session(
                backend, session, {n: values[n] for n in inputs}, outputs
            )
            values |= device_outputs
            tensor_types |= {name: tensor_type_of(value) for name, value in device_outputs.items()}
            last_uses = [name for name in values if not graph.is_live_at(name, span.stop)]
            values = {name: value for name, value in values.items() if name not in last_uses}
            rollback.pop_all()
        yield Piece(backend, session, span, inputs, device_outputs, last_uses, milliseconds)


class SlicedSession:
    """Runs the pieces one at a time and waits for each, so that the GPU can draw in between."""

    def __init__(self, backend: Backend, graph: Graph, pieces: list[Piece], slices: Slices) -> None:
        self._backend, self._pieces, self._slices = backend, pieces, slices
        self._is_static, self._outputs = (
            graph.is_static,
            [list(piece.device_outputs) for piece in pieces],
        )
        fed = {info.name for info in graph.proto.graph.input}
        self.host_inputs = {name for piece in pieces for name in piece.session.host_inputs} & fed
        self.cpu_nodes: tuple[Node, ...] = tuple(n for p in pieces for n in p.session.cpu_nodes)
        self._replays = all(piece.session.has_graph for piece in pieces)
        if not self.has_graph:
            with backend.session_lock:
                for piece in pieces:
                    piece.device_outputs.clear()

    @property
    def has_graph(self) -> bool:
        return self._is_static and all(piece.session.has_graph for piece in self._pieces)

    @property
    def no_graph_reason(self) -> str | None:
        if self._replays and not self._is_static:
            return "the shapes between its pieces may change"
        return next(filter(None, (piece.session.no_graph_reason for piece in self._pieces)), None)

    def _run_pieces(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable | None) -> Tensors:
        backend, values, times = self._backend, dict(inputs), []
        replays = graph_key is not None and self.has_graph
        backend.finish()
        for piece, names in zip(self._pieces, self._outputs, strict=True):
            backend.raise_if_cancelled()
            began, fed = time.perf_counter(), {name: values[name] for name in piece.inputs}
            given = {name: outputs[name] for name in names if name in outputs}
            if replays:
                piece.session.run(fed, given := piece.device_outputs | given, graph_key)
            else:
                given |= piece.session.run_on_device(
                    fed, given, [n for n in names if n not in given]
                )
            backend.finish()
            times.append((time.perf_counter() - began) * 1e3)
            values |= given
            for name in piece.last_uses:
                values.pop(name, None)
        self._slices.add(times)
        return values

    def run(self, inputs: Tensors, outputs: Tensors, graph_key: Hashable | None) -> None:
        with self._backend.run_lock:
            self._run_pieces(inputs, outputs, graph_key)

    def run_on_device(
        self, inputs: Tensors, outputs: Tensors, names: Sequence[str]
    ) -> dict[str, Any]:
        with self._backend.run_lock:
            values = self._run_pieces(inputs, outputs, None)
        return {name: values[name] for name in names}

    def run_once(self, outputs: Sequence[str], feed: Mapping[str, HostArray]) -> list[Any]:
        with self._backend.session_lock:
            values = dict(self._run_pieces(feed, {}, None))
            answers = [feed[n] if n in feed else values[n].numpy().copy() for n in outputs]
            values.clear()
        self._backend.count_transfers({}, answers)
        return answers

    def close(self) -> None:
        while self._pieces:
            self._pieces.pop().close()
