"""Checks whether two backends give the same outputs, and finds the first node that differs."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import Backend, Node, OnnxModel

TOLERANCE = 1e-3  # as a fraction of an output's range, for float32 models
COARSE_TOLERANCE = 5e-2  # the same for float16 and quantised models


@dataclass(frozen=True)
class Difference:
    name: str
    max_difference: float | None  # None if the arrays cannot be compared
    range: float  # of the reference
    agree: bool

    def __str__(self) -> str:
        if self.max_difference is None:
            return f"{self.name!r} has another shape, is all NaN, or is not finite in other places"
        amount = f"{self.max_difference:.3g}, in a range of {self.range:.3g}"
        return f"{self.name!r} differs by up to {amount}"


def difference(name: str, actual: HostArray, reference: HostArray, tolerance: float) -> Difference:
    """Compares one output with its reference.

    Integer outputs flip at ties, so a fraction `tolerance` of them may differ by any amount.
    """
    if actual.shape != reference.shape:
        return Difference(name, None, 0.0, False)
    a, b = (x.astype(np.promote_types(x.dtype, np.float32)).ravel() for x in (actual, reference))
    finite = np.isfinite(a) & np.isfinite(b)
    if not finite.all():
        if np.isnan(a).all() or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return Difference(name, None, 0.0, False)
        a, b = a[finite], b[finite]
    if not a.size:
        return Difference(name, 0.0, 0.0, True)
    low, high, largest = float(b.min()), float(b.max()), float(np.abs(a - b).max())
    if actual.dtype.kind != "f":
        return Difference(name, largest, high - low, bool((a != b).mean() <= tolerance))
    # A constant output has no range but still has rounding errors.
    allowed = tolerance * max(high - low, 1e-3 * max(-low, high))
    return Difference(name, largest, high - low, largest < allowed or not largest)


def differences(
    actual: Mapping[str, Any], reference: Mapping[str, Any], tolerance: float
) -> list[Difference]:
    return [
        difference(name, answer, reference[name], tolerance)
        for name, answer in actual.items()
        if isinstance(answer, np.ndarray) and answer.dtype.kind in "fiub"
    ]


def first_differing_node(
    model: OnnxModel, backends: Sequence[Backend], feed: Mapping[str, HostArray], tolerance: float
) -> Node | None:
    """Returns the first node whose outputs differ between the two backends, or None.

    It runs a few nodes at a time and exposes all their outputs, which prevents fusion.
    """
    from maskscope.models.backends.graph import Graph, tensor_type_of

    graph = Graph(model, feed)
    values_by_backend: list[dict[str, Any]] = [dict(feed) for _ in backends]
    bounds = graph.small_pieces()
    for span in (range(*ends) for ends in pairwise(bounds)):
        steps, given = graph.steps[span.start : span.stop], graph.live_outputs(span)
        read = [
            n
            for s in steps
            for n in s.output
            if graph.is_live_at(n, span.start) and n not in graph.non_tensors
        ]
        outputs = [name for name in read if name in given or name not in graph.constants]
        if not outputs:
            continue
        for backend, values in zip(backends, values_by_backend, strict=True):
            backend.progress(
                f"Comparing nodes {span.start + 1} to {span.stop} of {len(graph.steps)}"
            )
            arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
            constants = {name: v for name, v in arrays.items() if name in graph.constants}
            tensor_types = {name: tensor_type_of(array) for name, array in arrays.items()}
            piece, inputs = graph.piece(span, outputs, tensor_types, constants)
            with closing(backend.open(piece)) as session:
                answers = session.run_once(outputs, {name: values[name] for name in inputs})
            values |= zip(outputs, answers, strict=True)
        for step in steps:
            made = {name: values_by_backend[0][name] for name in step.output if name in outputs}
            if not all(found.agree for found in differences(made, values_by_backend[1], tolerance)):
                return graph.node(step)
        values_by_backend = [
            {n: v for n, v in s.items() if graph.is_live_at(n, span.stop)}
            for s in values_by_backend
        ]
    return None
