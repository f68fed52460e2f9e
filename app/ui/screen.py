"""The whole window: lays out the panels around the picture."""

from contextlib import ExitStack, closing
from dataclasses import replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.object_places import ObjectPlaces
from maskscope.app.session.preferences import SavedFlag
from maskscope.app.session.session import Session
from maskscope.app.ui import keys, messages, status_line, theme, timeline, tool_strip, widgets
from maskscope.app.ui.comparison_view import ComparisonView
from maskscope.app.ui.export_dialog import ExportDialog
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.app.ui.keys import Binding
from maskscope.app.ui.pages import OBJECTS, Page, Pages
from maskscope.app.ui.picture_area import PictureArea
from maskscope.app.ui.profiler import Profiler
from maskscope.app.ui.side_panel import SidePanel
from maskscope.app.ui.timeline import Timeline
from maskscope.app.ui.viewport import Viewport
from maskscope.render.display import Rect
from maskscope.render.gl_objects import Target
from maskscope.render.style import View

SIZE = (1360, 800)
_SIDE_EM = 21.5
_ZOOM_STEP = 1.5
_BARE_KEYS = "Space", "Left, Right", "Home, End", "B", "L", "1 to 8", "F11"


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
            self._places = parts.enter_context(closing(ObjectPlaces(session.player.display)))
            self._parts = parts.pop_all()
        self.viewport, self.pages, self.timeline = Viewport(), Pages(), Timeline(session)
        self._dialog, self._profiler = FileDialog(session), Profiler(session)
        self._export = ExportDialog(session, self._dialog)
        self._picture_area = PictureArea(session, self._comparison, self._places)
        self._shows_profiler = SavedFlag(session.documents.preferences, "profiler", False)
        self._side = SidePanel(
            session,
            self.pages,
            self._dialog,
            self._export,
            self._picture_area,
            self._profiler,
            self._shows_profiler,
        )
        self._show_keys = False
        if session.player.scoring.evaluation:
            self.pages.current = Page.SCORE
        self._scale = 0.0
        self._bindings = self._bind_keys()
        self._object_bindings = self._bind_object_keys() + self._picture_area.toolbox.bindings

    @property
    def is_settled(self) -> bool:
        """False while something that is to be drawn is still on its way from the GPU."""
        return self._session.player.display.settled and self._places.is_settled

    def _toggle_keys(self) -> None:
        self._show_keys = not self._show_keys

    def _bind_object_keys(self) -> list[Binding]:
        session, key = self._session, imgui.Key

        def rename(_: int) -> None:
            if session.player.tracking and (tracked := session.player.tracking.editor.selected):
                self.pages.open_tab(OBJECTS)
                self._side.objects.rename(tracked)

        def hide(_: int) -> None:
            if imgui.is_key_down(key.mod_shift):
                self._picture_area.shows_names.toggle()
            else:
                session.look.is_solo = not session.look.is_solo

        return keys.grouped(
            "Objects",
            Binding("F2", "Rename the object", (key.f2,), rename),
            Binding("H, Shift H", "Solo; names on the picture", (key.h,), hide),
        )

    def _bind_detector_keys(self) -> list[Binding]:
        toggle = self._picture_area.shows_names.toggle
        names = Binding("Shift H", "Names on the picture", (imgui.Key.h,), lambda _: toggle())
        return keys.grouped("Picture", names)

    def _bind_keys(self) -> list[Binding]:
        session, pipeline, key = self._session, self._session.player.pipeline, imgui.Key

        def toggle_verdicts(_: int) -> None:
            session.style = replace(session.style, shows_verdicts=not session.style.shows_verdicts)

        def toggle_bare(_: int) -> None:
            session.look.is_bare = not session.look.is_bare

        def toggle_loop(_: int) -> None:
            pipeline.looping = not pipeline.looping

        def set_bound(_: int) -> None:
            session.player.toggle_bound(is_out=imgui.is_key_down(key.mod_shift))

        def show_keys(n: int) -> None:
            self._show_keys = n < 2 and not self._show_keys

        def save(_: int) -> None:
            is_project = imgui.is_key_down(key.mod_ctrl)
            self._dialog.ask_to_save_project() if is_project else self._dialog.ask_to_save_picture()

        def open_or_import(_: int) -> None:
            is_import = imgui.is_key_down(key.mod_shift)
            self._dialog.ask_to_import() if is_import else self._dialog.ask_to_open()

        def zoom(n: int) -> None:
            self.viewport.zoom_by(1 / _ZOOM_STEP if n == 0 else _ZOOM_STEP)

        def actual_size(_: int) -> None:
            pixels_per_unit = imgui.get_io().display_framebuffer_scale.x
            self.viewport.zoom_by(1 / (self.viewport.zoom * pixels_per_unit))

        views, heights = list(View), (key.down_arrow, key.up_arrow)
        digits = keys.DIGITS[: len(views)]
        arrows, ends = (key.left_arrow, key.right_arrow), (key.home, key.end)
        pages = key.page_up, key.page_down
        playback = keys.grouped(
            "Playback",
            Binding("Space", "Play or pause", (key.space,), lambda _: session.player.toggle_play()),
            Binding(
                "Left, Right", "Step a frame", arrows, lambda n: pipeline.step(2 * n - 1), True
            ),
            Binding("Home, End", "First or last frame", ends, lambda n: pipeline.seek(n << 31)),
            Binding("B", "Play backwards", (key.b,), lambda _: session.player.toggle_play(-1)),
            Binding("L", "Loop", (key.l,), toggle_loop),
            Binding("I, Shift I", "Set or clear the in, out point", (key.i,), set_bound),
            Binding(
                "Up, Down",
                "Zoom the timeline",
                heights,
                lambda n: self.timeline.zoom_by(2 if n else 0.5),
                True,
            ),
        )
        picture = keys.grouped(
            "Picture",
            Binding(
                "1 to 8",
                "Choose a view",
                digits,
                lambda n: session.look.show(views[n]),
                with_ctrl=False,
            ),
            Binding("Wheel, +, −", "Zoom", ("-", "+", "="), zoom),
            Binding(f"Middle or {CTRL} drag", "Pan"),
            Binding("F", "Fit the picture", (key.f,), lambda _: self.viewport.fit()),
            Binding("0", "Actual size", (key._0,), actual_size),
            Binding("F11", "The picture alone", (key.f11,), toggle_bare),
        )
        files = keys.grouped(
            "Files",
            Binding("O, Shift O", "Open; import labels", (key.o,), open_or_import),
            Binding(
                "Page Up, Page Down",
                "Previous or next clip in the folder",
                pages,
                lambda n: session.finder.step(2 * n - 1),
            ),
            Binding(f"S, {CTRL} S", "Save a screenshot, the project", (key.s,), save),
            Binding("X", "Export, or record", (key.x,), lambda _: self._export.ask()),
        )
        checking = keys.grouped(
            "Checking a model",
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
            Binding(
                "P", "Profiler over the picture", (key.p,), lambda _: self._shows_profiler.toggle()
            ),
        )
        this = Binding("?, F1", "This list", ("?", key.f1, key.escape), show_keys, group="Files")
        return [*playback, *picture, *files, this, *checking]

    def draw(self, scale: float = 1.0, target: Target | None = None) -> None:
        """Draws into `target`, or else into the window. `scale` enlarges text and spacing."""
        self._context.enter()
        if scale != self._scale:
            self._scale = scale
            theme.apply(scale)
        is_compared = self.pages.current == Page.BACKEND and not self._session.look.is_bare
        self._comparison.set_outcome(
            self._session.runtime.comparer.outcome if is_compared else None
        )
        imgui.backends.opengl3_new_frame()
        imgui.new_frame()
        with self._session.documents.current.editor.lock:  # so that all widgets see one scene
            self._bare() if self._session.look.is_bare else self._panels()
        imgui.render()
        self.draw_with_last_widgets(target)

    def draw_with_last_widgets(self, target: Target | None = None) -> None:
        """Draws the newest picture under the widgets of the last `draw`, which costs far less."""
        gl, display, io = self._context.enter(), self._session.player.display, imgui.get_io()
        if display.picture:
            display.draw(style := self._session.look.window_style)
            self._comparison.style(style)
        density = io.display_framebuffer_scale.x
        size = round(io.display_size.x * density), round(io.display_size.y * density)
        if target:
            target.draw_into(size)
        else:
            gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)
        gl.glClearColor(*((0, 0, 0, 1) if self._session.look.is_bare else theme.STAGE))
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
        if self._comparison.is_on:
            self._comparison.place(self.viewport, density, size[1])
        elif display.picture:
            display.place(self.viewport.rect, self.viewport.area, density, size[1])
        imgui.backends.opengl3_render_draw_data(imgui.get_draw_data())

    def _bare(self) -> None:
        """Fills the window with the picture. Only keys that need no widget work."""
        session, (width, height) = self._session, imgui.get_io().display_size
        session.look.is_bare = not imgui.is_key_pressed(imgui.Key.escape)
        keys.handle([each for each in self._bindings if each.shown_as in _BARE_KEYS])
        self.viewport.fit()
        self.viewport.update((0, 0, width, height), session.player.display.size_in(session.style))

    def _panels(self) -> None:
        session, (width, height) = self._session, imgui.get_io().display_size
        self._profiler.update()
        bindings = self._bindings
        if for_tracking := keys.for_tracking(session):
            bindings = bindings + for_tracking + self._object_bindings
        elif session.runtime.traits.detects:
            bindings = bindings + self._bind_detector_keys()
        if not self._side.objects.is_renaming:
            keys.handle(bindings, self._picture_area.toolbox.current.has_keys)

        strip = round(widgets.em(tool_strip.WIDTH_EM))
        side = round(width - min(widgets.em(_SIDE_EM), width / 2))
        status = round(height - widgets.em(status_line.HEIGHT_EM))
        bar = round(status - self.timeline.measure(height))
        area = strip, 0.0, side, bar
        with widgets.panel(
            "stage", area, imgui.WindowFlags_.no_background | widgets.NO_SCROLLING, ImVec2(0, 0)
        ):
            self._picture_area.draw(self.viewport, area)
        padding = ImVec2(1, 1) * round(widgets.em(tool_strip.PADDING_EM))
        with widgets.panel(
            "tools", (0, 0, strip, bar - 1), imgui.WindowFlags_.no_scrollbar, padding
        ):
            tool_strip.draw(session, self._picture_area, self.viewport)
        with widgets.panel("side", (side, 0, width, bar - 1), imgui.WindowFlags_.no_scrollbar):
            self._side.draw()
        padding = ImVec2(padding.x, round(widgets.em(timeline.PADDING_EM)))
        with widgets.panel("bottom", (0, bar, width, status), widgets.NO_SCROLLING, padding):
            self.timeline.draw()
        self._status_line((0, status, width, height))
        if self._shows_profiler.is_on:
            self._profiler.draw_over_picture(ImVec2(strip, 0) + padding)
        if self._show_keys and keys.draw_list(bindings):
            self._show_keys = False
        self._export.draw()
        self._dialog.draw()

    def _status_line(self, area: Rect) -> None:
        session, (_, top, _, bottom) = self._session, area
        with widgets.small_font():
            padding = ImVec2(widgets.em(0.3), (bottom - top - imgui.get_frame_height()) // 2)
            imgui.push_style_color(imgui.Col_.window_bg, theme.STAGE)
            with widgets.panel("status", area, widgets.NO_SCROLLING, padding):
                hint = self._picture_area.hint
                room = status_line.draw(
                    session, self.pages, self._profiler, hint, self._toggle_keys
                )
            imgui.pop_style_color()
            working = status_line.working_on(session)
            if room[1] - room[0] < widgets.em(messages.NARROWEST_EM):
                messages.draw(session, *room, top, working)
            else:
                messages.draw(session, *room, top if working else bottom - padding.y)

    def close(self) -> None:
        self._dialog.close()
        self._parts.close()
