"""The model, and what can be chosen about it."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.models.description import Description
from maskscope.models.sam2.request import FULL_SIZE, SMALL_SIZE, SamModel

_SIZE_HINTS = (
    "The input size that SAM 2.1 was trained at",
    "A smaller input: faster, and less exact. Objects and tracked masks stay.",
)
_PRECISIONS = "float16", "float32"
_PRECISION_HINTS = "Fastest, with nearly the same masks", "As in the reference, and much slower"


def draw(session: Session) -> None:
    widgets.heading("Model")
    model = session.switches.model
    if isinstance(model, SamModel):
        _title(session, model.request.name, str(model.request.origin))
        _sizes(session, model)
    elif model:
        _title(session, model.request.path.name, str(model.request.path))
        _tensors(session, model)
    else:
        widgets.text("None. Open or drop an .onnx file, or:", theme.DIM, wrap_at=0)
        hint = "Click objects and follow them. The first use downloads its weights."
        if widgets.button("Track with SAM 2.1", hint, -1, why_not=session.busy or ""):
            session.switches.use_sam()
    for note in session.switches.notes:
        widgets.text(note, theme.WARNING, wrap_at=0)


def _title(session: Session, name: str, hint: str) -> None:
    close_width = widgets.em(1.7)
    room = imgui.get_content_region_avail().x - close_width
    imgui.align_text_to_frame_padding()
    widgets.text(widgets.fitted(name, room - widgets.em(0.5)))
    widgets.tooltip(hint)
    imgui.same_line(imgui.get_cursor_start_pos().x + room)
    if widgets.button(icons.ICON_FA_XMARK, "Play without a model", close_width):
        session.switches.close_model()


def _sizes(session: Session, model: SamModel) -> None:
    size = model.request.size
    sizes = FULL_SIZE, SMALL_SIZE if size == FULL_SIZE else size
    chosen = widgets.switch([str(n) for n in sizes], sizes.index(size), _SIZE_HINTS, {}, share=0.42)
    if chosen is not None:
        session.switches.use_sam(size=sizes[chosen])
    imgui.same_line(0, widgets.em(1))
    why_not = (
        {0: "The CPU runs SAM 2.1 in float32 only."} if session.switches.backend == "cpu" else {}
    )
    chosen = widgets.switch(
        _PRECISIONS, _PRECISIONS.index(model.precision), _PRECISION_HINTS, why_not
    )
    if chosen is not None:
        session.switches.use_sam(precision=_PRECISIONS[chosen])
    if session.switches.backend == "cpu" and size == FULL_SIZE:
        advice = f"On the CPU, size {SMALL_SIZE} is several times as fast."
        widgets.text(advice, theme.WARNING, wrap_at=0)


def _tensors(session: Session, model: Description) -> None:
    fed, output, how = model.input, model.output, model.request.normalisation
    widgets.text(f"In: {fed.size[0]}×{fed.size[1]} {fed.layout}, {fed.dtype}", theme.DIM)
    mean, std = (", ".join(f"{value:g}" for value in values) for values in (how.mean, how.std))
    widgets.tooltip(
        f"({'BGR' if how.bgr else 'RGB'} × {how.scale:.4g} − {mean}) / {std}\n"
        "A model does not say what it expects: set --scale, --mean, --std and --bgr."
    )
    channels, height, width = output.shape_chw
    kind = "probabilities" if output.probabilities else "logits"
    widgets.text(f"Out: {width}×{height} {output.layout}, {kind}", theme.DIM)
    widgets.tooltip(f"{channels} channel(s). If they are not {kind}, say so with --scores.")
    if len(model.output_names) > 1:
        imgui.set_next_item_width(-1)
        if imgui.begin_combo("##output", f"Output: {output.name}"):
            for name in model.output_names:
                if imgui.selectable(name, name == output.name, size=ImVec2(0, widgets.em(1.3)))[0]:
                    session.switches.choose_output(name)
            imgui.end_combo()
