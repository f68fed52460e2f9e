"""The side panel's page for an ONNX model: its input as it sees it, and what was inferred."""

from functools import partial

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.onnx_editor import OnnxEditor
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.cropping import Cropping
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.interop.frames.result import MODEL_INPUT
from maskscope.models.onnx import report
from maskscope.models.onnx.choices import ScoreKind
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.detectors.families import FAMILIES
from maskscope.models.onnx.heads.kinds import kinds_for
from maskscope.models.onnx.sidecar import sidecar_of
from maskscope.models.preprocessing.input_spec import (
    IMAGENET,
    Fit,
    InputSpec,
    Preprocessing,
    Resize,
)
from maskscope.models.preprocessing.preprocess import levels

_PRESETS = {
    "0 to 1": Preprocessing(),
    "-1 to 1": Preprocessing(mean=(0.5,), std=(0.5,)),
    "ImageNet": IMAGENET,
    "0 to 255": Preprocessing(scale=1),
    "Caffe (BGR)": Preprocessing(1, (103.939, 116.779, 123.68), bgr=True),
}
_RESIZES = {
    Resize.PILLOW: "Pillow, bilinear",
    Resize.BICUBIC: "Pillow, bicubic",
    Resize.OPENCV: "OpenCV, bilinear",
}
_FORMULA = "input = (pixel × scale − mean) / std"
_THUMBNAIL_EM, _ROOMY_EM = 10.0, 60.0


def draw(session: Session, model: Description, dialog: FileDialog, cropping: Cropping) -> None:
    onnx_editor = session.runtime.onnx_editor
    imgui.begin_disabled(bool(onnx_editor.why_not))
    hint = f"Write these choices to {sidecar_of(model.request.path)}, for later runs"
    if widgets.button("Save", hint, widgets.share_of_row(2), on=True, why_not=onnx_editor.why_not):
        onnx_editor.save()
    imgui.same_line()
    unchanged = "" if model.request.edited.explicit else "Nothing has been changed here."
    if widgets.button("Revert", "Drop the changes made here", -1, why_not=unchanged):
        onnx_editor.revert()
    if model.input:
        _input_preview(session, model, model.input)
        _normalisation(onnx_editor, model, model.input)
        _framing(onnx_editor, model, model.input, cropping)
    _further_pictures(onnx_editor, model, dialog)
    _output(onnx_editor, model, dialog)
    imgui.end_disabled()
    _inferred(model)


def _input_preview(session: Session, model: Description, spec: InputSpec) -> None:
    widgets.heading("As the model sees it")
    room, (width, height) = imgui.get_content_region_avail().x, spec.size
    is_low = imgui.get_io().display_size.y < widgets.em(_ROOMY_EM)  # or it would push fields away
    zoom = min(room / width, widgets.em(_THUMBNAIL_EM - 3 * is_low) / height)
    size = ImVec2(max(width * zoom, 1), max(height * zoom, 1))
    imgui.set_cursor_pos_x(imgui.get_cursor_pos_x() + (room - size.x) / 2)
    if MODEL_INPUT in session.player.display.content.images:
        texture = imgui.ImTextureRef(session.player.display.textures.model_input.name)
        imgui.image(texture, size)
        if imgui.begin_item_tooltip():
            zoom = min(imgui.get_io().display_size.y * 0.7 / max(width, height), 8)
            imgui.image(texture, ImVec2(width * zoom, height * zoom))
            widgets.text("The first channel is drawn red, so BGR looks swapped.", theme.DIM)
            imgui.end_tooltip()
    else:
        imgui.dummy(size)
    table = levels(spec, model.plan.how)
    span = f"values from {float(table.min()):.3g} to {float(table.max()):.3g}"
    widgets.text(f"{width}×{height}, {span}", theme.DIM)


def _origin(model: Description, key: str, more: str = "") -> str:
    return f"{more}\nFrom {report.origin_of(model.plan, key)}.".strip()


def _text_field(
    onnx_editor: OnnxEditor, model: Description, key: str, text: str, hint: str, width: float = -1
) -> None:
    typed = widgets.field(key.capitalize(), text, _origin(model, key, hint), width)
    if typed is not None:
        onnx_editor.change_from_text(key, typed)


def _normalisation(onnx_editor: OnnxEditor, model: Description, spec: InputSpec) -> None:
    how, plan = model.plan.how, model.plan
    widgets.heading("Preprocessing")
    origin = report.origin_of(plan, "mean" if "mean" in plan.merged.layers else "scale")
    colour = theme.WARNING if plan.is_guessed else theme.DIM
    widgets.text(
        "A guess: the model does not say." if plan.is_guessed else f"From {origin}.", colour, 0
    )
    if not plan.takes_bytes:
        presets = {n: p for n, p in _PRESETS.items() if len(p.mean) == 1 or spec.channels > 2}
        channels = how.per_channel(spec.channels)
        same = (
            n
            for n, p in presets.items()
            if (p.scale, p.per_channel(spec.channels)) == (how.scale, channels)
        )
        if name := widgets.combo("Preset", list(presets), next(same, "Custom"), _FORMULA):
            p = presets[name]
            is_ordered = len(p.mean) > 1  # its values are in one order of channels
            onnx_editor.change(
                scale=p.scale, mean=p.mean, std=p.std, bgr=p.bgr if is_ordered else None
            )
        for key, values in (("scale", [how.scale]), ("mean", how.mean), ("std", how.std)):
            _text_field(onnx_editor, model, key, report.format_numbers(values), _FORMULA)
    widgets.label("Order")
    why_not = dict.fromkeys((0, 1), "The model takes grey.") if spec.channels < 3 else {}
    hints = "Red first, as Pillow has it", "Blue first, as OpenCV has it"
    if (chosen := widgets.switch(("RGB", "BGR"), int(how.bgr), hints, why_not)) is not None:
        onnx_editor.change(bgr=bool(chosen))


def _framing(
    onnx_editor: OnnxEditor, model: Description, spec: InputSpec, cropping: Cropping
) -> None:
    how, fits = model.plan.how, list(Fit)
    widgets.label("Fit")
    hints = (
        "Fill the input, whatever its proportions",
        "Keep the proportions, between two bars",
        "Keep the proportions, with one bar",
    )
    chosen = widgets.switch(["Stretch", "Letterbox", "Top left"], fits.index(how.fit), hints, {}, 3)
    if chosen is not None:
        onnx_editor.change(fit=fits[chosen])
    if how.fit != Fit.STRETCH:
        _text_field(onnx_editor, model, "pad", str(how.pad), "The grey of the bars, from 0 to 255")
    hint = _origin(model, "resize", "Pillow antialiases when it shrinks, and OpenCV does not.")
    if name := widgets.combo("Resize", list(_RESIZES.values()), _RESIZES[how.resize], hint):
        onnx_editor.change(resize=next(key for key, value in _RESIZES.items() if value == name))
    if model.plan.inputs.has_free_size:
        _text_field(onnx_editor, model, "size", f"{spec.size[0]}x{spec.size[1]}", "N or WxH")
    crop = report.format_numbers(how.crop) if how.crop else "none"
    _text_field(onnx_editor, model, "crop", crop, "X0,Y0,X1,Y1, or none", -widgets.em(3.9))
    imgui.same_line()
    if how.crop and widgets.button("Clear", "Give it the whole picture", -1):
        onnx_editor.change(crop=())
    elif not how.crop and widgets.button("Draw", "Drag a box on the picture", -1, cropping.is_on):
        cropping.is_on = not cropping.is_on


def _further_pictures(onnx_editor: OnnxEditor, model: Description, dialog: FileDialog) -> None:
    for number, value in enumerate(v for v in model.plan.inputs.values if v.as_picture):
        widgets.label(value.name)
        label = value.file.name.replace("##", "# #") if value.file else "Choose a picture"
        label = widgets.fitted(label, imgui.get_content_region_avail().x - widgets.em())
        hint = str(value.file or f"A picture that {value.name} gets with every frame")
        if widgets.button(f"{label}###picture{number}", hint, -1, on=value.is_missing):
            title = f"Choose a picture for {value.name}"
            dialog.ask_for(title, partial(onnx_editor.use_picture, value.name))


def _output(onnx_editor: OnnxEditor, model: Description, dialog: FileDialog) -> None:
    widgets.heading("Output")
    output, head = model.output, model.head
    kinds = kinds_for(output.shape_chw[0]) if head else list(FAMILIES)
    if kind := widgets.combo(
        "Kind", kinds, str(output.kind), f"{output.why[0].upper()}{output.why[1:]}."
    ):
        onnx_editor.change(kind=kind)
    if head and head.takes_scores:
        current = ScoreKind.PROBABILITIES if model.probabilities else ScoreKind.LOGITS
        hint = "A mask splits at 0 for logits, and at 0.5 for probabilities"
        if scores := widgets.combo("Holds", list(ScoreKind), current, hint):
            onnx_editor.change(scores=ScoreKind(scores))
    if head and head.takes_range:
        text = report.format_numbers(model.limits) if model.limits else "auto"
        _text_field(onnx_editor, model, "range", text, "LOW,HIGH, or auto")
    if model.has_classes:
        widgets.label("Names")
        label = f"{len(model.names)} names" if model.names else "Choose a file"
        hint = _origin(model, "labels") if model.names else "One name a line, class 0 first"
        if widgets.button(f"{label}###names", hint, -1):
            dialog.ask_for("Choose a file of class names", onnx_editor.use_labels)


def _inferred(model: Description) -> None:
    if doubts := model.doubts[model.plan.is_guessed :]:  # the guess is shown above
        widgets.heading("Not certain")
    for doubt in doubts:
        widgets.text(doubt, theme.WARNING, 0)
    for title, rows in (("Inputs", report.input_rows), ("Outputs", report.output_rows)):
        widgets.heading(title)
        for row in rows(model.plan, model.outputs):
            widgets.text(f"{row.name}: {row.kind}, {row.summary}", wrap_at=0)
            widgets.text(row.why, theme.DIM, 0)
