"""The Model tab's parts for a detector that starts tracks, and for a second model beside."""

from dataclasses import replace
from functools import partial

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.detection_panel import DetectionPanel
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.app.ui.pages import Page, Pages
from maskscope.models.model import ModelInfo, Role
from maskscope.models.onnx.description import Description
from maskscope.render.style import BesideView

_VIEW_HINTS = (
    "One model on each side of a line",
    "The whole picture twice, side by side",
    "Orange where the two are drawn differently",
)


def _name_row(session: Session, role: Role, model: ModelInfo, hint: str) -> None:
    width = widgets.em(1.9)
    room = imgui.get_content_region_avail().x - width
    imgui.align_text_to_frame_padding()
    widgets.text(widgets.fitted(model.name, room - widgets.em(0.5)))
    imgui.same_line(imgui.get_cursor_start_pos().x + room)
    if widgets.button(f"{icons.ICON_FA_XMARK}###close {role}", hint, width):
        session.runtime.use_companion(role, None)


class CompanionPanel:
    def __init__(self, session: Session, pages: Pages, dialog: FileDialog) -> None:
        self._session, self._pages, self._dialog = session, pages, dialog
        self._detections = DetectionPanel()

    def draw(self) -> None:
        runtime = self._session.runtime
        if runtime.model and runtime.traits.needs_picture:
            self._beside(runtime.companions.get(Role.BESIDE))
        if runtime.traits.takes_prompts:
            self._detector()

    def _choose(self, role: Role, label: str, hint: str) -> None:
        if widgets.button(f"{label}…", hint, -1, why_not=self._session.busy or ""):
            use = partial(self._session.runtime.use_companion, role)
            self._dialog.ask_for(label, lambda path: use(str(path)))

    def _beside(self, model: ModelInfo | None) -> None:
        session, style, views = self._session, self._session.style, list(BesideView)
        widgets.heading("Beside it")
        if model is None:
            hint = "Runs both on the same frames, to check a quantised or retrained one"
            self._choose(Role.BESIDE, "Choose a second model", hint)
            return
        _name_row(session, Role.BESIDE, model, "Run the first model alone")
        labels, current = (
            [view.capitalize() for view in views],
            views.index(style.beside or views[0]),
        )
        if (chosen := widgets.switch(labels, current, _VIEW_HINTS, {}, len(views))) is not None:
            session.style = replace(style, beside=views[chosen])
        if style.beside == BesideView.WIPE:
            widgets.label("Line")
            imgui.set_next_item_width(-1)
            is_moved, wipe = imgui.slider_float(
                "##wipe", style.wipe, 0, 1, "", imgui.SliderFlags_.no_input
            )
            session.style = replace(style, wipe=wipe) if is_moved else session.style
        if isinstance(model, Description) and model.plan.inherits:
            words = "It has the first model's settings, but for those in its own TOML file."
            widgets.text(words, theme.DIM, 0)
        for doubt in model.doubts:
            widgets.text(doubt, theme.WARNING, 0)

    def _detector(self) -> None:
        session, runtime = self._session, self._session.runtime
        widgets.heading("Detector")
        if (model := runtime.onnx_editor.model) is None:
            self._choose(Role.DETECTOR, "Choose a detector", "Its detections start and end tracks")
            return
        _name_row(session, Role.DETECTOR, model, "Start no more tracks. Those so far stay.")
        hint = "Its preprocessing, and what was inferred (M)"
        if widgets.button("Set up", hint, widgets.share_of_row(2)):
            self._pages.toggle(Page.SETUP)
        imgui.same_line()
        hint = "Removes its tracks, but for those that you have worked on, and begins anew"
        if widgets.button("Detect again", hint, -1) and session.player.tracking:
            session.player.tracking.edit(lambda editor: editor.forget_detections())
        hint = "It runs on one frame in so many. Track all fills in a newcomer's first frames."
        if (typed := widgets.field("Every", str(runtime.detect_every), hint)) is not None:
            runtime.choose_detect_every(typed)
        for doubt in model.doubts:
            widgets.text(doubt, theme.WARNING, 0)
        picture = session.player.display.picture
        present = session.documents.current.editor.annotations.scene.present(
            picture.index if picture else 0
        )
        self._detections.draw_for_tracks(session, model, [each.category for each in present])
