"""Runs one picture on two backends, and finds where their answers differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Layer
from maskscope.models.backends.agreement import (
    Difference,
    differences,
    first_differing_node,
)
from maskscope.models.backends.backend import CPU, Backend, Node
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.backends.rewrite import rewritten
from maskscope.models.model import ModelSpec
from maskscope.models.tracking.prompts import Prompt


@dataclass(frozen=True)
class Comparison:
    backends: tuple[str, ...]
    outputs: tuple[Difference, ...]
    tolerance: float
    node: Node | None  # the first that differs, where the outputs do
    layers: tuple[Layer | None, ...]  # what each backend would show
    notes: tuple[str, ...]

    @property
    def agree(self) -> bool:
        return all(output.agree for output in self.outputs)

    @property
    def max_difference(self) -> float | None:
        largest = [output.max_difference for output in self.outputs]
        return None if None in largest else max(filter(None, largest), default=0.0)


def compare(
    spec: ModelSpec, picture: Picture, prompt: Prompt | None, backends: Sequence[Backend]
) -> Comparison:
    """Compares the answers of two backends, which the caller closes."""
    cases, layers, tolerance = spec.answers_on(backends, picture, prompt)
    order = slice(None, None, -1 if backends[0].name == CPU else 1)  # the reference comes second
    outputs, node = list[Difference](), None
    for case in cases:
        tried, reference = case.answers[order]
        outputs += (found := differences(tried, reference, tolerance))
        if node is None and not all(output.agree for output in found):
            model = reduce(rewritten, backends, case.models[order][0])
            with explaining_errors(model.name, "node by node"):
                node = first_differing_node(model, backends[order], case.feed, tolerance)
    notes = tuple(f"{backend.name}: {note}" for backend in backends for note in backend.notes)
    names = tuple(backend.name for backend in backends)
    return Comparison(names, tuple(outputs), tolerance, node, tuple(layers), notes)
