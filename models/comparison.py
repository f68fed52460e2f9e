"""Runs one picture on two backends, and finds where their answers part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Layer, Scores
from maskscope.interop.frames.rgba import for_model
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.agreement import (
    TOLERANCE,
    Difference,
    differences,
    first_differing_node,
)
from maskscope.models.backends.backend import CPU, Backend, Node, OnnxModel
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.rewrite import rewritten
from maskscope.models.backends.runtime import explaining_errors
from maskscope.models.backends.slicing import open_for, open_tried
from maskscope.models.nn.workspace import HostWorkspace
from maskscope.models.onnx.choices import OnnxSpec
from maskscope.models.onnx.description import Description, Plan, survey, try_out
from maskscope.models.onnx.layers import Layers
from maskscope.models.sam2.request import SamSpec
from maskscope.models.sam2.trial import exercise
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


class _Case(NamedTuple):
    """One graph and its input, with each backend's answers."""

    models: Sequence[OnnxModel]
    feed: dict[str, HostArray]
    answers: Sequence[dict[str, Any]]


def _custom(
    request: OnnxSpec, picture: Picture, backends: Sequence[Backend]
) -> tuple[list[_Case], list[Layer | None], float]:
    plan, rgba, trials, outputs = Plan.read(request), for_model(picture), [], {}
    names = [tensor.name for tensor in plan.header.outputs]
    for backend in backends:
        with plan.explaining_errors(backend.where):
            session, (outputs[backend.name], _) = open_tried(
                backend, plan.model, partial(survey, plan)
            )
            trials.append(try_out(plan, session.run_once, names, rgba))
    model = Description.of(plan, outputs.get(CPU) or outputs[backends[-1].name])
    size = picture.size if model.input else model.output_size
    layers = [Layers(model).of_answer(trial.answers[model.output.name], size) for trial in trials]
    case = _Case([plan.model] * 2, trials[0].feed, [trial.answers for trial in trials])
    return [case], layers, plan.tolerance


def _sam(
    request: SamSpec, prompt: Prompt, backends: Sequence[Backend]
) -> tuple[list[_Case], list[Layer | None], float]:
    """Each of the four graphs gets on both backends the input that it got on the CPU."""
    from maskscope.models.sam2.graphs.network import GraphNetwork, outputs_of
    from maskscope.models.sam2.graphs.stages import model_of

    weights, space = request.fetch(), HostWorkspace(Meter(), HostBackend())
    with explaining_errors(request.name, space.backend.where):
        network = GraphNetwork(weights, request.size, space)
        network.first_inputs = feeds = dict[str, dict[str, HostArray]]()
        exercise(network, space, prompt)
    space.backend.close()
    cases = {}
    for stage, feed in feeds.items():
        models = [model_of(weights, stage, request.size, backend) for backend in backends]
        # What is shown is the logits again, rounded and flattened.
        names, answers = [name for name in outputs_of(stage) if name != "shown"], []
        for model, backend in zip(models, backends, strict=True):
            with explaining_errors(model.name, backend.where):
                found = open_for(backend, model, feed).run_once(names, feed)
            answers.append(dict(zip(names, found, strict=True)))
        cases[stage] = _Case(models, feed, answers)
    layers: list[Layer | None] = [Scores(a["logits"][np.newaxis]) for a in cases["decoder"].answers]
    return list(cases.values()), layers, TOLERANCE


def compare(
    request: OnnxSpec | SamSpec,
    picture: Picture,
    prompt: Prompt | None,
    backends: Sequence[Backend],
) -> Comparison:
    """Without a `prompt`, SAM gets a box around the middle. The caller closes the backends."""
    if isinstance(request, SamSpec):
        width, height = picture.size
        prompt = prompt or Prompt(
            picture, box=(width / 4, height / 4, width * 3 / 4, height * 3 / 4)
        )
        cases, layers, tolerance = _sam(request, prompt, backends)
    else:
        cases, layers, tolerance = _custom(request, picture, backends)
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
