"""Uses the GL context of a program that embeds maskscope, and preserves that context's state."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from maskscope.interop.gl.context import GlContext, restore_program
from maskscope.interop.system.errors import OwnershipError, UnavailableError

_GETTERS = {
    "linux": (
        ("libEGL.so.1", "eglGetCurrentContext"),
        ("libGLX.so.0", "glXGetCurrentContext"),
    ),
    "win32": (("opengl32", "wglGetCurrentContext"),),
    "darwin": (("/System/Library/Frameworks/OpenGL.framework/OpenGL", "CGLGetCurrentContext"),),
}
TEXTURE_UNITS = 12  # as many as a shader of ours has samplers
_CAPABILITIES = (
    *("GL_CULL_FACE", "GL_DEPTH_TEST", "GL_STENCIL_TEST", "GL_SCISSOR_TEST", "GL_COLOR_LOGIC_OP"),
    *("GL_RASTERIZER_DISCARD", "GL_FRAMEBUFFER_SRGB", "GL_POLYGON_SMOOTH"),
    *(f"GL_CLIP_DISTANCE{n}" for n in range(8)),
)
_STORAGE = tuple(
    f"GL_{direction}_{name}"
    for direction in ("PACK", "UNPACK")
    for name in ("ALIGNMENT", "ROW_LENGTH", "SKIP_ROWS", "SKIP_PIXELS", "SWAP_BYTES")
)
_MAX_ERROR_FLAGS = 8


@cache
def _getter(library: str, name: str) -> Callable[[], int | None]:
    """Returns a library's function for the current context. Raises if the library is not loaded."""
    function = getattr(ctypes.CDLL(library, getattr(os, "RTLD_NOLOAD", 0)), name)
    function.restype = ctypes.c_void_p
    return function  # type: ignore[no-any-return]


def current_handle() -> int | None:
    for library, name in _GETTERS.get(sys.platform, _GETTERS["linux"]):
        with suppress(OSError):
            if handle := _getter(library, name)():
                return handle
    return None


def _rebind_texture(gl: Any, name: int) -> None:
    """Rebinds the program's texture, or 0 if it was one of ours that has since been deleted."""
    gl.glBindTexture(gl.GL_TEXTURE_2D, name if name and gl.glIsTexture(name) else 0)


class BorrowedContext(GlContext):
    """The host program's current context. The program makes it current and destroys it."""

    prefers_compute = False  # which would change the program's image bindings

    def __init__(self) -> None:
        self._handle = current_handle()
        if self._handle is None:
            raise UnavailableError("No OpenGL context is current; make yours current first.")
        super().__init__()
        self._answer = (ctypes.c_int64 * 4)()
        self._is_in_use = False

    def require_version(self) -> None:
        gl = self.enter()
        self._clear_errors(gl)
        version = gl.glGetString(gl.GL_VERSION).decode()
        if not version[0].isdigit() or version[:3] < "3.3":
            raise UnavailableError(f"maskscope needs desktop OpenGL 3.3, and this is {version}.")

    def _activate(self) -> None:
        if not self._is_in_use and current_handle() != self._handle:
            raise OwnershipError(
                "The OpenGL context that this was made in is not current; make it current first, "
                "and close this before you destroy it."
            )

    def _make_current(self) -> None:
        """Does nothing, since the host program manages the context."""

    _release = _destroy = _make_current

    def context_factory(self) -> Callable[[], GlContext]:
        raise UnavailableError("The library makes no OpenGL context of its own.")

    @staticmethod
    def _clear_errors(gl: Any) -> None:
        """Clears the program's pending GL errors, which PyOpenGL would blame on our next call."""
        for _ in range(_MAX_ERROR_FLAGS):
            if not gl.glGetError():
                return

    def _get(self, name: str, count: int = 1) -> list[int]:
        gl = self._functions
        gl.glGetInteger64v(getattr(gl, name), self._answer)
        return self._answer[:count]

    @contextmanager
    def preserved_state(self) -> Iterator[Any]:
        """Sets the GL state that our drawing expects, and restores the program's afterwards."""
        gl = self.enter()
        self._clear_errors(gl)
        with ExitStack() as undo:
            self._is_in_use = True
            undo.callback(setattr, self, "_is_in_use", False)
            self._save_bindings(gl, undo)
            self._save_settings(gl, undo)
            yield gl

    def _save_bindings(self, gl: Any, undo: ExitStack) -> None:
        get = self._get
        undo.callback(gl.glActiveTexture, *get("GL_ACTIVE_TEXTURE"))
        for unit in range(TEXTURE_UNITS):
            gl.glActiveTexture(gl.GL_TEXTURE0 + unit)
            undo.callback(_rebind_texture, gl, *get("GL_TEXTURE_BINDING_2D"))
            undo.callback(gl.glActiveTexture, gl.GL_TEXTURE0 + unit)
            if sampler := get("GL_SAMPLER_BINDING")[0]:
                undo.callback(gl.glBindSampler, unit, sampler)
                gl.glBindSampler(unit, 0)
        for name in ("GL_PIXEL_PACK_BUFFER", "GL_PIXEL_UNPACK_BUFFER"):
            undo.callback(gl.glBindBuffer, getattr(gl, name), *get(f"{name}_BINDING"))
            gl.glBindBuffer(getattr(gl, name), 0)
        for name in ("GL_DRAW_FRAMEBUFFER", "GL_READ_FRAMEBUFFER"):
            undo.callback(gl.glBindFramebuffer, getattr(gl, name), *get(f"{name}_BINDING"))
        undo.callback(restore_program, gl, *get("GL_CURRENT_PROGRAM"))
        undo.callback(gl.glBindVertexArray, *get("GL_VERTEX_ARRAY_BINDING"))
        undo.callback(gl.glViewport, *get("GL_VIEWPORT", 4))

    def _save_settings(self, gl: Any, undo: ExitStack) -> None:
        get = self._get
        for name in _STORAGE:
            undo.callback(gl.glPixelStorei, getattr(gl, name), *get(name))
            gl.glPixelStorei(getattr(gl, name), 4 * name.endswith("ALIGNMENT"))
        for name in _CAPABILITIES:
            if get(name)[0]:
                undo.callback(gl.glEnable, getattr(gl, name))
                gl.glDisable(getattr(gl, name))
        if get("GL_BLEND")[0]:
            undo.callback(gl.glEnablei, gl.GL_BLEND, 0)
            gl.glDisablei(gl.GL_BLEND, 0)
        if not all(mask := get("GL_COLOR_WRITEMASK", 4)):
            undo.callback(gl.glColorMaski, 0, *mask)
            gl.glColorMaski(0, True, True, True, True)
        if (mode := get("GL_POLYGON_MODE")[0]) != gl.GL_FILL:
            undo.callback(gl.glPolygonMode, gl.GL_FRONT_AND_BACK, mode)
            gl.glPolygonMode(gl.GL_FRONT_AND_BACK, gl.GL_FILL)

    @contextmanager
    def blending(self) -> Iterator[None]:
        """Enables straight-alpha blending in the block. Use it within `preserved_state`."""
        gl, parts = self.enter(), ("RGB", "ALPHA")
        factors = [self._get(f"GL_BLEND_{end}_{p}")[0] for p in parts for end in ("SRC", "DST")]
        equations = [self._get(f"GL_BLEND_EQUATION_{part}")[0] for part in parts]
        behind = gl.GL_ONE_MINUS_SRC_ALPHA
        gl.glEnablei(gl.GL_BLEND, 0)
        gl.glBlendFuncSeparate(gl.GL_SRC_ALPHA, behind, gl.GL_ONE, behind)
        gl.glBlendEquation(gl.GL_FUNC_ADD)
        try:
            yield
        finally:
            gl.glBlendEquationSeparate(*equations)
            gl.glBlendFuncSeparate(*factors)
            gl.glDisablei(gl.GL_BLEND, 0)
