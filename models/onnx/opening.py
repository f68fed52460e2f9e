"""Opens a model on a backend and tries it. If its size is why it fails, it finds one that works."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import Backend, Run, Session
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.slicing import open_with_trial
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.free_sizes import TRIAL_SIDES, rounded_size
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.trial import Trial, infer_outputs, trial_run


class Opened(NamedTuple):
    plan: Plan  # with the defaults of the detector that it turned out to be
    session: Session
    outputs: tuple[OutputSpec, ...]
    trial: Trial


def open_plan(plan: Plan, backend: Backend) -> Opened:
    first = _open(plan, backend)
    shown = None
    with suppress(InputError):  # the caller will meet it again
        shown = Description.of(plan, first.outputs).output
    if not (shown and shown.detector):
        return first
    settled = plan.with_defaults_of(shown.detector.family)
    if (settled.inputs.picture, settled.inputs.values) == (plan.inputs.picture, plan.inputs.values):
        return first._replace(plan=settled)
    backend.discard(first.session, plan.model.name)
    return _open(settled, backend)


def _open(plan: Plan, backend: Backend) -> Opened:
    try:
        with plan.explaining_errors(backend.where):
            session, (outputs, trial) = open_with_trial(
                backend, plan.model, partial(infer_outputs, plan)
            )
    except InputError as error:
        picture = plan.inputs.picture
        is_from_runtime = error.__cause__ is not None
        if not (picture and plan.inputs.has_free_size and is_from_runtime):
            raise
        if (size := rounded_size(plan.inputs, multiple := _multiple(plan))) == picture.size:
            raise
        raise InputError(
            f"{plan.request.name} does not run at {picture.size[0]}x{picture.size[1]}: its size "
            f"must be a multiple of {multiple}; give --size {size[0]}x{size[1]}."
        ) from error
    return Opened(plan, session, outputs, trial)


def _multiple(plan: Plan) -> int:
    """Returns the least multiple at which the model runs on the CPU, or 1 if there is none."""
    with (
        suppress(InputError),
        closing(HostBackend()) as cpu,
        plan.explaining_errors(cpu.where),
        closing(cpu.open(plan.model)) as session,
    ):
        return next(
            (n for n, side in TRIAL_SIDES.items() if _runs(plan, session.run_once, side)), 1
        )
    return 1


def _runs(plan: Plan, run: Run, side: int) -> bool:
    assert plan.inputs.picture is not None
    sides = zip(plan.inputs.picture.size, plan.inputs.free_sides, strict=True)
    width, height = (side if is_free else own for own, is_free in sides)
    edited = replace(plan.request.edited, size=(width, height))
    with suppress(InputError), plan.explaining_errors("on the CPU"):
        resized = replace(plan, request=replace(plan.request, edited=edited))
        trial_run(resized, run, [tensor.name for tensor in plan.header.outputs])
        return True
    return False
