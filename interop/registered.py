"""A GL pixel buffer that CUDA writes into."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from maskscope.interop.arrays import Memory
from maskscope.interop.driver import bindings, cu
from maskscope.interop.errors import OwnershipError
from maskscope.interop.gl import GlContext, GlObject
from maskscope.interop.stream import Stream


class RegisteredBuffer(GlObject):
    """At any moment CUDA has it (`mapped`), GL has it (`unpacking`), or neither does.

    Close it before its stream.
    """

    def __init__(self, context: GlContext, stream: Stream, size: int) -> None:
        super().__init__(context)
        gl = self.enter()
        self.size = size
        self._stream = stream
        self._holder: str | None = None
        self._resource: Any = None
        self._name = int(gl.glGenBuffers(1))
        with ExitStack() as rollback:
            rollback.callback(self.close)
            with self.unpacking():
                gl.glBufferData(gl.GL_PIXEL_UNPACK_BUFFER, size, None, gl.GL_STREAM_COPY)
            stream.gpu.bind()
            flags = bindings().CUgraphicsRegisterFlags.CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD
            self._resource = cu.cuGraphicsGLRegisterBuffer(self._name, int(flags))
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
        with self._held("mapped"):
            self._stream.gpu.bind()
            cu.cuGraphicsMapResources(1, self._resource, self._stream.handle)
            with ExitStack() as leaving:
                leaving.callback(
                    cu.cuGraphicsUnmapResources, 1, self._resource, self._stream.handle
                )
                address, size = cu.cuGraphicsResourceGetMappedPointer(self._resource)
                memory = Memory(int(address), int(size))
                leaving.callback(memory.revoke, "unmapped")
                yield memory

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
        with ExitStack() as steps:
            steps.callback(gl.glDeleteBuffers, 1, [self._name])
            if self._resource is not None:
                steps.callback(cu.cuGraphicsUnregisterResource, self._resource)
                self._stream.gpu.bind()
                self._stream.finish()
