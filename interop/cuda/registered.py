"""Registers GL objects with CUDA, including the pixel buffer that CUDA writes into."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from maskscope.interop.cuda.arrays import Memory
from maskscope.interop.cuda.driver import bindings, check, cu, quick
from maskscope.interop.cuda.stream import Stream, TextureArray
from maskscope.interop.gl.context import GlContext, GlObject
from maskscope.interop.system.errors import OwnershipError


def _flags(access: str) -> int:
    return int(getattr(bindings().CUgraphicsRegisterFlags, f"CU_GRAPHICS_REGISTER_FLAGS_{access}"))


class Registration:
    """A GL buffer or texture that is registered with CUDA.

    Its owner, a `GlObject`, calls `enter` before each use, and closes it before its stream.
    """

    def __init__(self, stream: Stream, resource: Any) -> None:
        self._stream, self._resource = stream, resource
        self._memory: Memory | None = None

    @classmethod
    def of_buffer(cls, stream: Stream, name: int, access: str) -> "Registration":
        stream.gpu.bind()
        return cls(stream, cu.cuGraphicsGLRegisterBuffer(name, _flags(access)))

    @classmethod
    def of_texture(cls, stream: Stream, name: int, target: int, access: str) -> "Registration":
        stream.gpu.bind()
        return cls(stream, cu.cuGraphicsGLRegisterImage(name, int(target), _flags(access)))

    @contextmanager
    def mapped(self, *textures: "Registration") -> Iterator[None]:
        """Maps the object. CUDA's work in the block runs between GL's earlier and later work.

        Mapping `textures` along with it costs no further change-over from GL.
        """
        resources = [int(each._resource) for each in (self, *textures)]
        handles = (ctypes.c_void_p * len(resources))(*resources)
        arguments = len(resources), ctypes.addressof(handles), self._stream.handle
        self._stream.gpu.bind()
        cu.cuGraphicsMapResources(*arguments)
        try:
            yield
        finally:
            if self._memory:
                self._memory.revoke("unmapped")
            cu.cuGraphicsUnmapResources(*arguments)

    def memory(self) -> Memory:
        """Returns a mapped buffer's memory, valid until the unmap. Call it once per mapping."""
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        answers = ctypes.byref(address), ctypes.byref(size)
        status = quick.cuGraphicsResourceGetMappedPointer(*answers, int(self._resource))
        check("cuGraphicsResourceGetMappedPointer", status)
        self._memory = Memory(address.value, size.value)
        return self._memory

    def texture(self) -> TextureArray:
        """Returns level 0 of a mapped texture, valid until the unmap."""
        array = ctypes.c_void_p()
        where = int(self._resource), 0, 0
        status = quick.cuGraphicsSubResourceGetMappedArray(ctypes.byref(array), *where)
        check("cuGraphicsSubResourceGetMappedArray", status)
        return TextureArray(array.value or 0)

    def close(self) -> None:
        try:
            self._stream.finish()
        finally:
            cu.cuGraphicsUnregisterResource(self._resource)


class RegisteredBuffer(GlObject):
    """A pixel buffer that either CUDA (`mapped`) or GL (`unpacking`) may use, but never both.

    Close it before its stream.
    """

    def __init__(self, context: GlContext, stream: Stream, size: int) -> None:
        super().__init__(context)
        gl = self.enter()
        self.size = size
        self._current_use: str | None = None
        self._registration: Registration | None = None
        self._name = int(gl.glGenBuffers(1))
        with ExitStack() as rollback:
            rollback.callback(self.close)
            with self.unpacking():
                gl.glBufferData(gl.GL_PIXEL_UNPACK_BUFFER, size, None, gl.GL_STREAM_COPY)
            self._registration = Registration.of_buffer(stream, self._name, "WRITE_DISCARD")
            rollback.pop_all()

    def _require_free(self, action: str) -> None:
        if self._current_use:
            raise OwnershipError(
                f"The pixel buffer cannot be {action} while it is {self._current_use}."
            )

    @contextmanager
    def _held(self, how: str) -> Iterator[Any]:
        gl = self.enter()
        self._require_free(how)
        self._current_use = how
        try:
            yield gl
        finally:
            self._current_use = None

    @contextmanager
    def mapped(self, *textures: Registration) -> Iterator[Memory]:
        """Yields the buffer's memory, with undefined contents, until the block ends."""
        assert self._registration
        with self._held("mapped"), self._registration.mapped(*textures):
            yield self._registration.memory()

    @contextmanager
    def unpacking(self) -> Iterator[int]:
        """Binds the buffer as the source of the texture uploads in the block, and yields its name.

        It is unbound afterwards, since it would break ImGui's uploads.
        """
        with self._held("bound in GL") as gl:
            gl.glBindBuffer(gl.GL_PIXEL_UNPACK_BUFFER, self._name)
            try:
                yield self._name
            finally:
                gl.glBindBuffer(gl.GL_PIXEL_UNPACK_BUFFER, 0)

    def close(self) -> None:
        self._require_free("closed")
        super().close()

    def _delete(self, gl: Any) -> None:
        try:
            if self._registration:
                self._registration.close()
        finally:
            gl.glDeleteBuffers(1, [self._name])
