"""The Model tab, which shows the model and its settings."""

import math
from collections.abc import Callable
from typing import Any

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.onnx_editor import OnnxEditor
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.pages import Page, Pages
from maskscope.models.catalogue.onnx_models import CATALOGUE, Entry
from maskscope.models.onnx.choices import tensor_choice
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.header import format_shape
from maskscope.models.onnx.input_detection import ValueInput
from maskscope.models.sam2.focus import ATTENTIONS
from maskscope.models.sam2.info import SamInfo
from maskscope.models.sam2.spec import DEFAULT, FULL_SIZE, REPOSITORIES, SMALL_SIZE

_CATALOGUE, _SLIDERS_SHOWN = "catalogue", 6
_SAM = Entry(REPOSITORIES[DEFAULT], "tracks what you click", "Apache-2.0")
# The label and the download's size in MB, in the order of `REPOSITORIES`.
_VARIANTS = ("tiny", 156), ("small", 184), ("base plus", 323), ("large", 898)
_SIZE_HINTS = (
    "The input size that SAM 2.1 was trained at",
    "A smaller input: faster, and less exact. Objects and tracked masks stay.",
)
_PRECISIONS = "float16", "float32"
_PRECISION_HINTS = "Fastest, with nearly the same masks", "As in the reference, and much slower"
_ATTENTION_HINTS = (
    "SAM 2.1 reads all of its memory in full detail, as the reference does",
    "Faster: full detail only near each object, but everywhere after a doubtful frame",
)


def draw(session: Session, pages: Pages) -> None:
    widgets.heading("Model")
    model = session.runtime.model
    if model:
        _PANELS[model.kind](session, pages, model)
    elif session.runtime.is_busy:
        widgets.text(f"{session.busy}…", theme.DIM, wrap_at=0)
    else:
        widgets.text("None. Open or drop an .onnx file, or:", theme.DIM, wrap_at=0)
        hint = "Click objects and follow them. The first use downloads its weights."
        width = imgui.get_content_region_avail().x * 0.58
        if widgets.button("Track with SAM 2.1", hint, width, why_not=session.busy or ""):
            session.runtime.use_sam()
        imgui.same_line()
        _catalogue(session, "Catalogue", -1)
    for warning in session.runtime.warnings or ():
        widgets.text(warning, theme.ALARM, wrap_at=0)
    for note in session.runtime.notes:
        widgets.text(note, theme.WARNING, wrap_at=0)


def _title(session: Session, pages: Pages, name: str, hint: str) -> None:
    width = widgets.em(1.9)
    room = imgui.get_content_region_avail().x - 3 * width - 2 * imgui.get_style().item_spacing.x
    imgui.align_text_to_frame_padding()
    widgets.text(widgets.fitted(name, room - widgets.em(0.5)))
    widgets.tooltip(hint)
    imgui.same_line(imgui.get_cursor_start_pos().x + room)
    is_on = session.player.scoring.evaluation is not None
    if widgets.button(icons.ICON_FA_BULLSEYE, "Score it against ground truth (G)", width, is_on):
        pages.toggle(Page.SCORE)
    imgui.same_line()
    _catalogue(session, icons.ICON_FA_LIST, width)
    imgui.same_line()
    if widgets.button(icons.ICON_FA_XMARK, "Play without a model", width):
        session.runtime.close_model()


def _catalogue(session: Session, label: str, width: float) -> None:
    if widgets.button(label, "The catalogue: models that download on first use", width):
        imgui.open_popup(_CATALOGUE)
    if not widgets.begin_menu(_CATALOGUE):
        return
    for name, entry in {DEFAULT: _SAM, **CATALOGUE}.items():
        if imgui.menu_item(f"{name}: {entry.purpose}", f"Licence: {entry.licence}", False)[0]:
            session.open(name)
        widgets.tooltip(f"huggingface.co/{entry.repository}")
    widgets.text("For any other, type hf:owner/repo into Open.", theme.DIM)
    imgui.end_popup()


def _sam(session: Session, pages: Pages, model: SamInfo) -> None:
    _title(session, pages, model.name, str(model.origin))
    _variants(session, model)
    size = model.size
    widgets.label("Input")
    sizes = sorted({FULL_SIZE, SMALL_SIZE, size}, reverse=True)
    hints = [_SIZE_HINTS[n != FULL_SIZE] for n in sizes]
    chosen = widgets.switch([str(n) for n in sizes], sizes.index(size), hints, {}, len(sizes))
    if chosen is not None:
        session.runtime.use_sam(size=sizes[chosen])
    widgets.label("Precision")
    why_not = {} if session.runtime.backend == "cuda" else {0: "Only CUDA runs it in float16."}
    chosen = widgets.switch(
        _PRECISIONS, _PRECISIONS.index(model.precision), _PRECISION_HINTS, why_not
    )
    if chosen is not None:
        session.runtime.use_sam(precision=_PRECISIONS[chosen])
    widgets.label("Attention")
    chosen = widgets.switch(ATTENTIONS, ATTENTIONS.index(model.attention), _ATTENTION_HINTS, {})
    if chosen is not None:
        session.runtime.use_sam(attention=ATTENTIONS[chosen])
    _advice_on_size(session, model)


def _variants(session: Session, model: SamInfo) -> None:
    """A folder counts as the variant whose repository it is named after."""
    keys = list(REPOSITORIES)
    running = (
        n
        for n, (key, repository) in enumerate(REPOSITORIES.items())
        if model.origin == key or repository.endswith(f"/{model.name}")
    )
    hints = [
        f"SAM 2.1 {label}, {megabytes} MB on first use. A larger one is slower, and often more "
        "exact. Objects and tracked masks stay."
        for label, megabytes in _VARIANTS
    ]
    labels = [label for label, _ in _VARIANTS]
    if (chosen := widgets.switch(labels, next(running, None), hints, {}, len(keys))) is not None:
        session.runtime.use_sam(origin=keys[chosen])


def _advice_on_size(session: Session, model: SamInfo) -> None:
    if session.runtime.backend == "cpu" and model.size == session.runtime.chosen_size:
        words = f"The input is {model.size}, so that this CPU answers a click in about a second."
        widgets.text(f"{words} The Model tab has {FULL_SIZE}.", theme.DIM, wrap_at=0)
    elif session.runtime.backend == "cpu" and model.size == FULL_SIZE:
        advice = f"On the CPU, an input of {SMALL_SIZE} is several times as fast."
        widgets.text(advice, theme.WARNING, wrap_at=0)
        if widgets.button(f"Use {SMALL_SIZE}", _SIZE_HINTS[1]):
            session.runtime.use_sam(size=SMALL_SIZE)


def draw_advice(session: Session) -> None:
    """Draws what a user should know of the model before the first click."""
    if isinstance(model := session.runtime.model, SamInfo):
        _advice_on_size(session, model)


def _onnx(session: Session, pages: Pages, model: Description) -> None:
    _title(session, pages, model.name, str(model.request.path))
    onnx_editor, output = session.runtime.onnx_editor, model.output
    fed = "{}×{}".format(*model.input.size) if model.input else "No picture"
    given = "{}×{} {}".format(*model.output_size, output.kind)
    if found := output.detector:
        given = f"{found.family.kind} {'masks' if found.mask_size else 'boxes'}"
    widgets.text(f"{fed} in, {given} out", theme.DIM)
    label, count = "Set up", len(model.doubts)
    if count:
        doubt = "preprocessing is a guess" if model.plan.is_guessed else f"{count} not certain"
        label = f"{icons.ICON_FA_TRIANGLE_EXCLAMATION} Set up: {doubt}"
    imgui.push_style_color(imgui.Col_.text, theme.WARNING if count else theme.TEXT)
    hint = "Preprocessing, the picture as the model sees it, and what was inferred (M)"
    if widgets.button(f"{label}###setup", hint, -1):
        pages.toggle(Page.SETUP)
    imgui.pop_style_color()
    imgui.begin_disabled(bool(onnx_editor.why_not))
    showable = [spec.name for spec in model.outputs if spec.kind]
    if len(showable) > 1 and (
        name := widgets.combo("Output", showable, output.name, onnx_editor.why_not)
    ):
        onnx_editor.change(tensor=name)
    shown = [each.output.name for each in model.shown[1:]]
    for name in (name for name in showable if name != output.name):
        hint = "Draws it too. Exported masks and scores stay the main output's."
        if widgets.checkbox(f"Also {name.replace('##', '# #')}", name in shown, hint) != (
            name in shown
        ):
            others = [each for each in showable if (each in shown) != (each == name)]
            onnx_editor.change(tensor=tensor_choice([*others, output.name]))
    for value in model.plan.inputs.values:
        if found and value.name in found.family.constant_inputs:
            continue
        if value.file or value.is_missing:
            _given_picture(value)
        else:
            _sliders(onnx_editor, value)
    imgui.end_disabled()


def _given_picture(value: ValueInput) -> None:
    if value.file:
        text = f"{value.name}: {value.file.name}"
        widgets.text(widgets.fitted(text, imgui.get_content_region_avail().x), theme.DIM)
        widgets.tooltip(str(value.file))
    else:
        widgets.text(f"{value.name} needs a picture; choose it in Set up.", theme.ALARM, wrap_at=0)


def _sliders(onnx_editor: OnnxEditor, value: ValueInput) -> None:
    count, (low, high) = len(value.values), value.limits
    imgui.push_id(value.name.replace("#", "-"))
    widgets.text(widgets.fitted(value.name, imgui.get_content_region_avail().x), theme.DIM)
    widgets.tooltip(
        f"{value.name}: {format_shape(value.shape)} {value.dtype}. {CTRL} click to type a value."
    )
    rows = min(count, _SLIDERS_SHOWN) * imgui.get_frame_height_with_spacing()
    imgui.begin_child("sliders", ImVec2(0, rows - imgui.get_style().item_spacing.y))
    clipper = imgui.ListClipper()
    clipper.begin(count)
    while clipper.step():
        for n in range(clipper.display_start, clipper.display_end):
            imgui.set_next_item_width(-1)
            is_whole = value.dtype.kind != "f"
            form = f"{n}:  " * (count > 1) + ("%.0f" if is_whole else "%.3f")
            changed, number = imgui.slider_float(f"##{n}", value.values[n], low, high, form)
            if changed and math.isfinite(number):
                number = round(number, 0 if is_whole else 6)
                onnx_editor.change(
                    values={value.name: (*value.values[:n], number, *value.values[n + 1 :])}
                )
    imgui.end_child()
    imgui.pop_id()


_PANELS: dict[str, Callable[[Session, Pages, Any], None]] = {
    SamInfo.kind: _sam,
    Description.kind: _onnx,
}
