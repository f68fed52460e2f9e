"""The side panel's main page: source, backend, display route, decoder and view."""

from dataclasses import replace

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.runtime.machine import BACKENDS, DECODERS, ROUTES
from maskscope.app.session.session import Session
from maskscope.app.ui import names, source_panel, widgets
from maskscope.app.ui.pages import Page, Pages
from maskscope.render.style import View

_NO_MODEL = "There are no masks without a model. Open an .onnx file, or use SAM 2.1."
_DECODER_HINTS = "NVDEC decodes, and the frames stay on the GPU", "The CPU decodes"
_FEATURES = "This output is features, which are not drawn."
_NO_OBJECT = "There are no masks yet. Click an object."


def draw(session: Session, pages: Pages) -> None:
    source_panel.draw(session)
    backends(session, share=0.87)
    imgui.same_line()
    hint = "What runs where, other providers, slicing, and comparing two backends (V)"
    if widgets.button(icons.ICON_FA_ELLIPSIS, hint, -1):
        pages.toggle(Page.BACKEND)
    widgets.heading("Display route")
    if route := _choice(session, ROUTES, session.player.display.route):
        session.player.switch_route(route)
    _decoder(session)
    _view(session)


def backends(session: Session, share: float = 1.0) -> None:
    widgets.heading("Backend")
    if backend := _choice(session, BACKENDS, session.runtime.backend, share):
        session.runtime.choose_backend(backend)


def _decoder(session: Session) -> None:
    widgets.heading("Decoder")
    source = session.player.position.source
    refusal = session.runtime.machine.why_not_nvdec(source) if source else "There is no source yet."
    current, why_not = DECODERS.index(session.runtime.decoder), {0: refusal} if refusal else {}
    chosen = widgets.switch(("GPU##decoder", "CPU##decoder"), current, _DECODER_HINTS, why_not)
    if chosen is not None:
        session.runtime.choose_decoder(DECODERS[chosen])


def _choice(
    session: Session, options: tuple[str, ...], current: str | None, share: float = 1.0
) -> str | None:
    outcomes = [session.runtime.machine.checked.get(option) for option in options]
    reasons = [outcome.reason if outcome else "Still being checked." for outcome in outcomes]
    why_not = {n: reasons[n] for n, o in enumerate(outcomes) if not (o and o.available)}
    labels = [names.of_choice(option) for option in options]
    on = options.index(current) if current in options else None
    chosen = widgets.switch(labels, on, reasons, why_not, len(options), share)
    return None if chosen is None else options[chosen]


def _view(session: Session) -> None:
    widgets.heading("View")
    views, style = list(View), session.style
    labels = [names.VIEWS[view][0] for view in views]
    hints = [f"{names.VIEWS[view][1]} ({n + 1})" for n, view in enumerate(views)]
    lack = _NO_OBJECT if session.runtime.traits.takes_prompts else _NO_MODEL
    content = session.player.display.content
    lack = _FEATURES if session.runtime.onnx_editor.model else lack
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
