"""The Look tab: how the masks and the source are shown, and where that is sent."""

from dataclasses import replace
from pathlib import Path

from imgui_bundle import imgui

from maskscope.app.media.send_target import SendTarget
from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.ui import edges_panel, names, source_panel, theme, widgets
from maskscope.app.ui.effects_panel import EffectsPanel
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.interop.system.errors import InputError
from maskscope.render.style import View

_NO_MODEL = "There are no masks without a model. Open an .onnx file, or use SAM 2.1."
_FEATURES = "This output is features, which are not drawn."
_NO_OBJECT = "There are no masks yet. Click an object."


class LookPanel:
    def __init__(self, session: Session, files: FileDialog, shows_names: SavedFlag) -> None:
        self._session, self._files, self._shows_names = session, files, shows_names
        self._effects, self._target = EffectsPanel(session), "/dev/video10"

    def _why_not(self, view: View) -> str:
        session, content = self._session, self._session.player.display.content
        if content.form or session.player.detects or view == View.PICTURE:
            return content.why_not_view(view)
        if session.runtime.traits.is_editable:
            return _FEATURES
        return _NO_OBJECT if session.runtime.traits.takes_prompts else _NO_MODEL

    def draw(self) -> None:
        session, shows_names = self._session, self._shows_names
        self._view()
        if session.player.tracking or session.runtime.traits.detects:
            hint = "Above each object its name, and its category or score (Shift H)"
            is_on = widgets.checkbox("Names on the picture", shows_names.is_on, hint)
            if is_on != shows_names.is_on:
                shows_names.toggle()
        edges_panel.draw(session, self._files, self._why_not(View.MATTE))
        self._effects.draw(self._why_not(View.MATTE))
        source_panel.draw(session)
        self._send()

    def _view(self) -> None:
        widgets.heading("View")
        session, views, style = self._session, list(View), self._session.style
        labels = [names.VIEWS[view][0] for view in views]
        hints = [f"{names.VIEWS[view][1]} ({n + 1})" for n, view in enumerate(views)]
        content, why_not = (
            session.player.display.content,
            dict(enumerate(map(self._why_not, views))),
        )
        view = View.OVERLAY if content.why_not_view(style.view) else style.view
        is_hidden = content.has_verdicts and style.shows_verdicts  # by the wrong pixels
        chosen = widgets.switch(labels, None if is_hidden else views.index(view), hints, why_not, 3)
        if chosen is not None:
            session.look.show(views[chosen])

        blends = view in (View.OVERLAY, View.CONFIDENCE) and not is_hidden
        reason = why_not[0] or ("" if blends else "Only Overlay and Confidence have an opacity.")
        opacity = style.field_opacity if content.is_field else style.opacity
        percent = widgets.slider("Opacity", round(opacity * 100), (0, 100), "%", why_not=reason)
        if percent is not None and content.is_field:
            session.style = replace(style, field_opacity=percent / 100)
        elif percent is not None:
            session.style = replace(style, opacity=percent / 100)

    def _send(self) -> None:
        widgets.heading("To another program")
        session, sending, width = self._session, self._session.look.sending, widgets.em(3.8)
        imgui.set_next_item_width(-2 * (width + imgui.get_style().item_spacing.x))
        imgui.begin_disabled(bool(sending.target))
        shown = widgets.printable(sending.target.name) if sending.target else self._target
        is_changed, typed = imgui.input_text("##send to", shown)
        self._target = typed if is_changed else self._target
        imgui.end_disabled()
        widgets.tooltip("A v4l2loopback camera, or a FIFO for Y4M")
        imgui.same_line()
        label, hint = "Stop" if sending.target else "Send", "The styled view, as it is shown"
        if widgets.button(f"{label}###send", hint, width, bool(sending.target)):
            sending.stop() if sending.target else self._start_sending()
        imgui.same_line()
        session.look.is_bare |= widgets.button(
            "Bare", "The picture alone, for OBS to capture (F11)", -1
        )
        if sending.status:
            widgets.text(sending.status, theme.DIM)

    def _start_sending(self) -> None:
        try:
            if (text := self._target.strip()) in ("-", "/dev/stdout"):
                raise InputError("For standard output, start maskscope with --send -.")
            self._session.look.sending.start(SendTarget(Path(text)))
        except InputError as error:
            self._session.messages.warn(str(error).replace("--send takes -,", "Send takes"))
