"""Whether two backends give the same, and if not, at which node they part."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.backends.backend import Backend, Node, OnnxModel

TOLERANCE = 1e-3  # of an output's range, in float32
COARSE_TOLERANCE = 5e-2  # of a model in float16, or a quantised one


@dataclass(frozen=True)
class Difference:
    name: str
    max_difference: float | None  # None where there is no such number
    range: float  # of the reference
    agree: bool

    def __str__(self) -> str:
        if self.max_difference is None:
            return f"{self.name!r} has another shape, is all NaN, or is not finite in other places"
        amount = f"{self.max_difference:.3g}, in a range of {self.range:.3g}"
        return f"{self.name!r} differs by up to {amount}"


def difference(name: str, tried: HostArray, reference: HostArray, tolerance: float) -> Difference:
    """Whole numbers flip at ties, so of those a share may differ, and by any amount."""
    if tried.shape != reference.shape:
        return Difference(name, None, 0.0, False)
    a, b = (x.astype(np.promote_types(x.dtype, np.float32)).ravel() for x in (tried, reference))
    sound = np.isfinite(a) & np.isfinite(b)
    if not sound.all():
        if np.isnan(a).all() or not np.array_equal(a[~sound], b[~sound], equal_nan=True):
            return Difference(name, None, 0.0, False)
        a, b = a[sound], b[sound]
    if not a.size:
        return Difference(name, 0.0, 0.0, True)
    low, high, largest = float(b.min()), float(b.max()), float(np.abs(a - b).max())
    if tried.dtype.kind != "f":
        return Difference(name, largest, high - low, bool((a != b).mean() <= tolerance))
    # A constant has no range, and is still rounded.
    allowed = tolerance * max(high - low, 1e-3 * max(-low, high))
    return Difference(name, largest, high - low, largest < allowed or not largest)


def differences(
    tried: Mapping[str, Any], reference: Mapping[str, Any], tolerance: float
) -> list[Difference]:
    return [
        difference(name, answer, reference[name], tolerance)
        for name, answer in tried.items()
        if isinstance(answer, np.ndarray) and answer.dtype.kind in "fiub"
    ]


def first_differing_node(
    model: OnnxModel, backends: Sequence[Backend], feed: Mapping[str, HostArray], tolerance: float
) -> Node | None:
    """Runs a few nodes at a time with every output laid open, which keeps them from being fused."""
    from maskscope.models.backends.graph import Graph, form_of

    graph = Graph(model, feed)
    sides: list[dict[str, Any]] = [dict(feed) for _ in backends]
    bounds = graph.small_pieces()
    for span in (range(*ends) for ends in pairwise(bounds)):
        steps, given = graph.steps[span.start : span.stop], graph.gives(span)
        read = [
            n
            for s in steps
            for n in s.output
            if graph.is_read_from(n, span.start) and n not in graph.odd
        ]
        outputs = [name for name in read if name in given or name not in graph.constants]
        if not outputs:
            continue
        for backend, values in zip(backends, sides, strict=True):
            backend.progress(
                f"Comparing nodes {span.start + 1} to {span.stop} of {len(graph.steps)}"
            )
            arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
            constants = {name: v for name, v in arrays.items() if name in graph.constants}
            forms = {name: form_of(array) for name, array in arrays.items()}
            piece, inputs = graph.piece(span, outputs, forms, constants)
            with closing(backend.open(piece)) as session:
                answers = session.run_once(outputs, {name: values[name] for name in inputs})
            values |= zip(outputs, answers, strict=True)
        for step in steps:
            made = {name: sides[0][name] for name in step.output if name in outputs}
            if not all(found.agree for found in differences(made, sides[1], tolerance)):
                return graph.node(step)
        sides = [{n: v for n, v in s.items() if graph.is_read_from(n, span.stop)} for s in sides]
    return None
