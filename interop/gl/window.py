"""Creates a GL context in a GLFW window."""

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from maskscope.interop.gl.context import INSTALL_GL, GlContext, release_current
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.system.errors import OwnershipError, UnavailableError


@cache
def load_glfw() -> Any:
    # Both packages ship a libglfw, and they share one only if imported in this order.
    importlib.import_module("imgui_bundle")
    glfw: Any = importlib.import_module("glfw")
    # Wayland reports harmless errors for what it does not support; we ask where it matters.
    glfw.ERROR_REPORTING = "ignore"
    return glfw


def _last_error(glfw: Any) -> str:
    description = glfw.get_error()[1]
    return description.decode(errors="replace") if description else "no reason given"


class _GlfwContext(GlContext):
    glfw: Any
    window: Any

    def _make_current(self) -> None:
        self.glfw.make_context_current(self.window)

    def _release(self) -> None:
        self.glfw.make_context_current(None)


class _WorkerContext(_GlfwContext):
    """A hidden window's context, for use on another thread.

    Only the main thread may create and destroy windows, so closing returns it to `spares`.
    """

    def __init__(self, window: Any, spares: list[Any]) -> None:
        super().__init__()
        self.glfw, self.window, self._spares = load_glfw(), window, spares

    def context_factory(self) -> Callable[[], GlContext]:
        raise OwnershipError("Only the main thread's window can offer another GL context.")

    def _destroy(self) -> None:
        self._spares.append(self.window)


class WindowContext(_GlfwContext):
    """The context of a window that starts hidden. GLFW allows one at a time, on the main thread."""

    def __init__(self, size: tuple[int, int] = (64, 64)) -> None:
        if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
            raise UnavailableError(
                "There is no display (DISPLAY and WAYLAND_DISPLAY are unset); run on a desktop, "
                "or use shot, export or bench, which need none."
            )
        super().__init__()
        release_current()
        self.glfw = glfw = load_glfw()
        if not glfw.init():
            raise UnavailableError(
                f"The display cannot be opened ({_last_error(glfw)}); check DISPLAY."
            )
        for hint, value in (
            (glfw.CONTEXT_VERSION_MAJOR, 3),
            (glfw.CONTEXT_VERSION_MINOR, 3),
            (glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE),
            (glfw.OPENGL_FORWARD_COMPAT, True),
            (glfw.SCALE_TO_MONITOR, True),
            (glfw.VISIBLE, False),
        ):
            glfw.window_hint(hint, value)
        self.window = glfw.create_window(*size, "maskscope", None, None)
        if not self.window:
            reason = _last_error(glfw)
            glfw.terminate()
            raise UnavailableError(f"No OpenGL 3.3 window opens ({reason}); {INSTALL_GL}.")
        self._spares: list[Any] = []

    def context_factory(self) -> Callable[[], GlContext]:
        self.require_owner()
        glfw, spares = self.glfw, self._spares
        if not (window := spares.pop() if spares else glfw.create_window(64, 64, "", None, None)):
            raise UnavailableError(f"No second OpenGL context opens ({_last_error(glfw)}).")
        return partial(_WorkerContext, window, spares)

    def ask_to_close(self) -> None:
        self.glfw.set_window_should_close(self.window, True)

    def _destroy(self) -> None:
        self.glfw.destroy_window(self.window)
        self.glfw.terminate()


def offscreen_context() -> GlContext:
    return EglContext() if sys.platform == "linux" else WindowContext()
