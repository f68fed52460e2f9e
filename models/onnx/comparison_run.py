"""Runs an ONNX model on one picture on several backends, so that they can be compared."""

from collections.abc import Sequence

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.rgba import for_model
from maskscope.models.backends.backend import CPU, Backend
from maskscope.models.backends.compared_outputs import Answers, GraphAnswers
from maskscope.models.onnx.choices import OnnxRequest
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.layers import Layers
from maskscope.models.onnx.opening import open_plan
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.trial import trial_run


def answers_on(request: OnnxRequest, picture: Picture, backends: Sequence[Backend]) -> Answers:
    read, rgba, trials, outputs = Plan.read(request), for_model(picture), [], {}
    names = [tensor.name for tensor in read.header.outputs]
    for backend in backends:
        plan, session, outputs[backend.name], _ = open_plan(read, backend)
        with plan.explaining_errors(backend.where):
            trials.append(trial_run(plan, session.run_once, names, rgba))
    model = Description.of(plan, outputs.get(CPU) or outputs[backends[-1].name])
    size = picture.size if model.input else model.output_size
    layers = [Layers(model).from_answers(trial.answers, size) for trial in trials]
    case = GraphAnswers(
        [plan.model] * 2, trials[0].feed, [model.comparable(t.answers) for t in trials]
    )
    return Answers([case], layers, plan.tolerance)
