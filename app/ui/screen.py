"""The whole window: lays out the panels and draws them over the picture."""

from contextlib import ExitStack, closing
from dataclasses import replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.session import Session
from maskscope.app.ui import (
    keys,
    messages,
    model_panel,
    notices,
    score_panel,
    setup_panel,
    side_panel,
    status_line,
    theme,
    timeline,
    toolbar,
    widgets,
)
from maskscope.app.ui.backend_panel import BackendPanel
from maskscope.app.ui.comparison_view import ComparisonView
from maskscope.app.ui.export_dialog import ExportDialog
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.app.ui.keys import Binding
from maskscope.app.ui.legend import Legend
from maskscope.app.ui.objects import ObjectList
from maskscope.app.ui.pages import Page, Pages
from maskscope.app.ui.picture_area import PictureArea
from maskscope.app.ui.profiler import Profiler
from maskscope.app.ui.timeline_shapes import TimelineShapes
from maskscope.app.ui.viewport import Viewport
from maskscope.render.gl_objects import Target
from maskscope.render.style import View

SIZE = (1360, 800)
_SIDE_EM = 20.0
_ZOOM_STEP = 1.5


class Screen:
    """The window's user interface. It belongs to the GL thread.

    Whoever owns the window feeds ImGui its size and input.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._context = session.player.display.textures.context
        self._context.enter()
        with ExitStack() as parts:
            parts.callback(imgui.destroy_context, imgui.create_context())
            imgui.get_io().set_ini_filename(None)
            theme.load_fonts()
            imgui.backends.opengl3_init("#version 330 core")
            parts.callback(imgui.backends.opengl3_shutdown)
            parts.callback(self._context.enter)
            self._comparison = parts.enter_context(closing(ComparisonView(self._context)))
            self._parts = parts.pop_all()
        self.viewport, self.pages = Viewport(), Pages()
        self._dialog, self._legend = FileDialog(session), Legend()
        self._picture_area, self._objects = PictureArea(self._comparison), ObjectList()
        self._backend, self._timeline_shapes = BackendPanel(), TimelineShapes()
        self._export = ExportDialog(session, self._dialog)
        self._show_performance = session.documents.preferences.flag("profiler", True)
        self._show_keys = False
        if session.player.scoring.evaluation:
            self.pages.current = Page.SCORE
        self._scale = 0.0
        self._profiler = Profiler(session)
        self._bindings = self._bind_keys()

    def _bind_keys(self) -> list[Binding]:
        session, pipeline, key = self._session, self._session.player.pipeline, imgui.Key

        def toggle_verdicts(_: int) -> None:
            session.style = replace(session.style, shows_verdicts=not session.style.shows_verdicts)

        def toggle_loop(_: int) -> None:
            pipeline.looping = not pipeline.looping

        def toggle_performance(_: int) -> None:
            self._show_performance = not self._show_performance
            session.documents.preferences.set(profiler=self._show_performance)

        def show_keys(n: int) -> None:
            self._show_keys = n < 2 and not self._show_keys

        def save(_: int) -> None:
            is_project = keys.held(key.mod_ctrl)
            self._dialog.ask_to_save_project() if is_project else self._dialog.ask_to_save_picture()

        def zoom(n: int) -> None:
            self.viewport.zoom_by(1 / _ZOOM_STEP if n == 0 else _ZOOM_STEP)

        def actual_size(_: int) -> None:
            pixels_per_unit = imgui.get_io().display_framebuffer_scale.x
            self.viewport.zoom_by(1 / (self.viewport.zoom * pixels_per_unit))

        digits = key._1, key._2, key._3, key._4, key._5, key._6
        arrows, ends = (key.left_arrow, key.right_arrow), (key.home, key.end)
        pages = key.page_up, key.page_down
        return [
            Binding("Space", "Play or pause", (key.space,), lambda _: session.player.toggle_play()),
            Binding(
                "Left, Right", "Step a frame", arrows, lambda n: pipeline.step(2 * n - 1), True
            ),
            Binding("Home, End", "First or last frame", ends, lambda n: pipeline.seek(n << 31)),
            Binding("B", "Play backwards", (key.b,), lambda _: session.player.toggle_play(-1)),
            Binding("L", "Loop", (key.l,), toggle_loop),
            Binding("1 to 6", "Choose a view", digits, lambda n: session.show(list(View)[n])),
            Binding("Wheel, +, −", "Zoom", ("-", "+", "="), zoom),
            Binding(f"Middle or {CTRL} drag", "Pan"),
            Binding("F", "Fit the picture", (key.f,), lambda _: self.viewport.fit()),
            Binding("0", "Actual size", (key._0,), actual_size),
            Binding("O", "Open", (key.o,), lambda _: self._dialog.ask_to_open()),
            Binding(
                "Page Up, Page Down",
                "Previous or next clip in the folder",
                pages,
                lambda n: session.finder.step(2 * n - 1),
            ),
            Binding(f"S, {CTRL} S", "Save a screenshot, the project", (key.s,), save),
            Binding("X", "Export, or record", (key.x,), lambda _: self._export.ask()),
            Binding("M", "Set up an ONNX model", (key.m,), lambda _: self.pages.toggle(Page.SETUP)),
            Binding(
                "G", "Score against ground truth", (key.g,), lambda _: self.pages.toggle(Page.SCORE)
            ),
            Binding(
                "V",
                "Backend, slicing, compare",
                (key.v,),
                lambda _: self.pages.toggle(Page.BACKEND),
            ),
            Binding("E", "Wrong pixels", (key.e,), toggle_verdicts),
            Binding(
                "W", "Next worst frame", (key.w,), lambda _: session.player.scoring.go_to_worst()
            ),
            Binding("P", "Profiler", (key.p,), toggle_performance),
            Binding("?, F1", "This list", ("?", key.f1, key.escape), show_keys),
        ]

    def draw(self, scale: float = 1.0, target: Target | None = None) -> None:
        """Draws into `target`, or else into the window. `scale` enlarges text and spacing."""
        self._context.enter()
        if scale != self._scale:
            self._scale = scale
            theme.apply(scale)
        is_compared = self.pages.current == Page.BACKEND
        self._comparison.set_outcome(
            self._session.runtime.comparer.outcome if is_compared else None
        )
        imgui.backends.opengl3_new_frame()
        imgui.new_frame()
        self._panels()
        imgui.render()
        self.draw_with_last_widgets(target)

    def draw_with_last_widgets(self, target: Target | None = None) -> None:
        """Draws the newest picture under the widgets of the last `draw`, which costs far less."""
        gl, display, io = self._context.enter(), self._session.player.display, imgui.get_io()
        if display.picture:
            display.draw(self._session.drawn_style)
            self._comparison.style(self._session.drawn_style)
        density = io.display_framebuffer_scale.x
        size = round(io.display_size.x * density), round(io.display_size.y * density)
        if target:
            target.draw_into(size)
        else:
            gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)
        gl.glClearColor(*theme.STAGE)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
        if self._comparison.is_on:
            self._comparison.place(self.viewport, density, size[1])
        elif display.picture:
            display.place(self.viewport.rect, self.viewport.area, density, size[1])
        imgui.backends.opengl3_render_draw_data(imgui.get_draw_data())

    def _panels(self) -> None:
        session, io, padding = self._session, imgui.get_io(), imgui.get_style().window_padding.y
        self._profiler.update()
        width, height = io.display_size.x, io.display_size.y
        side = round(width - min(widgets.em(_SIDE_EM), width / 2))
        status = round(height - widgets.em() - 2 * padding)
        bar = round(status - imgui.get_frame_height() - 2 * padding)
        area = 0.0, 0.0, side, bar

        bindings = self._bindings + keys.for_tracking(session)
        keys.handle(bindings)
        with widgets.panel("stage", area, imgui.WindowFlags_.no_background | widgets.NO_SCROLLING):
            self._picture_area.draw(session, self.viewport, area)
        with widgets.panel(f"side {self.pages.current}", (side, 0, width, status)):
            self._side()
        with widgets.panel("timeline", (0, bar, side, status), widgets.NO_SCROLLING):
            timeline.draw(session, self._timeline_shapes)
        imgui.push_style_color(imgui.Col_.window_bg, theme.STAGE)
        with widgets.panel("status", (0, status, width, height), widgets.NO_SCROLLING):
            zoom = self.viewport.zoom * io.display_framebuffer_scale.x
            status_line.draw(
                session, self._profiler.report, zoom if session.player.display.picture else 1
            )
        imgui.pop_style_color()
        if self._show_performance:
            self._profiler.draw(ImVec2(padding, padding))
        if self._show_keys:
            keys.draw_list(bindings, ImVec2(side / 2, bar / 2))
        self._picture_area.draw_hint(session, area)
        messages.draw(session, (*area[:3], notices.draw(session, area)))
        self._export.draw()
        self._dialog.draw()

    def _side(self) -> None:
        session, pages, model = self._session, self.pages, self._session.runtime.onnx_editor.model
        if pages.current == Page.SETUP and model is None:
            pages.current = Page.MAIN
        session.runtime.onnx_editor.shows_input = pages.current == Page.SETUP
        self._picture_area.cropping.is_on &= pages.current == Page.SETUP
        if pages.current == Page.SETUP and model:
            pages.title(model.request.name, "M")
            setup_panel.draw(session, model, self._dialog, self._picture_area.cropping)
        elif pages.current == Page.SCORE:
            pages.title("Ground truth", "G")
            score_panel.draw(session, self._dialog)
        elif pages.current == Page.BACKEND:
            pages.title("Backend", "V")
            self._backend.draw(session, self._comparison)
        else:
            toolbar.draw(session, self._dialog, self._export)
            if not self._objects.is_expanded:
                side_panel.draw(session, pages)
                model_panel.draw(session, pages)
            self._legend.draw(session)
            self._objects.draw(session)

    def close(self) -> None:
        self._dialog.close()
        self._parts.close()
