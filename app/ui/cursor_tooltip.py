"""The tooltip that reads the model's answer at the pixel under the mouse."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.interop.frames.result import Form
from maskscope.render.probe import Sample


def _reading(sample: Sample) -> str:
    if sample.non_finite:
        return "No class id" if sample.form == Form.LABELS else "NaN or infinite"
    return {
        Form.SCORES: f"{sample.level:.0%}",
        Form.BOXES: f"{sample.level:.2f}",
        Form.INSTANCES: f"{sample.level:.2f}",
        Form.MATTE: f"alpha {sample.level:.2f}",
        Form.SCALAR: f"{sample.level:.5g}",
        Form.PICTURE: ", ".join(map(str, sample.rgb)),
    }.get(sample.form, "")


def describe(session: Session, sample: Sample) -> None:
    display = session.player.display
    ids = display.content.ids
    if display.content.has_boxes:
        found = display.counts.found.detections if display.counts and display.counts.found else ()
        ids = [0, *(each.class_id + 1 for each in found)]
        if not 0 < sample.label < len(ids):
            return
    if session.player.tracking and not (ids and ids[sample.label]):
        return  # over the background it would only hide the preview
    if imgui.begin_tooltip():
        if ids:
            name, colour = names.of_id(session, ids[sample.label])
            square = ImVec2(widgets.em(), widgets.em())
            imgui.color_button("##colour", theme.of_rgb(colour), size=square)
            imgui.same_line()
            widgets.text(name)
            imgui.same_line()
        widgets.text(_reading(sample), theme.WARNING if sample.non_finite else theme.BRIGHT)
        widgets.text("x {}, y {}".format(*sample.point_xy_px), theme.DIM)
        imgui.end_tooltip()
