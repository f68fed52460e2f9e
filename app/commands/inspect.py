"""Says what a model takes and gives, and how that was inferred. It runs the model once."""

import json
import os
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from maskscope.app.options.model_choice import NO_MODEL
from maskscope.app.runtime.console import ProgressLine
from maskscope.app.runtime.machine import Machine
from maskscope.interop.frames.detection_table import MAX_DETECTIONS
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import Execution
from maskscope.models.backends.host import canonical_backend
from maskscope.models.catalogue.onnx_models import locate
from maskscope.models.onnx import report
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.description import Description, doubts_of
from maskscope.models.onnx.opening import open_plan
from maskscope.models.onnx.plan import Plan
from maskscope.models.sam2.spec import named

_NAMES_SHOWN = 8


def run(text: str, given: Choices, name: str, as_json: bool) -> None:
    """Prints the description. For a model with nothing to show, it then raises `InputError`."""
    if text == NO_MODEL or (named(text) and not os.path.isdir(text)):
        raise InputError(f"inspect describes ONNX models, and {text} is none.")
    progress = ProgressLine()
    try:
        request = replace(locate(text, progress), given=given)
    finally:
        progress(None)
    plan = Plan.read(request)
    with (
        closing(Machine(None)) as machine,
        machine.backend(canonical_backend(name), Execution(), progress) as backend,
    ):
        plan, _, outputs, _ = open_plan(plan, backend)
        progress(None)
        placement = {
            "backend": backend.name,
            "cpu_nodes": [n._asdict() for n in backend.cpu_nodes],
            "notes": backend.notes,
        }
    model = refusal = None
    try:
        model = Description.of(plan, outputs)
    except InputError as error:
        refusal = error
    inputs, rows = report.input_rows(plan, outputs), report.output_rows(plan, outputs)
    facts = {
        "model": str(request.path),
        "opset": plan.header.opset,
        "inputs": [asdict(row) for row in inputs],
        "outputs": [asdict(row) for row in rows],
        "shown": model.output.name if model else None,
        "preprocessing": _preprocessing(plan),
        "detector": _detector(model),
        "labels": model.names if model else (),
        "doubts": model.doubts if model else doubts_of(plan, None),
        **placement,
    }
    print(json.dumps(facts, indent=2) if as_json else _text(plan, facts, inputs, rows))
    if refusal:
        raise refusal


def _preprocessing(plan: Plan) -> dict[str, dict[str, Any]]:
    picture = plan.inputs.picture
    values = {"size": picture.size, **asdict(plan.how)} if picture else {}
    return {key: {"value": v, "from": report.origin_of(plan, key)} for key, v in values.items()}


def _detector(model: Description | None) -> dict[str, Any] | None:
    if not (model and model.selection and (found := model.output.detector)):
        return None
    return {
        "family": found.family.kind,
        "classes": found.classes,
        "has_masks": found.mask_size is not None,
        "nms_iou": found.layout.nms_iou,
        "threshold": model.selection.threshold,
        "limit": MAX_DETECTIONS,
    }


def _as_option(key: str, value: Any) -> str:
    if isinstance(value, tuple | float):
        text = report.format_numbers(value if isinstance(value, tuple) else [value])
        return text.replace(",", "x") if key == "size" else text
    return str(value).lower()


def _text(
    plan: Plan, facts: dict[str, Any], inputs: list[report.Row], outputs: list[report.Row]
) -> str:
    lines = [f"{facts['model']}, opset {facts['opset']}"]
    for title, rows in (("Inputs", inputs), ("Outputs", outputs)):
        lines += ["", title]
        for row in rows:
            mark = " (shown)" * (rows is outputs and row.name == facts["shown"])
            lines += [f"  {row.name}{mark}: {row.kind}, {row.summary}", f"      {row.why}"]
    if facts["preprocessing"]:
        lines += ["", "Preprocessing: input = (pixel × scale − mean) / std"]
    for key, entry in facts["preprocessing"].items():
        lines.append(f"  {key:<8}{_as_option(key, entry['value']):<24} {entry['from']}")
    if found := facts["detector"]:
        nms = f"NMS at an IoU of {found['nms_iou']:g}" if found["nms_iou"] else "no NMS of ours"
        kept = f"the best {found['limit']} above a score of {found['threshold']:g}"
        lines += ["", f"Detections: {kept}, with {nms}"]
    if names := facts["labels"]:
        listed = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
        lines += ["", f"{len(names)} classes, from {report.origin_of(plan, 'labels')}: {listed}"]
    if facts["notes"]:
        lines += ["", f"On {facts['backend']}", *(f"  {note}" for note in facts["notes"])]
    if facts["doubts"]:
        lines += ["", "Not certain", *(f"  {doubt}" for doubt in facts["doubts"])]
    return "\n".join(lines)
