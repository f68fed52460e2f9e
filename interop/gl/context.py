"""Defines GL contexts and objects that check their owner thread."""

import ctypes
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from typing import Any

from maskscope.interop.system.errors import OwnershipError, UnavailableError

INSTALL_GL = "install a graphics driver or Mesa (on Debian: libegl1 libopengl0 libgl1-mesa-dri)"

_PLAIN = {
    "glTexSubImage2D": "1_1",
    "glGetTexImage": "1_0",
    "glGetQueryObjectui64v": "3_3",
    "glGetInteger64v": "3_2",
}

# Each letter is an argument: a pointer, or else a number.
_QUICK = {
    "glActiveTexture": "n",
    "glBindBuffer": "nn",
    "glBindFramebuffer": "nn",
    "glBindImageTexture": "nnnnnnn",
    "glBindTexture": "nn",
    "glBindVertexArray": "n",
    "glGetInteger64v": "np",
    "glGetQueryObjectui64v": "nnp",
    "glMemoryBarrier": "n",
    "glPixelStorei": "nn",
    "glQueryCounter": "nn",
    "glTexBuffer": "nnn",
    "glUseProgram": "n",
    "glViewport": "nnnn",
}

_thread = threading.local()


class _Functions:
    """Provides PyOpenGL's functions, but bypasses its slow wrappers for some per-frame calls.

    A few take plain pointers. Those that only set state keep the GIL, as in `driver.quick`; their
    errors are raised by the next call that PyOpenGL checks.
    """

    def __init__(self) -> None:
        self._wrapped = import_module("OpenGL.GL")

    def __getattr__(self, name: str) -> Any:
        if name in _QUICK and (address := _address_of(name)):
            kinds = (ctypes.c_void_p if kind == "p" else ctypes.c_int for kind in _QUICK[name])
            found: Any = ctypes.PYFUNCTYPE(None, *kinds)(address)
        elif name in _PLAIN:
            found = getattr(import_module(f"OpenGL.raw.GL.VERSION.GL_{_PLAIN[name]}"), name)
        else:
            found = getattr(self._wrapped, name)
        setattr(self, name, found)
        return found


def _address_of(name: str) -> int | None:
    """Returns a GL function's address on Linux only, since elsewhere it may vary by context."""
    if sys.platform != "linux":
        return None
    found = import_module("OpenGL.platform").PLATFORM.getExtensionProcedure(name.encode())
    return ctypes.cast(found, ctypes.c_void_p).value


class GlContext(ABC):
    """An OpenGL 3.3 core context, owned by the thread that made it.

    `enter` is the only way to the GL functions, so no call can come from another thread.
    """

    def __init__(self) -> None:
        self._owner = threading.current_thread()
        self._closed = False
        self.objects: list[GlObject] = []
        try:
            self._functions = _Functions()
        except (ImportError, AttributeError, OSError) as error:
            raise UnavailableError(f"No OpenGL library was found; {INSTALL_GL}.") from error

    @abstractmethod
    def _make_current(self) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...

    @abstractmethod
    def _destroy(self) -> None: ...

    @abstractmethod
    def context_factory(self) -> "Callable[[], GlContext]":
        """Returns a factory that another thread calls once to get a context of its own.

        Close that context before this one. It is of the same kind, since CUDA works with either GLX
        or EGL in a process, not both.
        """

    def require_owner(self) -> None:
        caller = threading.current_thread()
        if caller is not self._owner:
            raise OwnershipError(
                f"The GL context belongs to thread {self._owner.name!r} and was called from "
                f"thread {caller.name!r}; send the work to its owner."
            )

    def enter(self) -> Any:
        """Checks the caller, makes the context current, and returns the GL functions."""
        if getattr(_thread, "context", None) is not self:  # only an open one is ever current
            self.require_owner()
            if self._closed:
                raise OwnershipError("The GL context was used after it was closed.")
            self._activate()
        return self._functions

    def _activate(self) -> None:
        release_current()
        self._make_current()
        _thread.context = self

    @cached_property
    def renderer(self) -> str:
        gl = self.enter()
        return str(gl.glGetString(gl.GL_RENDERER).decode())

    @cached_property
    def is_software(self) -> bool:
        return any(name in self.renderer for name in ("llvmpipe", "softpipe", "Software"))

    @cached_property
    def prefers_compute(self) -> bool:
        """Whether to fill textures with compute shaders, which is so with NVIDIA's driver.

        Its data-centre GPUs run fragment shaders on only a few of their cores.
        """
        gl = self.enter()
        count = int(gl.glGetIntegerv(gl.GL_NUM_EXTENSIONS))
        extensions = (gl.glGetStringi(gl.GL_EXTENSIONS, n) for n in range(count))
        return b"NVIDIA" in gl.glGetString(gl.GL_VENDOR) and b"GL_ARB_compute_shader" in extensions

    def close(self) -> None:
        """Closes its remaining objects, newest first, then itself. It continues past errors."""
        if self._closed:
            return
        self.require_owner()
        with ExitStack() as steps:
            steps.callback(self._finish_closing)
            for child in self.objects:
                steps.callback(child.close)

    def _finish_closing(self) -> None:
        self._closed = True
        if getattr(_thread, "context", None) is self:
            release_current()
        self._destroy()


def release_current() -> None:
    """Releases this thread's context, which it must do to switch between GLX and EGL."""
    context: GlContext | None = getattr(_thread, "context", None)
    _thread.context = None
    if context is not None:
        context._release()


def restore_program(gl: Any, name: int) -> None:
    """Restores a program, or 0 if it was deleted while in use and so has gone since."""
    gl.glUseProgram(name if name and gl.glIsProgram(name) else 0)


class GlObject(ABC):
    """A GL resource that is used on its context's thread, and closed with it at the latest."""

    def __init__(self, context: GlContext) -> None:
        context.enter()
        self.context = context
        self._closed = False
        context.objects.append(self)

    def enter(self) -> Any:
        if self._closed:
            raise OwnershipError(f"A {type(self).__name__} was used after it was closed.")
        return self.context.enter()

    @abstractmethod
    def _delete(self, gl: Any) -> None: ...

    def close(self) -> None:
        if self._closed:
            return
        gl = self.enter()
        self._closed = True
        self.context.objects.remove(self)
        self._delete(gl)
