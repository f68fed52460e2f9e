"""Runs SAM 2.1's float32 graphs on several backends, so that they can be compared."""

from collections.abc import Sequence

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import Layer, Scores
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.agreement import TOLERANCE
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.compared_outputs import Answers, GraphAnswers
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.backends.slicing import open_session
from maskscope.models.nn.workspace import HostWorkspace
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.graphs.network import GraphNetwork, outputs_of
from maskscope.models.sam2.graphs.stages import model_of
from maskscope.models.sam2.trial import run_all_stages
from maskscope.models.tracking.prompts import Prompt


def answers_on(
    name: str,
    weights: Checkpoint,
    size: int,
    is_focused: bool,
    prompt: Prompt,
    backends: Sequence[Backend],
) -> Answers:
    """Runs each graph on every backend, with the input that it got on the CPU."""
    space = HostWorkspace(Meter(), HostBackend())
    with explaining_errors(name, space.backend.where):
        network = GraphNetwork(weights, size, space, is_focused)
        network.first_inputs = feeds = dict[str, dict[str, HostArray]]()
        run_all_stages(network, space, prompt, is_focused)
    space.backend.close()
    cases = {}
    for stage, feed in feeds.items():
        models = [model_of(weights, stage, size, backend) for backend in backends]
        # The "shown" output only repeats the logits, rounded and flattened.
        names, answers = [output for output in outputs_of(stage) if output != "shown"], []
        for model, backend in zip(models, backends, strict=True):
            with explaining_errors(model.name, backend.where):
                found = open_session(backend, model, feed).run_once(names, feed)
            answers.append(dict(zip(names, found, strict=True)))
        cases[stage] = GraphAnswers(models, feed, answers)
    layers: list[Layer | None] = [Scores(a["logits"][np.newaxis]) for a in cases["decoder"].answers]
    return Answers(list(cases.values()), layers, TOLERANCE)
