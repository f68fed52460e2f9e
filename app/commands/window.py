"""Opens the window, and runs its event loop."""

import ctypes
import signal
import threading
from contextlib import ExitStack, closing

from imgui_bundle import imgui

from maskscope.app.commands.forced_exit import exit_if_stuck
from maskscope.app.commands.startup import (
    first_document,
    first_truth,
    lazy_context,
    open_inputs,
    open_window,
)
from maskscope.app.commands.trace import open_meter
from maskscope.app.media.send_target import SendTarget
from maskscope.app.options.settings import Settings
from maskscope.app.runtime.console import ProgressLine, print_messages
from maskscope.app.runtime.machine import Machine
from maskscope.app.session.session import Session
from maskscope.app.ui import keys
from maskscope.app.ui.redraw_timer import RedrawTimer
from maskscope.app.ui.screen import SIZE, Screen
from maskscope.app.ui.widgets import printable
from maskscope.app.ui.window_geometry import WindowGeometry
from maskscope.interop.gl.window import WindowContext
from maskscope.interop.system.errors import exit_code
from maskscope.interop.system.files import config_folder

_REDRAWS_AFTER_INPUT = 3  # ImGui takes a few frames to settle its layout
_WIDGETS_EVERY_S = 0.1  # at full speed and with no input, since they take most of the Python time
_LINGER_S = 1.0  # tooltips appear some time after the mouse stops
_DEFAULT_RATE = 60  # a virtual display reports no refresh rate
_ACTIVE_WAIT_S, _IDLE_WAIT_S = 0.05, 0.3


def run(settings: Settings, use_prime: bool) -> None:
    with ExitStack() as ending, ExitStack() as stack:
        files_read = settings.files
        target = SendTarget(settings.send) if settings.send else None
        meter = stack.enter_context(open_meter(settings.trace, 240, lambda: files_read()))
        window = lazy_context(stack, lambda: open_window(SIZE, use_prime))
        source, first = open_inputs(settings, stack, window, is_interactive=True)
        truth, config_dir = first_truth(settings, source), config_folder()
        document = stack.enter_context(closing(first_document(settings, source, first, config_dir)))
        document.origin.take_fingerprint()
        context = window()
        machine = stack.enter_context(closing(Machine(context)))
        woken = threading.Event()

        def wake() -> None:
            woken.set()
            context.glfw.post_empty_event()

        session = Session(machine, meter, settings, wake, config_dir=config_dir)
        stack.callback(session.close)
        if target:
            session.look.sending.start(target)
        session.start(source, first, document, truth)
        files_read = session.files_read
        screen = stack.enter_context(closing(Screen(session)))
        _connect_input(context)
        stack.callback(imgui.backends.glfw_shutdown)
        # SIGTERM ends the loop normally, so that everything is saved.
        before = signal.signal(signal.SIGTERM, lambda *_: context.ask_to_close())
        stack.callback(signal.signal, signal.SIGTERM, before)
        code = 1
        try:
            _Loop(context, session, screen, settings, woken).run()
            code = 0
        finally:
            context.glfw.hide_window(context.window)
            print_messages(*session.save_and_stop())
            code = code or int(session.has_lost_work)
            ending.enter_context(exit_if_stuck(code))
    if code:
        raise SystemExit(code)


def _connect_input(context: WindowContext) -> None:
    glfw = context.glfw

    def on_key(_window: object, key: int, _scancode: int, action: int, _mods: int) -> None:
        if glfw.KEY_LEFT_SHIFT <= key <= glfw.KEY_RIGHT_SUPER and action != glfw.REPEAT:
            keys.defer_next_event()

    glfw.set_key_callback(context.window, on_key)  # ImGui calls it before its own
    address = ctypes.cast(context.window, ctypes.c_void_p).value
    imgui.backends.glfw_init_for_opengl(address or 0, True)


class _Loop:
    """Redraws when a frame or an event arrives, and otherwise sleeps."""

    def __init__(
        self,
        context: WindowContext,
        session: Session,
        screen: Screen,
        settings: Settings,
        woken: threading.Event,
    ) -> None:
        self._woken = woken
        self._context, self._session, self._screen = context, session, screen
        self._settings = settings
        self._geometry = WindowGeometry(context, session.documents.preferences)
        self._printed: set[str] = set()
        self._title = ""
        self._warned_export: object = None  # the export for which closing was refused once
        self._progress = ProgressLine()
        self._redraws = 0
        self._last_input = self._widgets_due = 0.0
        rates = [context.glfw.get_video_mode(m).refresh_rate for m in context.glfw.get_monitors()]
        self._timer = RedrawTimer(context.is_software, max([*rates, _DEFAULT_RATE]))

    def run(self) -> None:
        glfw, window, session = self._context.glfw, self._context.window, self._session
        self._context.enter()
        glfw.swap_interval(1)
        glfw.set_drop_callback(window, lambda _, paths: session.open_dropped(paths))
        glfw.set_window_close_callback(window, self._on_close)
        glfw.set_window_refresh_callback(window, lambda _: self._woken.set())
        glfw.set_framebuffer_size_callback(window, lambda *_: self._woken.set())
        glfw.set_window_content_scale_callback(window, lambda *_: self._woken.set())
        glfw.show_window(window)
        while not glfw.window_should_close(window) and not self._frames_done():
            self._yield_to_playback()
            is_due, was_at_rest = self._wait(), session.is_idle
            began = drawn = session.meter.now()
            if is_woken := self._woken.is_set():
                self._woken.clear()
            is_new = session.update() or is_woken
            if is_new and not session.player.position.playing:
                self._redraws = max(self._redraws, 1)  # boxes fit their text a frame late
            is_due |= is_new or not (was_at_rest and session.is_idle)
            self._report()
            if is_due and self._is_visible():
                was_at_rest = session.is_idle
                drawn = self._redraw()
                self._redraws += session.is_idle and not was_at_rest  # a message has gone
            session.player.after_swap()
            self._timer.note_redraw(began, drawn - began)
        self._geometry.save()

    def _on_close(self, window: object) -> None:
        exports = self._session.exports
        if (
            exports.progress
            and not exports.recording
            and exports.progress is not self._warned_export
        ):
            self._warned_export = exports.progress
            self._context.glfw.set_window_should_close(window, False)
            self._session.messages.warn("An export is under way. Close again to cancel it.")

    def _is_visible(self) -> bool:
        glfw, window = self._context.glfw, self._context.window
        is_minimised = glfw.get_window_attrib(window, glfw.ICONIFIED)
        return not is_minimised and min(glfw.get_framebuffer_size(window)) > 0

    def _has_input(self) -> bool:
        """Returns whether input is queued. A hidden window has none, as only redraws clear it."""
        return len(imgui.get_current_context().input_events_queue) > 0 and self._is_visible()

    def _yield_to_playback(self) -> None:
        """Waits for the redraw timer at full speed, where a new result is always ready."""
        glfw, session = self._context.glfw, self._session
        while session.player.position.is_skipping:
            has_input = self._redraws > 0 or self._has_input()
            left = self._timer.next_due(has_input, self._is_visible()) - session.meter.now()
            if left <= 0 or glfw.window_should_close(self._context.window):
                return
            glfw.wait_events_timeout(left)

    def _wait(self) -> bool:
        """Sleeps until something happens. Returns whether a redraw is due in any case."""
        glfw, session, has_pending = self._context.glfw, self._session, self._redraws > 0
        active = session.meter.now() - self._last_input < _LINGER_S or not self._screen.is_settled
        if has_pending or session.player.pipeline.has_result:
            self._redraws = max(self._redraws - 1, 0)
            glfw.poll_events()
        else:
            glfw.wait_events_timeout(_ACTIVE_WAIT_S if active else _IDLE_WAIT_S)
        if self._has_input():
            self._redraws, self._last_input = _REDRAWS_AFTER_INPUT, session.meter.now()
        return bool(has_pending or active or self._redraws or imgui.get_io().want_text_input)

    def _redraw(self) -> float:
        """Draws the window, and returns the time at which the work ended.

        On a GPU that is before the swap, which only waits for the monitor.
        """
        glfw, window = self._context.glfw, self._context.window
        now, is_skipping = self._session.meter.now(), self._session.player.position.is_skipping
        if is_skipping and now < self._widgets_due and not self._redraws:
            self._screen.draw_with_last_widgets()
        else:
            imgui.backends.glfw_new_frame()
            # A framebuffer that is denser than the window covers the monitor's scale already.
            density = imgui.get_io().display_framebuffer_scale.x or 1
            self._screen.draw(glfw.get_window_content_scale(window)[0] / density or 1)
            self._widgets_due = now + _WIDGETS_EVERY_S
        drawn = self._session.meter.now()
        glfw.swap_buffers(window)
        return self._session.meter.now() if self._context.is_software else drawn

    def _report(self) -> None:
        """Puts the backend and route in the title, and prints new warnings and errors."""
        session = self._session
        self._progress(session.jobs.progress)
        if session.runtime.backend is None:
            return
        errors = (message.text for message in session.messages if message.is_error)
        beside = session.documents.project_beside
        offer = [f"{beside} has work on this clip; the window offers to open it."] if beside else []
        for line in (*session.warnings, *errors, *offer):
            if line not in self._printed:
                self._printed.add(line)
                print_messages(line)
        name = session.player.position.source.name if session.player.position.source else ""
        title = f"{name} [{session.runtime.backend}, {session.player.display.route}] - maskscope"
        if title != self._title:
            self._title = title
            self._context.glfw.set_window_title(self._context.window, printable(title))

    def _frames_done(self) -> bool:
        """Returns whether the last frame that `--frames` asks for has been shown."""
        session, frames = self._session, self._settings.frames
        position = session.player.position
        if frames is None or session.busy or position.waiting or position.run:
            return False
        if session.player.error and session.player.position.finished:
            raise SystemExit(exit_code(session.player.error))
        source, picture = session.player.position.source, session.player.display.picture
        end = self._settings.start + frames
        return bool(source and picture and picture.index + 1 >= min(end, source.length or end))
