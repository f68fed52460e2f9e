"""GL objects that CUDA can map, and the pixel buffer that it writes into."""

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
    """For a `GlObject` to use after its `enter`. Close it before its stream."""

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
        """The stream's work in the block comes after GL's so far, and before GL's next."""
        self._stream.gpu.bind()
        cu.cuGraphicsMapResources(1, self._resource, self._stream.handle)
        try:
            yield
        finally:
            if self._memory:
                self._memory.revoke("unmapped")
            cu.cuGraphicsUnmapResources(1, self._resource, self._stream.handle)

    def memory(self) -> Memory:
        """Of a mapped buffer, once. It is revoked at the unmap."""
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        answers = ctypes.byref(address), ctypes.byref(size)
        status = quick.cuGraphicsResourceGetMappedPointer(*answers, int(self._resource))
        check("cuGraphicsResourceGetMappedPointer", status)
        self._memory = Memory(address.value, size.value)
        return self._memory

    def copy_texture(self, target: DeviceArray) -> None:
        """Level 0 of a mapped texture."""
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
    """At any moment CUDA has it (`mapped`), GL has it (`unpacking`), or neither does.

    Close it before its stream.
    """

    def __init__(self, context: GlContext, stream: Stream, size: int) -> None:
        super().__init__(context)
        gl = self.enter()
        self.size = size
        self._holder: str | None = None
        self._registration: Registration | None = None
        self._name = int(gl.glGenBuffers(1))
        with ExitStack() as rollback:
            rollback.callback(self.close)
            with self.unpacking():
                gl.glBufferData(gl.GL_PIXEL_UNPACK_BUFFER, size, None, gl.GL_STREAM_COPY)
            self._registration = Registration.of_buffer(stream, self._name, "WRITE_DISCARD")
            rollback.pop_all()

    def _require_free(self, wish: str) -> None:
        if self._holder:
            raise OwnershipError(f"The pixel buffer cannot be {wish} while it is {self._holder}.")

    @contextmanager
    def _held(self, how: str) -> Iterator[Any]:
        gl = self.enter()
        self._require_free(how)
        self._holder = how
        try:
            yield gl
        finally:
            self._holder = None

    @contextmanager
    def mapped(self) -> Iterator[Memory]:
        """The memory holds nothing to begin with, and is revoked when the block ends."""
        assert self._registration
        with self._held("mapped"), self._registration.mapped():
            yield self._registration.memory()

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Texture uploads in the block read from the buffer. Left bound, it would break ImGui's."""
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
