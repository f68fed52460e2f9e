"""Compares two backends on one picture, for the `compare` command and for the window."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from maskscope.app.runtime.machine import Machine
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Detections, Field, Layer, ModelOutput, Result, Scores
from maskscope.interop.frames.rgba import to_rgba
from maskscope.models.backends.backend import CPU, Execution
from maskscope.models.comparison import Comparison, compare
from maskscope.models.model import ModelSpec
from maskscope.models.tracking.prompts import Prompt
from maskscope.render import decode_detections, decode_host


def _class_map(layer: Layer, size: tuple[int, int]) -> HostArray:
    if isinstance(layer, Detections):
        return decode_detections.class_labels(decode_detections.decode(layer, size))
    assert isinstance(layer, Scores)
    return decode_host.decode(layer, size).labels


@dataclass(frozen=True)
class Outcome:
    picture: Picture
    comparison: Comparison
    label_agreement: float | None  # the share of pixels, where there are masks
    is_unprompted: bool = False

    @property
    def sentences(self) -> list[str]:
        """The comparison in words, starting with whether the backends agree."""
        found, (first, second) = self.comparison, self.comparison.backends
        lines = [f"{first} and {second} {'agree' if found.agree else 'DO NOT agree'}."]
        if node := found.node:
            lines.append(f"The first node that differs is {node.name} ({node.op}).")
        elif not found.agree:
            lines.append("No node differs when each runs apart, so the fault lies in fusing them.")
        if self.label_agreement is not None:
            lines.append(f"{self.label_agreement:.4%} of the pixels get the same label.")
        if self.is_unprompted:
            lines.append(
                "No object has an anchor on this frame, so SAM got a box around its middle."
            )
        return lines

    def results(self) -> list[Result]:
        """Returns each backend's output and then their difference, or nothing if none is shown."""
        first, second = self.comparison.layers
        if first is None or second is None:
            return []
        layers: list[Layer] = [first, second]
        if isinstance(first, Detections) or isinstance(second, Detections):
            differs = _class_map(first, self.picture.size) != _class_map(second, self.picture.size)
            layers.append(Field(differs.astype(np.float16)[None], limits=(0, 1)))
        elif first.values_chw.shape == second.values_chw.shape:
            with np.errstate(all="ignore"):
                apart = np.subtract(first.values_chw, second.values_chw, dtype=np.float32)  # type: ignore[arg-type]
            layers.append(Field(np.abs(apart).max(axis=0)[None], placement=first.placement))
        rgba = to_rgba(self.picture)
        return [Result(self.picture, rgba, ModelOutput.of(layer)) for layer in layers]


def run_comparison(
    machine: Machine,
    names: Sequence[str],
    spec: ModelSpec,
    picture: Picture,
    prompt: Prompt | None,
    execution: Execution,
    progress: Callable[[str | None], None],
) -> Outcome:
    with ExitStack() as stack:
        stack.callback(progress, None)
        whole = replace(execution, budget_ms=None)  # the CPU holds up no screen
        backends = [
            stack.enter_context(machine.backend(n, whole if n == CPU else execution, progress))
            for n in names
        ]
        spec.download(progress)
        comparison = compare(spec, picture, prompt, backends)
    first, second = comparison.layers
    if not (isinstance(first, Scores | Detections) and isinstance(second, Scores | Detections)):
        return Outcome(picture, comparison, None)
    x, y = first.placed_on(picture.size)
    a, b = (_class_map(s, picture.size)[y.pixels, x.pixels] for s in (first, second))
    is_unprompted = spec.takes_prompts and prompt is None
    return Outcome(picture, comparison, float((a == b).mean()), is_unprompted)
