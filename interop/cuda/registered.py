"""Registers GL objects with CUDA, including the pixel buffer that CUDA writes into."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from maskscope.interop.cuda.arrays import DeviceArray, Memory
from maskscope.interop.cuda.driver import bindings, check, cu, quick
from maskscope.interop.cuda.stream import Stream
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
    def of_texture(cls, stream: Stream, name: int, target: int) -> "Registration":
        stream.gpu.bind()
        return cls(stream, cu.cuGraphicsGLRegisterImage(name, int(target), _flags("READ_ONLY")))

    @contextmanager
    def mapped(self) -> Iterator[None]:
        """Maps the object. CUDA's work in the block runs between GL's earlier and later work."""
        self._stream.gpu.bind()
        cu.cuGraphicsMapResources(1, self._resource, self._stream.handle)
        try:
            yield
        finally:
            if self._memory:
                self._memory.revoke("unmapped")
            cu.cuGraphicsUnmapResources(1, self._resource, self._stream.handle)

    def memory(self) -> Memory:
        """Returns a mapped buffer's memory, valid until the unmap. Call it once per mapping."""
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        answers = ctypes.byref(address), ctypes.byref(size)
        status = quick.cuGraphicsResourceGetMappedPointer(*answers, int(self._resource))
        check("cuGraphicsResourceGetMappedPointer", status)
        self._memory = Memory(address.value, size.value)
        return self._memory

    def copy_texture(self, target: DeviceArray) -> None:
        """Copies level 0 of the mapped texture into `target`."""
        copy, kinds = bindings().CUDA_MEMCPY2D(), bindings().CUmemorytype
        copy.srcMemoryType = kinds.CU_MEMORYTYPE_ARRAY
        copy.dstMemoryType = kinds.CU_MEMORYTYPE_DEVICE
        copy.srcArray = cu.cuGraphicsSubResourceGetMappedArray(self._resource, 0, 0)
        copy.dstDevice, copy.Height = target.address, target.shape[0]
        copy.dstPitch = copy.WidthInBytes = target.strides[0]
        cu.cuMemcpy2DAsync(copy, self._stream.handle)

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
    def mapped(self) -> Iterator[Memory]:
        """Yields the buffer's memory, with undefined contents, until the block ends."""
        assert self._registration
        with self._held("mapped"), self._registration.mapped():
            yield self._registration.memory()

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Binds the buffer as the source of the texture uploads in the block.

        It is unbound afterwards, since it would break ImGui's uploads.
        """
        with self._held("bound in GL") as gl:
            gl.glBindBuffer(gl.GL_PIXEL_UNPACK_BUFFER, self._name)
            try:
                yield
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
