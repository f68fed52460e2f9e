"""The side panel: the file buttons, the tabs, and the pages that lie over them."""

from collections.abc import Callable
from typing import NamedTuple

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.ui import (
    model_panel,
    notices,
    score_panel,
    setup_panel,
    speed_panel,
    theme,
    toolbar,
    widgets,
)
from maskscope.app.ui.backend_panel import BackendPanel
from maskscope.app.ui.companion_panel import CompanionPanel
from maskscope.app.ui.export_dialog import ExportDialog
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.app.ui.legend import Legend, colour_bar
from maskscope.app.ui.look_panel import LookPanel
from maskscope.app.ui.objects import ObjectList
from maskscope.app.ui.pages import LOOK, MODEL, OBJECTS, REVIEW, SPEED, Page, Pages
from maskscope.app.ui.picture_area import PictureArea
from maskscope.app.ui.profiler import Profiler
from maskscope.app.ui.review_panel import ReviewPanel
from maskscope.render.palette import RAMP
from maskscope.render.style import View

_SCALE_EM = 4.6


class Tab(NamedTuple):
    name: str
    hint: str
    draw: Callable[[], None]


class SidePanel:
    def __init__(
        self,
        session: Session,
        pages: Pages,
        dialog: FileDialog,
        export: ExportDialog,
        picture_area: PictureArea,
        profiler: Profiler,
        shows_profiler: SavedFlag,
    ) -> None:
        self._session, self._pages, self._dialog, self._export = session, pages, dialog, export
        self._picture_area, self._legend, self._backend = picture_area, Legend(), BackendPanel()
        self.objects, review = ObjectList(), ReviewPanel()
        self._companions = CompanionPanel(session, pages, dialog)
        self._tabs = (
            Tab(OBJECTS, "The objects and their categories, or a model's classes", self._objects),
            Tab(
                REVIEW,
                "What is doubtful, and how much is checked",
                lambda: review.draw(session.player),
            ),
            Tab(
                LOOK,
                "The view, edges, background and effects; the source; sending it on",
                LookPanel(session, dialog, picture_area.shows_names).draw,
            ),
            Tab(MODEL, "The model and its settings", self._model),
            Tab(
                SPEED,
                "Backend, display route, decoder, pace, and the profiler",
                lambda: speed_panel.draw(session, pages, profiler, shows_profiler),
            ),
        )

    def draw(self) -> None:
        session, pages = self._session, self._pages
        toolbar.draw(session, self._dialog, self._export)
        notices.draw_offers(session)
        self._tab_bar()
        if pages.current == Page.SETUP and session.runtime.onnx_editor.model is None:
            pages.current = Page.MAIN
        session.runtime.onnx_editor.shows_input = pages.current == Page.SETUP
        self._picture_area.cropping.is_on &= pages.current == Page.SETUP
        has_scale = session.style.view == View.CONFIDENCE and session.player.display.content.ids
        size = ImVec2(0, -widgets.em(_SCALE_EM) if has_scale else 0)
        if imgui.begin_child(f"{pages.marked_tab} {pages.current}", size):  # each keeps its scroll
            self._contents()
        imgui.end_child()
        if has_scale:
            widgets.heading("Confidence")
            colour_bar(RAMP, (0, 1))

    def _tab_bar(self) -> None:
        draw, at = imgui.get_window_draw_list(), imgui.get_cursor_screen_pos()
        room, height = imgui.get_content_region_avail().x, widgets.em(2)
        width, bottom, line = max(room / len(self._tabs), 1), at.y + height, widgets.em(0.14)
        corners = ImVec2(at.x, bottom - 1), ImVec2(at.x + room, bottom)
        draw.add_rect_filled(*corners, imgui.get_color_u32(theme.HOVERED))
        for n, tab in enumerate(self._tabs):
            if n:
                imgui.same_line(0, 0)
            is_open = tab.name == self._pages.marked_tab
            imgui.push_style_color(imgui.Col_.text, theme.TEXT if is_open else theme.DIM)
            if widgets.button(f"{tab.name}##tab", "", width, height=height, is_flat=True):
                self._pages.open_tab(tab.name)
            imgui.pop_style_color()
            widgets.tooltip("" if is_open else tab.hint)
            if is_open:
                left = at.x + n * width
                corners = ImVec2(left, bottom - line), ImVec2(left + width, bottom)
                draw.add_rect_filled(*corners, imgui.get_color_u32(theme.BRIGHT))

    def _contents(self) -> None:
        session, pages, model = self._session, self._pages, self._session.runtime.onnx_editor.model
        if pages.current == Page.SETUP and model:
            pages.title(model.request.name, "M")
            setup_panel.draw(session, model, self._dialog, self._picture_area.cropping)
        elif pages.current == Page.SCORE:
            pages.title("Ground truth", "G")
            score_panel.draw(session, self._dialog)
        elif pages.current == Page.BACKEND:
            pages.title("Backend", "V")
            self._backend.draw(session, self._picture_area.comparison)
        else:
            next(tab for tab in self._tabs if tab.name == pages.tab).draw()

    def _model(self) -> None:
        model_panel.draw(self._session, self._pages)
        self._companions.draw()

    def _objects(self) -> None:
        session = self._session
        if session.player.tracking:
            self.objects.draw(session)
        elif session.tracks:
            widgets.heading("Objects")
            widgets.text("The model is loading.", theme.DIM)
        else:  # its sliders and warnings belong beside its classes
            model_panel.draw(session, self._pages)
            self._legend.draw(session)
