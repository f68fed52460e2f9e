"""Wraps GL's textures, render targets, fences and timer queries."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.gl.context import GlContext, GlObject
from maskscope.interop.system.errors import InputError


@dataclass(frozen=True)
class Format:
    """A texture format: the names of its GL constants, and the matching host array type."""

    internal: str
    layout: str
    element: str
    channels: tuple[int, ...]
    dtype: type[np.generic]

    @cached_property
    def pixel_bytes(self) -> int:
        return math.prod(self.channels) * np.dtype(self.dtype).itemsize


RGBA8 = Format("GL_RGBA8", "GL_RGBA", "GL_UNSIGNED_BYTE", (4,), np.uint8)
RGBA16F = Format("GL_RGBA16F", "GL_RGBA", "GL_FLOAT", (4,), np.float32)
RGBA32F = Format("GL_RGBA32F", "GL_RGBA", "GL_FLOAT", (4,), np.float32)
RG8 = Format("GL_RG8", "GL_RG", "GL_UNSIGNED_BYTE", (2,), np.uint8)
RG16F = Format("GL_RG16F", "GL_RG", "GL_HALF_FLOAT", (2,), np.float16)
R16F = Format("GL_R16F", "GL_RED", "GL_HALF_FLOAT", (), np.float16)
R32F = Format("GL_R32F", "GL_RED", "GL_FLOAT", (), np.float32)
R8UI = Format("GL_R8UI", "GL_RED_INTEGER", "GL_UNSIGNED_BYTE", (), np.uint8)
R16UI = Format("GL_R16UI", "GL_RED_INTEGER", "GL_UNSIGNED_SHORT", (), np.uint16)


def shrunk(size: tuple[int, int], longest: int) -> tuple[int, int]:
    """Returns a size of the same shape whose longer side is at most `longest`."""
    scale = min(1.0, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class StagingBuffer(GlObject):
    """A pixel buffer between host arrays and textures.

    A driver cuts a plain transfer into pieces, of which each waits for its turn on the GPU.
    """

    def __init__(self, context: GlContext) -> None:
        super().__init__(context)
        self._name, self._size = int(self.enter().glGenBuffers(1)), 0

    @contextmanager
    def _bound(self, target: int, size: int, usage: int) -> Iterator[None]:
        gl = self.enter()
        gl.glBindBuffer(target, self._name)
        try:
            if self._size != size:
                gl.glBufferData(target, size, None, usage)
                self._size = size
            yield
        finally:
            gl.glBindBuffer(target, 0)

    @contextmanager
    def holding(self, packed: HostArray) -> Iterator[None]:
        """Binds the buffer for the block, with the array in it. It does not wait for the GPU."""
        gl = self.enter()
        with self._bound(target := gl.GL_PIXEL_UNPACK_BUFFER, packed.nbytes, gl.GL_STREAM_DRAW):
            access = gl.GL_MAP_WRITE_BIT | gl.GL_MAP_INVALIDATE_BUFFER_BIT
            mapped = gl.glMapBufferRange(target, 0, self._size, access)
            ctypes.memmove(mapped, packed.ctypes.data, self._size)
            gl.glUnmapBuffer(target)
            yield

    @contextmanager
    def receiving(self, packed: HostArray) -> Iterator[None]:
        """Binds the buffer for the block, and then copies it into the array."""
        gl = self.enter()
        with self._bound(target := gl.GL_PIXEL_PACK_BUFFER, packed.nbytes, gl.GL_STREAM_READ):
            yield
            mapped = gl.glMapBufferRange(target, 0, self._size, gl.GL_MAP_READ_BIT)
            ctypes.memmove(packed.ctypes.data, mapped, self._size)
            gl.glUnmapBuffer(target)

    def _delete(self, gl: Any) -> None:
        gl.glDeleteBuffers(1, [self._name])


class Texture(GlObject):
    """A 2D texture, whose row 0 is the top of the picture."""

    def __init__(self, context: GlContext, kind: Format) -> None:
        super().__init__(context)
        self.name = int(self.enter().glGenTextures(1))
        self.kind = kind
        self.size = (0, 0)
        self.reshape((1, 1))

    def bind(self, unit: int = 0) -> Any:
        gl = self.enter()
        gl.glActiveTexture(gl.GL_TEXTURE0 + unit)
        gl.glBindTexture(gl.GL_TEXTURE_2D, self.name)
        return gl

    def _transfer(self, gl: Any) -> tuple[int, int]:
        return getattr(gl, self.kind.layout), getattr(gl, self.kind.element)

    def reshape(self, size: tuple[int, int], kind: Format | None = None) -> None:
        """Sets the size and format. The contents are lost if either changes."""
        kind = kind or self.kind
        if (size, kind) == (self.size, self.kind):
            return
        gl = self.bind()
        max_side = int(gl.glGetIntegerv(gl.GL_MAX_TEXTURE_SIZE))
        if max(size) > max_side:
            raise InputError(
                f"{self.context.renderer} shows at most {max_side} pixels a side, not "
                f"{size[0]}×{size[1]}; scale the picture down."
            )
        self.size, self.kind = size, kind
        internal = getattr(gl, kind.internal)
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, internal, *size, 0, *self._transfer(gl), None)
        smooth = gl.GL_NEAREST if kind.layout == "GL_RED_INTEGER" else gl.GL_LINEAR
        for parameter, value in (
            (gl.GL_TEXTURE_MIN_FILTER, smooth),
            (gl.GL_TEXTURE_MAG_FILTER, smooth),
            (gl.GL_TEXTURE_WRAP_S, gl.GL_CLAMP_TO_EDGE),
            (gl.GL_TEXTURE_WRAP_T, gl.GL_CLAMP_TO_EDGE),
        ):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, parameter, value)

    def make_mipmaps(self) -> None:
        gl = self.bind()
        gl.glGenerateMipmap(gl.GL_TEXTURE_2D)
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, gl.GL_LINEAR_MIPMAP_LINEAR)

    def write(self, pixels: HostArray, through: StagingBuffer | None = None) -> None:
        packed = np.ascontiguousarray(pixels, self.kind.dtype)
        if packed.shape != (*self.size[::-1], *self.kind.channels):
            raise ValueError(f"A {packed.shape} array does not fit a {self.size} texture.")
        with through.holding(packed) if through else nullcontext():
            self._fill(0 if through else packed.ctypes.data, row_alignment=1)

    def write_from_buffer(self, offset: int) -> None:
        """Reads the bound pixel buffer, whose rows are padded to four bytes."""
        self._fill(offset, row_alignment=4)

    def _fill(self, address: int, row_alignment: int) -> None:
        gl = self.bind()
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, row_alignment)
        pixels = ctypes.c_void_p(address)
        gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *self.size, *self._transfer(gl), pixels)

    def read(self, through: StagingBuffer | None = None) -> HostArray:
        gl = self.bind()
        pixels = np.empty((*self.size[::-1], *self.kind.channels), self.kind.dtype)
        gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 1)
        with through.receiving(pixels) if through else nullcontext():
            address = ctypes.c_void_p(0 if through else pixels.ctypes.data)
            gl.glGetTexImage(gl.GL_TEXTURE_2D, 0, *self._transfer(gl), address)
        return pixels

    def _delete(self, gl: Any) -> None:
        gl.glDeleteTextures([self.name])


class Target(Texture):
    """A texture that can be drawn into."""

    def __init__(self, context: GlContext, kind: Format = RGBA8) -> None:
        super().__init__(context, kind)
        gl = self.enter()
        self._framebuffer = int(gl.glGenFramebuffers(1))
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, self._framebuffer)
        gl.glFramebufferTexture2D(
            gl.GL_FRAMEBUFFER, gl.GL_COLOR_ATTACHMENT0, gl.GL_TEXTURE_2D, self.name, 0
        )

    def draw_into(self, size: tuple[int, int]) -> None:
        self.reshape(size)
        gl = self.enter()
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, self._framebuffer)
        gl.glViewport(0, 0, *size)

    def _delete(self, gl: Any) -> None:
        gl.glDeleteFramebuffers(1, [self._framebuffer])
        super()._delete(gl)


class Fence(GlObject):
    """A sync object that passes once GL has finished all earlier commands."""

    def __init__(self, context: GlContext) -> None:
        super().__init__(context)
        gl = self.enter()
        self._sync = gl.glFenceSync(gl.GL_SYNC_GPU_COMMANDS_COMPLETE, 0)
        gl.glFlush()

    def passed(self, timeout_ns: int = 0) -> bool:
        gl = self.enter()
        return bool(gl.glClientWaitSync(self._sync, 0, timeout_ns) != gl.GL_TIMEOUT_EXPIRED)

    def wait(self) -> None:
        """Blocks until the fence has passed, then closes it."""
        while not self.passed(timeout_ns=10**9):
            pass
        self.close()

    def _delete(self, gl: Any) -> None:
        gl.glDeleteSync(self._sync)


class TimerQuery(GlObject):
    """Times GL work with two timestamp queries. `began` returns a time on the clock `now`."""

    def __init__(self, context: GlContext, now: Callable[[], float]) -> None:
        super().__init__(context)
        gl = self.enter()
        self._names = [int(name) for name in gl.glGenQueries(2)]
        nanoseconds = ctypes.c_int64()
        gl.glGetInteger64v(gl.GL_TIMESTAMP, ctypes.byref(nanoseconds))
        self._origin = nanoseconds.value, now()
        self._began_ns = 0

    def start(self) -> None:
        gl = self.enter()
        gl.glQueryCounter(self._names[0], gl.GL_TIMESTAMP)

    def stop(self) -> None:
        gl = self.enter()
        gl.glQueryCounter(self._names[1], gl.GL_TIMESTAMP)

    def milliseconds(self) -> float | None:
        gl, answer = self.enter(), ctypes.c_uint64()

        def ask(name: int, what: int) -> int:
            gl.glGetQueryObjectui64v(name, what, ctypes.byref(answer))
            return answer.value

        if not ask(self._names[1], gl.GL_QUERY_RESULT_AVAILABLE):
            return None
        self._began_ns, ended = (ask(name, gl.GL_QUERY_RESULT) for name in self._names)
        return (ended - self._began_ns) / 1e6

    def began(self) -> float:
        nanoseconds, moment = self._origin
        return moment + (self._began_ns - nanoseconds) / 1e9

    def _delete(self, gl: Any) -> None:
        gl.glDeleteQueries(2, self._names)
