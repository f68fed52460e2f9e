"""The Look tab: how the masks and the source are shown."""

from dataclasses import replace

from imgui_bundle import imgui

from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.ui import names, source_panel, widgets
from maskscope.render.style import View

_NO_MODEL = "There are no masks without a model. Open an .onnx file, or use SAM 2.1."
_FEATURES = "This output is features, which are not drawn."
_NO_OBJECT = "There are no masks yet. Click an object."


def draw(session: Session, shows_names: SavedFlag) -> None:
    _view(session)
    if session.player.tracking or session.runtime.traits.detects:
        hint = "Above each object its name, and its category or score (Shift H)"
        if widgets.checkbox("Names on the picture", shows_names.is_on, hint) != shows_names.is_on:
            shows_names.toggle()
    source_panel.draw(session)


def _view(session: Session) -> None:
    widgets.heading("View")
    views, style = list(View), session.style
    labels = [names.VIEWS[view][0] for view in views]
    hints = [f"{names.VIEWS[view][1]} ({n + 1})" for n, view in enumerate(views)]
    lack = _NO_OBJECT if session.runtime.traits.takes_prompts else _NO_MODEL
    content = session.player.display.content
    lack = _FEATURES if session.runtime.traits.is_editable else lack
    why_not = {
        n: content.why_not_view(view) if content.form else lack for n, view in enumerate(views)
    }
    view = View.OVERLAY if content.why_not_view(style.view) else style.view
    is_hidden = content.has_verdicts and style.shows_verdicts  # by the wrong pixels
    chosen = widgets.switch(labels, None if is_hidden else views.index(view), hints, why_not, 3)
    if chosen is not None:
        session.show(views[chosen])

    blends = view in (View.OVERLAY, View.CONFIDENCE) and not is_hidden
    reason = why_not[0] or ("" if blends else "Only Overlay and Confidence have an opacity.")
    imgui.begin_disabled(bool(reason))
    percent = round((style.field_opacity if content.is_field else style.opacity) * 100)
    imgui.align_text_to_frame_padding()
    widgets.text(f"Opacity {percent}%")
    imgui.same_line(widgets.em(7.1))
    imgui.set_next_item_width(-1)
    changed, percent = imgui.slider_int(
        "##opacity", percent, 0, 100, "", imgui.SliderFlags_.no_input
    )
    imgui.end_disabled()
    widgets.tooltip(reason)
    if changed and content.is_field:
        session.style = replace(style, field_opacity=percent / 100)
    elif changed:
        session.style = replace(style, opacity=percent / 100)
