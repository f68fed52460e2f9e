"""Creates a GL context without a display, through EGL."""

import ctypes
from collections.abc import Callable
from typing import Any

from maskscope.interop.gl.context import INSTALL_GL, GlContext
from maskscope.interop.system.errors import UnavailableError

_PLATFORM_DEVICE = 0x313F
_EXTENSIONS = 0x3055
_MAX_DEVICES = 32
_POINTER = ctypes.c_void_p


def _library() -> Any:
    try:
        egl = ctypes.CDLL("libEGL.so.1")
    except OSError as error:
        raise UnavailableError(f"EGL was not found; {INSTALL_GL}.") from error
    egl.eglGetProcAddress.restype = egl.eglCreateContext.restype = _POINTER
    return egl


def _extension(egl: Any, name: str, returns: Any, *takes: Any) -> Any:
    address = egl.eglGetProcAddress(name.encode())
    if not address:
        raise UnavailableError(f"EGL lacks {name}; {INSTALL_GL}.")
    return ctypes.CFUNCTYPE(returns, *takes)(address)


def _devices(egl: Any) -> list[int]:
    """Lists the EGL devices: NVIDIA's first, so that CUDA can share buffers, and software last."""
    query = _extension(egl, "eglQueryDevicesEXT", ctypes.c_uint, ctypes.c_int, _POINTER, _POINTER)
    describe = _extension(egl, "eglQueryDeviceStringEXT", ctypes.c_char_p, _POINTER, ctypes.c_int)
    devices, count = (_POINTER * _MAX_DEVICES)(), ctypes.c_int()
    query(_MAX_DEVICES, devices, ctypes.byref(count))

    def preference(device: int) -> tuple[bool, bool]:
        extensions = describe(device, _EXTENSIONS) or b""
        return b"EGL_NV_device_cuda" not in extensions, b"EGL_MESA_device_software" in extensions

    return sorted(filter(None, devices[: count.value]), key=preference)


class EglContext(GlContext):
    """A headless context. It has no default framebuffer, so draw into a `Target`."""

    _OPENGL_API = 0x30A2
    # Major version 3, minor version 3, core profile, end of list.
    _ATTRIBUTES = (0x3098, 3, 0x30FB, 3, 0x30FD, 1, 0x3038)

    def __init__(self) -> None:
        self._egl = egl = _library()
        super().__init__()
        display_of = _extension(
            egl, "eglGetPlatformDisplayEXT", _POINTER, ctypes.c_uint, _POINTER, _POINTER
        )
        attributes = (ctypes.c_int * len(self._ATTRIBUTES))(*self._ATTRIBUTES)
        for device in _devices(egl):
            self._display = _POINTER(display_of(_PLATFORM_DEVICE, device, None))
            if egl.eglInitialize(self._display, None, None) and egl.eglBindAPI(self._OPENGL_API):
                self._handle = _POINTER(egl.eglCreateContext(self._display, None, None, attributes))
                if self._handle:
                    return
        raise UnavailableError(f"No EGL device offers OpenGL 3.3; {INSTALL_GL}.")

    def context_factory(self) -> Callable[[], GlContext]:
        return EglContext

    def _make_current(self) -> None:
        if not self._egl.eglMakeCurrent(self._display, None, None, self._handle):
            raise UnavailableError(f"eglMakeCurrent failed with {self._egl.eglGetError():#x}.")

    def _release(self) -> None:
        self._egl.eglMakeCurrent(self._display, None, None, None)

    def _destroy(self) -> None:
        # The display stays initialised: all contexts of the device in this process share it.
        self._egl.eglDestroyContext(self._display, self._handle)
