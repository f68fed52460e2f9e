"""Runs an ONNX model once, on a test pattern, to see what its outputs are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.models.backends.backend import Run
from maskscope.models.onnx.detector_outputs import with_detector
from maskscope.models.onnx.detectors.families import FAMILIES
from maskscope.models.onnx.input_detection import Inputs, fill_free_axes
from maskscope.models.onnx.output_detection import classify_outputs
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.output_values import colour_bars
from maskscope.models.onnx.plan import Plan
from maskscope.models.preprocessing.input_spec import InputSpec
from maskscope.models.preprocessing.preprocess import preprocess

_STRIDES = 32, 16, 8, 4, 2, 1


class Trial(NamedTuple):
    feed: dict[str, HostArray]
    answers: dict[str, Any]


def _starting_shapes(inputs: Inputs) -> list[list[tuple[int, ...]]]:
    """Returns the shapes to try for the initial states, in order.

    Most models with a free state take a single zero; the others need the input's size at a stride.
    """
    templates: list[InputSpec | None] = [None]
    if picture := inputs.picture:
        width, height = picture.size
        templates += [replace(picture, size=(-(-width // n), -(-height // n))) for n in _STRIDES]
    shapes = (
        tuple(fill_free_axes(state.declared, template) for state in inputs.states)
        for template in templates
    )
    return [list(each) for each in dict.fromkeys(shapes)]


def trial_run(plan: Plan, run: Run, outputs: Sequence[str], rgba: HostArray | None = None) -> Trial:
    """Runs the model on `rgba` or a test pattern, with zero states at the shapes they settle on."""
    inputs, picture = plan.inputs, plan.inputs.picture
    feed = plan.value_feed(None if rgba is None else (rgba.shape[1], rgba.shape[0]))
    for array in feed.values() if rgba is None and not picture else ():  # at 0 it may give zeros
        if array.dtype.kind == "f" and not array.any():
            array[...] = np.random.default_rng(0).standard_normal(array.shape)
    if picture:
        how = replace(plan.how, crop=None) if rgba is None else plan.how
        rgba = colour_bars(picture.size) if rgba is None else rgba
        feed[picture.name] = preprocess(rgba, picture, how)
    names = list(dict.fromkeys([*outputs, *(state.output for state in inputs.states)]))

    def answers(shapes: list[tuple[int, ...]]) -> dict[str, Any]:
        pairs = zip(inputs.states, shapes, strict=True)
        feed.update({state.name: np.zeros(shape, state.dtype) for state, shape in pairs})
        return dict(zip(names, run(names, feed), strict=True))

    def fed_back(found: dict[str, Any]) -> list[tuple[int, ...]]:
        return [found[state.output].shape for state in inputs.states]

    *earlier, last = _starting_shapes(inputs)
    for shapes in earlier:
        try:
            found = answers(shapes)
            break
        except MaskscopeError:
            raise
        except Exception:  # ONNX Runtime's errors share no base class
            continue
    else:
        found = answers(shapes := last)
    if fed_back(found) != shapes:
        found = answers(shapes := fed_back(found))
    if fed_back(found) != shapes:
        raise InputError(
            f"The state of {plan.request.name} changes its shape with every frame; "
            "export it with a state of a fixed size."
        )
    return Trial(feed, found)


def infer_outputs(plan: Plan, run: Run) -> tuple[tuple[OutputSpec, ...], Trial]:
    header, merged = plan.header, plan.merged
    names = [tensor.name for tensor in header.outputs]
    for unknown in (name for name in merged.choices.tensors if name not in names):
        raise InputError(
            f"{plan.request.name} has no output {unknown!r}; "
            f"{merged.setting_name('tensor')} takes {', '.join(names)}."
        )
    trial = trial_run(plan, run, names)
    answers = trial.answers
    fed_back = {state.output: state.name for state in plan.inputs.states}
    # A mask that is fed back is still what the user came to see.
    meant = merged.choices.tensors or (names[:1] if len(fed_back) == len(names) else ())
    shown_ones = {
        t: answers[t.name] for t in header.outputs if t.name not in fed_back or t.name in meant
    }
    choices = merged.choices.without(["kind"] * (merged.choices.kind in FAMILIES))
    specs = classify_outputs(shown_ones, plan.inputs.picture, choices)
    classified = {spec.name: spec for spec in with_detector(plan, specs, trial.feed, answers)}
    return tuple(
        classified.get(name)
        or OutputSpec(
            name, answers[name].shape, answers[name].dtype, f"fed back to {fed_back[name]!r}"
        )
        for name in names
    ), trial
