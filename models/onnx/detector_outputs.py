"""Marks those of a model's outputs that make up a detector, and reads the choices for one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from maskscope.interop.frames.class_names import plain_name
from maskscope.interop.frames.result import MAX_CLASSES
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.detectors import coco_names
from maskscope.models.onnx.detectors.families import (
    FAMILIES,
    Detector,
    recognise,
    unsupported_task,
)
from maskscope.models.onnx.detectors.family import Evidence
from maskscope.models.onnx.detectors.layout import Activation
from maskscope.models.onnx.detectors.select_host import Selection
from maskscope.models.onnx.header import format_shape
from maskscope.models.onnx.hints import model_type
from maskscope.models.onnx.labels import without_surplus
from maskscope.models.onnx.output_spec import UNKNOWN_DETECTOR, OutputSpec
from maskscope.models.onnx.plan import Plan

DEFAULT_THRESHOLD = 0.3
_MOST_CLASSES = MAX_CLASSES - 1  # in a map of classes, the background is one more
_NAMES_LISTED = 12


def with_detector(
    plan: Plan, outputs: Sequence[OutputSpec], feed: Mapping[str, Any], answers: Mapping[str, Any]
) -> list[OutputSpec]:
    """Returns the outputs, of which the one that holds a detector's boxes stands for it."""
    choices, picture = plan.merged.choices, plan.inputs.picture
    kind = choices.kind if choices.kind in FAMILIES else None
    is_overruled = (choices.kind or choices.output_layout) and len(choices.tensors) < 2
    if picture is None or (is_overruled and not kind):
        return list(outputs)
    readable = "float32", "float16", "int64", "int32"
    evidence = Evidence(
        {o.name: answers[o.name] for o in outputs if str(o.dtype) in readable},
        feed,
        picture.size,
        plan.header.metadata,
        model_type(plan.request.path),
        len(choices.labels or ()),
        frozenset(t.name for t in plan.header.outputs if t.shape and t.shape[1:2] == (None,)),
    )
    found, maps = recognise(evidence, kind), {output.name for output in outputs if output.kind}
    is_stated = kind or plan.header.metadata.get("task") in ("detect", "segment")
    if found and (is_stated or found.layout.boxes.output not in maps):
        return [_marked(output, found) for output in outputs]
    if kind:
        shapes = " and ".join(format_shape(output.shape) for output in outputs)
        raise InputError(
            f"{plan.request.name} gives {shapes}, which is not how {FAMILIES[kind].title} is "
            f"exported; change {plan.merged.setting_name('kind')}."
        )
    task = unsupported_task(evidence)
    return [replace(o, cause=task) if task and o.cause == UNKNOWN_DETECTOR else o for o in outputs]


def _marked(output: OutputSpec, found: Detector) -> OutputSpec:
    layout, family = found.layout, found.family
    if output.name not in layout.outputs:
        return output
    spec = OutputSpec(output.name, output.shape, output.dtype, f"part of {layout.boxes.output!r}")
    if output.name != layout.boxes.output:
        return spec
    if (found.classes or 0) > _MOST_CLASSES:
        return replace(spec, why=f"past the limit of {_MOST_CLASSES} classes")
    what = "boxes and masks" if layout.masks else "boxes"
    spec = replace(spec, kind=family.kind, detector=found)
    spec = replace(spec, why=f"the {what} of {family.title}, since {found.why}")
    if found.otherwise:
        settled = f"--kind settles it ({family.kind}, or else {found.otherwise})"
        return spec.with_warning(f"is taken for {family.title}, as {found.why}; {settled}.")
    return spec


def detector_names(found: Detector, given: tuple[str, ...]) -> tuple[tuple[str, ...], int]:
    """Returns the names that were given as a list from class 0, and the number of classes."""
    if found.classes is None:
        return given[:_MOST_CLASSES], min(len(given), _MOST_CLASSES)
    if found.layout.activation == Activation.SIGMOID and len(given) == found.classes - 1:
        given += ("",)  # RF-DETR has a spare class at the end
    return without_surplus(given, found.classes), found.classes


def assumed_names(found: Detector) -> tuple[tuple[str, ...], str | None]:
    """Returns names for a detector that has none, if there are likely ones, and a doubt."""
    if names := coco_names.BY_COUNT.get(found.classes or 0, ()):
        return names, f"Its {len(names)} classes are taken for COCO's; --labels settles it."
    return (), None


def selection_of(plan: Plan, found: Detector, names: tuple[str, ...]) -> Selection:
    choices, picture = plan.merged.choices, plan.inputs.picture
    assert picture is not None
    count = found.classes or _MOST_CLASSES
    wanted = frozenset(n for word in choices.classes or () for n in _ids(plan, word, names, count))
    threshold = DEFAULT_THRESHOLD if choices.threshold is None else choices.threshold
    return Selection(found.layout, picture.size, count, threshold, wanted or None)


def _ids(plan: Plan, word: str, names: tuple[str, ...], count: int) -> list[int]:
    """Returns the classes that a number or a name stands for."""

    if word.isdecimal() and len(word) < 9 and int(word) < count:
        return [int(word)]
    if ids := [n for n, name in enumerate(names) if plain_name(name) == plain_name(word)]:
        return ids
    known = list(filter(None, names))
    listed = ", ".join(known[:_NAMES_LISTED]) + ", …" * (len(known) > _NAMES_LISTED)
    raise InputError(
        f"{plan.request.name} has no class {word!r}; {plan.merged.setting_name('classes')} takes "
        f"numbers below {count}, or names {f'({listed})' if known else 'from --labels'}."
    )
